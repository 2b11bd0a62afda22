//! The agent's loop, and the publisher.

use reconvoy_reconcilers::{
    agent::{Agent, File, Service},
    node_config::SigningKey,
};
use serde_json::{Value, json};

use super::{CONFIG, KUBELET, Lab, Memory, wait};

const KEYS: &str = "/api/v1/namespaces/kube-system/secrets/reconvoy-signing-keys";

fn dns(address: &str) -> Value {
    json!({"kubelet": {"clusterDNS": address}, "rollout": {"timeout": "2m"}})
}

#[tokio::test(start_paused = true)]
async fn settings_go_out_one_node_at_a_time_and_a_bad_one_is_taken_back() {
    let lab = Lab::new(dns("10.0.0.1")).await;
    let (a, b) = (lab.node("a").await, lab.node("b").await);
    let flags = || [&a, &b].map(|it| it.runs(Service::Kubelet).unwrap());
    lab.set(dns("10.0.0.2")).await;
    wait(20).await;
    assert_eq!(flags(), ["--cluster-dns=10.0.0.2", "--cluster-dns=10.0.0.1"]);
    wait(90).await;
    assert_eq!(
        (flags()[1].as_str(), a.count("Restart kubelet"), b.count("Restart kubelet")),
        ("--cluster-dns=10.0.0.2", 1, 1)
    );

    lab.set(json!({"kubelet": {"cloudProvider": "unknown"}})).await;
    wait(600).await;
    assert_eq!(
        (flags(), a.count("Restart kubelet"), b.count("Restart kubelet")),
        (["--cluster-dns=10.0.0.2"; 2].map(String::from), 3, 1)
    );
    assert!(
        lab.rest.get(crate::proxy::NETWORK).await.unwrap()["status"]
            .to_string()
            .contains("its old arguments are back")
    );

    lab.set(json!({"kubelet": {"cloudProvider": null, "clusterDNS": ""}})).await;
    wait(120).await;
    assert_eq!(flags(), ["", ""]);
    assert!(
        !json!(lab.rest.list("/api/v1/nodes").await)
            .to_string()
            .contains("\"reconvoy.dev/kubelet-settings\"")
    );
}

