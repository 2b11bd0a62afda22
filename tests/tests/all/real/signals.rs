//! What an administrator sees of a handover: `status`, Events, the log, gauges and alerts.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
};

use reconvoy_tests::{NETWORK, eventually, tools};
use serde_json::{Value, json};

use super::installed::{Site, charts};

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/alerts.yml");

/// Its exit status, and what it prints.
fn status(site: &Site) -> (Option<i32>, String) {
    let mut command = tools::confined(tools::built("reconvoy"), &site.plane.kubeconfig("admin"));
    let output = command.arg("status").output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stdout).into())
}

fn metrics(address: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

async fn plan_names_what_would_be_lost(site: &Site, change: &Value) {
    let mut network: Value = serde_saphyr::from_str(&site.init()).unwrap();
    json_patch::merge(&mut network["spec"], change);
    let sctp = json!({"metadata": {"name": "signalling"}, "spec": {"ports": [{"port": 3868, "protocol": "SCTP"}]}});
    let bare = json!({"metadata": {"name": "bare"}, "spec": {"nodeName": "node-1", "containers": [{"name": "a", "image": "a"}]}});
    site.rest.create("/api/v1/namespaces/default/services", sctp).await;
    site.rest.create("/api/v1/namespaces/default/pods", bare).await;
    let (passes, text) = site.plan(&network.to_string());
    assert!(
        !passes && text.contains("default/signalling") && text.contains("default/bare"),
        "{text}"
    );
    site.rest.delete("/api/v1/namespaces/default/services/signalling", "Background").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handover_shows_in_every_signal_and_so_does_a_stopped_operator() {
    let site = Site::new(true).await;
    site.rest.add_node("node-2").await;
    site.install(&tools::chart("1.18.4"), &json!({}), &[]);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let operator = site.plane.start_operator(
        "reconvoy",
        "operator",
        &["--allow-charts", charts(), "--probes", &address],
    );
    site.apply(&site.init());
    site.ready().await;
    let rollout = json!({"soak": "0s", "nodeSelector": {"matchLabels": {"canary": "yes"}}});
    site.rest
        .merge("/api/v1/nodes/node-2", json!({"metadata": {"labels": {"canary": "yes"}}}))
        .await;
    let spec = json!({"apiServer": {"host": "192.0.2.10"}, "kubeProxy": {"enabled": false}, "rollout": rollout});
    plan_names_what_would_be_lost(&site, &spec).await;
    site.rest.merge(NETWORK, json!({"spec": spec})).await;
    let says = async |text: &str| {
        eventually(text, async || status(&site).1.contains(text).then_some(())).await
    };
    says("kube-proxy: being turned off; 1 of 2 nodes have switched").await;

    let events = json!(site.rest.list("/api/v1/events").await).to_string();
    for told in ["TakingPorts", "Preparing", "Helm has made revision", "is restarted"] {
        assert!(
            events.contains(told) && operator.output().contains(told),
            "{told}: {}",
            operator.output()
        );
    }
    let gauges = metrics(&address);
    for sample in [
        r#"reconvoy_nodes{state="Kpr"} 1"#,
        r#"reconvoy_handover_stage{stage="Nodes"} 1"#,
        r#"reconvoy_condition{type="Ready""#,
    ] {
        assert!(gauges.contains(sample), "{sample}: {gauges}");
    }
    tools::run(Command::new("promtool").args(["check", "rules", ALERTS]));
    let alerts = std::fs::read_to_string(ALERTS).unwrap();
    for name in alerts
        .split(|it: char| !it.is_alphanumeric() && it != '_')
        .filter(|it| it.starts_with("reconvoy_"))
    {
        assert!(gauges.contains(&format!("# TYPE {name} gauge")), "{name}: {gauges}");
    }

    site.kubelets.kill("node-2");
    let agents = site.rest.running("cilium").await;
    let agent =
        agents.iter().find(|it| it["spec"]["nodeName"] == "node-2").unwrap()["metadata"]["name"]
            .as_str()
            .unwrap();
    let container = json!({"name": "cilium-agent", "image": "a", "imageID": "", "ready": false, "restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    let crashing = json!({"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [container]});
    site.rest
        .merge(
            &format!("/api/v1/namespaces/kube-system/pods/{agent}/status"),
            json!({"status": crashing}),
        )
        .await;
    says(&format!("the pod kube-system/{agent} is in CrashLoopBackOff")).await;
    says("nothing routes its Services").await;
    assert!(!status(&site).1.contains("skip"));

    assert_eq!(status(&site).0, Some(0));
    assert!(operator.terminate().await.success());
    let (code, text) = status(&site);
    assert!(code == Some(1) && text.starts_with("No operator is running"), "{text}");
}
