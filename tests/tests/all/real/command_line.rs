//! Commands beside the real kubectl and API server.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    process::Stdio,
};

use reconvoy_reconcilers::config;
use reconvoy_tests::{ControlPlane, NETWORK, eventually, tools};
use serde_json::{Value, json};

use crate::proxy::{OPT_IN, network, workload};

#[test]
fn a_file_means_what_it_does_to_kubectl() {
    let text = r#"
apiVersion: reconvoy.dev/v1alpha1
kind: ClusterNetwork
metadata: {name: cluster}
spec:
  cilium:
    values:
      one: &one {a: 1, b: 1}
      two: &two {a: 2, c: 2}
      late: {a: 0, d: 0, <<: *one}
      early: {<<: *one, a: 0}
      both: {<<: [*one, *two]}
      bare: {on: 1, n: 2, 010: 3, 0x10: 4, 1.50: 5, 1_000: 6}
      letter: {y: y, No: off}
      quoted: {"on": 1, 'y': 2, "010": "010"}
"#;
    let mut kubectl = tools::confined(tools::program("kubectl"), "no-cluster".as_ref());
    let theirs: Value =
        tools::feed(kubectl.args(["label", "--local", "-f", "-", "a=b", "-o", "json"]), text)
            .parse()
            .unwrap();
    assert_eq!(
        json!(config::parse(text).unwrap().spec.cilium)["values"],
        theirs["spec"]["cilium"]["values"]
    );
}

#[tokio::test]
async fn status_route_and_two_operators_on_one_port() {
    let plane = ControlPlane::start().await;
    let rest = plane.rest().await;
    plane.install_crd();
    plane.apply(&network(json!({"httpsProxy": "http://proxy:3128"})).to_string());
    let mut web = workload("Deployment", "web", Value::Null);
    web["metadata"]["annotations"] = json!({OPT_IN: "\u{1b}[2J"});
    plane.apply(&web.to_string());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let flags = ["--probes", &address, "--wait-for-port"];
    let first = plane.start_operator("admin", "first", &flags);
    rest.until(NETWORK, "names it", |it| it["status"]["workloads"]["UnknownContainer"] == 1).await;
    assert!(plane.reconvoy(&["status"]).contains(r"no container named \u001b[2J"));

    let reconvoy = || tools::confined(tools::built("reconvoy"), &plane.kubeconfig("admin"));
    for wrong in ["web", "service/web", "deploy/missing", "deploy/web"] {
        let output =
            reconvoy().args(["route", "example.com", "--workload", wrong]).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{wrong}");
    }
    let mut watch =
        reconvoy().args(["status", "--watch", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(watch.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert!(
        eventually("it ends with its reader", async || watch.try_wait().unwrap()).await.success()
    );

    let second = plane.start_operator("admin", "second", &flags);
    eventually("it waits", async || second.output().contains("standing by until").then_some(()))
        .await;
    first.terminate().await;
    eventually("it takes over", async || second.output().contains("leading").then_some(())).await;
    assert!(!plane.reconvoy(&["manifests", "--probes-port", "9440"]).contains("containerPort"));
}
