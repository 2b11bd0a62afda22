//! The scenario `upgrade`, with the `reconvoy` binary, real Helm and the real charts.

use std::{collections::BTreeMap, time::Duration};

use reconvoy_tests::{ControlPlane, NETWORK, Rest, eventually, is_ready, tools};
use serde_json::{Value, json};

const PODS: &str = "/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app%3D";

async fn pods(rest: &Rest, app: &str) -> Vec<Value> {
    rest.list(&format!("{PODS}{app}")).await
}

/// The operator's own requests, without Helm's.
fn requests(plane: &ControlPlane, stage: &str) -> Vec<Value> {
    let is_helm = |event: &Value| {
        event["userAgent"].as_str().is_some_and(|it| it.to_lowercase().contains("helm"))
    };
    plane.audit().into_iter().filter(|event| event["stage"] == stage && !is_helm(event)).collect()
}

fn writes(plane: &ControlPlane) -> usize {
    let is_write = |it: &&Value| {
        !["get", "list", "watch"].iter().any(|verb| it["verb"] == *verb)
            && it["objectRef"]["resource"] != "leases"
    };
    plane.audit().iter().filter(is_write).count()
}

/// How many watches are open on each kind and scope.
fn open_watches(plane: &ControlPlane) -> BTreeMap<String, i32> {
    let mut open = BTreeMap::new();
    for (stage, step) in [("RequestReceived", 1), ("ResponseComplete", -1)] {
        for event in requests(plane, stage).iter().filter(|event| event["verb"] == "watch") {
            let parts = event["requestURI"].as_str().unwrap().split(['?', '&']);
            let scope: Vec<_> =
                parts.filter(|it| it.starts_with('/') || it.contains("Selector=")).collect();
            *open.entry(scope.join(" ")).or_default() += step;
        }
    }
    open.retain(|_, count| *count != 0);
    open
}

#[tokio::test]
async fn the_operator_upgrades_cilium_and_hands_every_node_over() {
    let plane = ControlPlane::with_controllers().await;
    let rest = plane.rest().await;
    let _kubelets = plane.add_kubeadm_nodes_with_cilium(5).await;
    plane.install_crd();
    let first_agents = pods(&rest, "cilium").await;
    let change =
        plane.apply_start_of(reconvoy_scenarios::catalog().source("upgrade").unwrap(), "1s");
    let flags = [
        "--lease-duration",
        "8s",
        "--probe-image",
        "reconvoy",
        "--allow-charts",
        tools::charts().to_str().unwrap(),
    ];
    let operator = plane.start_operator("operator", "first", &flags);
    rest.until(NETWORK, "is adopted", is_ready).await;
    assert_eq!(pods(&rest, "cilium").await, first_agents, "adoption restarts no agent");

    rest.merge(NETWORK, change).await;
    // Sampled on the way: one node at a time, and none without kube-proxy before it has a profile.
    let progress = async || {
        let (proxies, nodes) = (pods(&rest, "kube-proxy").await, rest.list("/api/v1/nodes").await);
        assert!(nodes.iter().filter(|node| node["spec"]["unschedulable"] == true).count() <= 1);
        let pinned = nodes
            .iter()
            .filter(|node| node["metadata"]["labels"]["reconvoy.dev/cilium-profile"].is_string())
            .count();
        assert!(proxies.is_empty() || proxies.len() + pinned >= 5);
        proxies.len()
    };
    eventually("two nodes have lost kube-proxy", async || (progress().await <= 3).then_some(()))
        .await;
    drop(operator);
    let operator = plane.start_operator("operator", "second", &flags);
    eventually("kube-proxy is gone", async || (progress().await == 0).then_some(())).await;
    let status = rest.until(NETWORK, "is done", is_ready).await["status"].take();
    tools::run(plane.command("kubectl").args([
        "wait",
        "--for=condition=Ready",
        "clusternetwork/cluster",
    ]));
    assert_eq!(
        (&status["kubeProxyEnabled"], &status["nodes"], &status["workloads"]),
        (&json!(false), &json!({"AtRest": 5}), &json!({"Applied": 3}))
    );

    let config = rest.get("/api/v1/namespaces/kube-system/configmaps/cilium-config").await.unwrap()
        ["data"]
        .take();
    assert_eq!(
        (&config["kube-proxy-replacement"], &config["enable-health-check-nodeport"]),
        (&json!("true"), &json!("true"))
    );
    assert_eq!(config["kube-proxy-replacement-healthz-bind-address"], "0.0.0.0:10256");
    let agents = pods(&rest, "cilium").await;
    assert!(
        agents.len() == 5
            && agents.iter().all(|pod| pod["spec"].to_string().contains("cilium:v1.19.4")
                && pod["spec"].to_string().contains("192.0.2.10"))
    );
    assert!(
        rest.list("/api/v1/nodes").await.iter().all(|node| node["spec"]["unschedulable"].is_null()
            && node["metadata"]["annotations"].is_null())
    );
    for workload in ["deployments/web", "deployments/provider", "statefulsets/mirror"] {
        let workload =
            rest.get(&format!("/apis/apps/v1/namespaces/default/{workload}")).await.unwrap();
        let env = workload["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
        assert!(
            env.contains(&json!({"name": "HTTPS_PROXY", "value": "http://proxy.example.com:3128"})),
            "{env:?}"
        );
    }

    tokio::time::sleep(Duration::from_secs(3)).await;
    let watches = open_watches(&plane);
    assert!(
        watches.contains_key("/apis/apps/v1/deployments")
            && watches.values().all(|count| *count == 1),
        "{watches:#?}"
    );
    let settled = writes(&plane);
    assert!(operator.terminate().await.success());
    let third = plane.start_operator("operator", "third", &flags);
    eventually("it leads", async || third.output().contains("leading").then_some(())).await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!(writes(&plane), settled, "{:#?}", plane.audit().last());
}