#[tokio::test(start_paused = true)]
async fn an_edited_or_deleted_config_is_repaired_and_changes_nothing_meanwhile() {
    let lab = Lab::new(dns("10.0.0.1")).await;
    let (host, old) = (lab.node("a").await, lab.config().await);
    lab.set(dns("10.0.0.2")).await;
    wait(60).await;
    let (good, state) = (lab.config().await, host.get().files.clone());
    lab.rest.delete(CONFIG, "Background").await;
    wait(1).await;
    assert_eq!(lab.config().await, good);

    lab.operator.abort();
    for (data, why) in [
        (json!(old), "replay"),
        (json!({"payload": good["payload"]}), "no trusted key"),
        (json!({"signatures": null}), "not signed"),
    ] {
        lab.rest.merge(CONFIG, json!({"data": data})).await;
        wait(1).await;
        assert!(lab.report("a").await["problem"].as_str().unwrap().contains(why), "{why}");
    }
    lab.rest.delete(CONFIG, "Background").await;
    wait(1).await;
    assert!(lab.report("a").await["problem"].as_str().unwrap().contains("does not exist"));
    assert_eq!(host.get().files, state);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_rotated_without_touching_a_node() {
    let lab = Lab::new(dns("10.0.0.1")).await;
    let (host, new) = (lab.node("a").await, SigningKey::generate().unwrap());
    let old = format!("{}.pem", lab.report("a").await["keys"][0].as_str().unwrap());
    for patch in [json!({"stringData": {"new.pem": new.to_pem()}}), json!({"data": {old: null}})] {
        lab.rest.merge(KEYS, patch).await;
        wait(5).await;
    }
    lab.set(dns("10.0.0.2")).await;
    wait(60).await;
    assert_eq!(
        (lab.report("a").await["keys"].take(), host.runs(Service::Kubelet).unwrap()),
        (json!([new.id()]), "--cluster-dns=10.0.0.2".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_reset_does_not_bring_back_a_key_that_was_rotated_out() {
    let lab = Lab::new(dns("10.0.0.1")).await;
    let (host, new) = (lab.node("a").await, SigningKey::generate().unwrap());
    let signed_by_old = lab.config().await;
    let old = format!("{}.pem", lab.report("a").await["keys"][0].as_str().unwrap());
    for patch in [json!({"stringData": {"new.pem": new.to_pem()}}), json!({"data": {old: null}})] {
        lab.rest.merge(KEYS, patch).await;
        wait(5).await;
    }
    lab.operator.abort();
    Agent::new(host).reset().await.unwrap();
    lab.rest.merge(CONFIG, json!({"data": signed_by_old})).await;
    wait(1).await;
    assert!(lab.report("a").await["problem"].as_str().unwrap().contains("no trusted key"));
}

#[tokio::test(start_paused = true)]
async fn a_label_from_an_earlier_boot_does_not_stop_kube_proxy() {
    let spec = json!({"kubeProxy": {"enabled": true, "runsAs": "HostService"}, "cilium": {"external": true}, "rollout": {"accept": ["NoProbe"]}});
    let lab = Lab::new(spec).await;
    let host = lab.node("a").await;
    let report_boot = async |boot: &str| {
        lab.rest
            .merge("/api/v1/nodes/a/status", json!({"status": {"nodeInfo": {"bootID": boot}}}))
            .await;
    };
    report_boot("boot-0").await;
    host.get().reboots = 1;
    lab.set(json!({"kubeProxy": {"enabled": false}})).await;
    wait(120).await;
    assert_eq!(host.count("Stop kube-proxy"), 0);

    report_boot("boot-1").await;
    wait(55).await;
    assert_eq!(host.count("Stop kube-proxy"), 0, "its pods may be those of the last boot");
    wait(120).await;
    assert_eq!(host.count("Stop kube-proxy"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_service_follows_its_file_and_an_unreadable_state_stops_everything() {
    let lab = Lab::new(dns("10.0.0.1")).await;
    let host = lab.node("a").await;
    host.get().files.get_mut(&KUBELET).unwrap().push_str("--v=4\n");
    wait(400).await;
    assert_eq!(
        (host.runs(Service::Kubelet).unwrap(), host.count("Restart kubelet")),
        ("--cluster-dns=10.0.0.1 --v=4".into(), 1)
    );

    host.get().files.insert(File::State, "{".into());
    let log = host.get().log.clone();
    lab.set(dns("10.0.0.2")).await;
    wait(130).await;
    assert!(
        lab.report("a").await["problem"].as_str().unwrap().contains("state file cannot be read")
    );
    assert_eq!(host.get().log, log);
}

#[tokio::test(start_paused = true)]
async fn a_byte_order_mark_that_reaches_kubelet_is_named_and_its_removal_takes_effect() {
    let lab = Lab::new(dns("10.0.0.1")).await;
    let host = lab.node("a").await;
    let clean = format!("--v=4\n{}", host.get().files[&KUBELET]);
    host.get().files.insert(KUBELET, format!("\u{feff}{clean}"));
    wait(700).await;
    assert!(lab.report("a").await["problem"].as_str().unwrap().contains("byte-order mark"));
    assert_eq!(host.count("Restart kubelet"), 1);

    host.get().files.insert(KUBELET, clean);
    wait(400).await;
    assert_eq!(host.runs(Service::Kubelet).unwrap(), "--v=4 --cluster-dns=10.0.0.1");
    assert_eq!(lab.report("a").await["problem"], Value::Null);
}

#[tokio::test(start_paused = true)]
async fn the_handover_waits_for_a_node_without_an_agent_and_names_it() {
    let lab = Lab::new(json!({"kubeProxy": {"enabled": true, "runsAs": "HostService"}, "cilium": {"external": true}, "rollout": {"accept": ["NoProbe"]}})).await;
    lab.rest.add_node("old").await;
    wait(30).await;
    let host = lab.node("a").await;
    lab.set(json!({"kubeProxy": {"enabled": false}})).await;
    wait(120).await;
    assert!(host.runs(Service::KubeProxy).is_none() && host.count("cleanup") == 1);
    let remark =
        lab.rest.get(crate::proxy::NETWORK).await.unwrap()["status"]["nodeRemarks"][0].take();
    assert!(
        remark["name"] == "old" && remark["message"].as_str().unwrap().starts_with("cannot follow"),
        "{remark}"
    );
}

#[tokio::test(start_paused = true)]
async fn before_it_has_joined_it_waits_and_stops_at_once() {
    let (host, began) = (Memory::default(), tokio::time::Instant::now());
    Agent::new(host.clone()).run("a", || async { Err("no kubeconfig") }, wait(61)).await;
    assert!(
        began.elapsed().as_secs() == 61 && host.get().log.is_empty() && host.get().files.is_empty()
    );
}

#[rstest::rstest]
#[case::inside_another_service(false, "no service named kubelet")]
#[case::with_a_launcher_that_ignores_the_file(true, "does not take its flags")]
#[tokio::test(start_paused = true)]
async fn flags_that_do_not_reach_kubelet_are_not_reported_as_applied(
    #[case] is_installed: bool,
    #[case] problem: &str,
) {
    let lab = Lab::new(dns("10.0.0.1")).await;
    let host = lab.node("a").await;
    let before = host.get().files[&KUBELET].clone();
    match is_installed {
        true => host.get().fixed_flags = Some(before.clone()),
        false => drop(host.get().services.insert(Service::Kubelet, Default::default())),
    }
    lab.set(dns("10.0.0.2")).await;
    wait(300).await;
    let network = lab.rest.get(crate::proxy::NETWORK).await.unwrap();
    assert!(
        !reconvoy_tests::is_ready(&network) && network["status"].to_string().contains(problem),
        "{network:#}"
    );
    assert_eq!(host.get().files[&KUBELET], before);
}
