//! What would be lost stops the handover, until it is cured or accepted.

use reconvoy_reconcilers::{admin, config};
use reconvoy_tests::Rest;
use serde_json::{Value, json};

use super::{network, play, replaced, sim, spec, stall};
use crate::proxy::workload;

const CLUSTER: &str = "kubeadm, cilium-1.18";

fn accepting(risk: &str) -> Value {
    spec(json!({"kubeProxy": {"enabled": false}, "rollout": {"accept": [risk]}}))
}

#[test]
fn a_drain_waits_for_a_disruption_budget() {
    let web = workload("Deployment", "web", Value::Null);
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}";
    let end = stall(sim(CLUSTER, replaced()).load(web.to_string()).load(budget));
    end.says("a disruption budget to let the pod default/web-");
    assert!(end.running("kube-proxy").contains(&end.running("app")[0]));
}

#[test]
fn a_pod_that_nothing_would_make_anew_is_named_before_its_node_is_cordoned() {
    let bare = "{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {nodeName: node-2, containers: [{name: a, image: app}]}}";
    let end = stall(sim(CLUSTER, replaced()).load(bare));
    assert_eq!(end.says("default/bare").running("app"), ["node-2"]);
    assert!(end.get("nodes", "node-2")["spec"]["unschedulable"].is_null());
    assert!(play(sim(CLUSTER, accepting("BarePods")).load(bare)).running("app").is_empty());
}

#[test]
fn a_drain_goes_on_when_it_evicts_the_only_operator_of_cilium() {
    let lone = json!({"operator": {"replicas": 1, "tolerations": []}});
    let drained = spec(
        json!({"kubeProxy": {"enabled": false}, "cilium": {"values": lone}, "rollout": {"drain": true}}),
    );
    play(sim(CLUSTER, drained).nodes(1));
}

#[test]
fn an_sctp_service_stops_the_handover_until_it_is_accepted() {
    let sctp = "{apiVersion: v1, kind: Service, metadata: {name: sctp}, spec: {ports: [{port: 3868, protocol: SCTP}]}}";
    assert_eq!(
        stall(sim(CLUSTER, replaced()).load(sctp)).says("default/sctp").running("kube-proxy").len(),
        3
    );
    play(sim(CLUSTER, accepting("SCTP")).load(sctp));
}

#[tokio::test]
async fn what_the_replacement_would_break_is_named() {
    let rest = Rest(reconvoy_sim::client());
    let port = |host_port: u16| json!({"name": "a", "image": "a", "ports": [{"containerPort": 80, "hostPort": host_port}]});
    for (kind, name, spec) in [
        ("services", "sctp", json!({"ports": [{"port": 3868, "protocol": "SCTP"}]})),
        ("services", "tcp", json!({"ports": [{"port": 80}]})),
        ("pods", "clashing", json!({"containers": [port(30080)]})),
        ("pods", "edge", json!({"containers": [port(80)]})),
        ("pods", "meshed", json!({"containers": [{"name": "istio-proxy", "image": "a"}]})),
    ] {
        let object = json!({"metadata": {"name": name}, "spec": spec});
        rest.create(&format!("/api/v1/namespaces/default/{kind}"), object).await;
    }
    let labels = json!({"k8s-app": "kube-proxy"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "kube-proxy", "image": "kube-proxy:v1.34.3"}]}});
    let kube_proxy = json!({"metadata": {"name": "kube-proxy"}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    rest.create("/apis/apps/v1/namespaces/kube-system/daemonsets", kube_proxy).await;
    let named = async |enabled: bool, values: Value| {
        let spec = spec(json!({"kubeProxy": {"enabled": enabled}, "cilium": {"values": values}}));
        let network = config::parse(&network(spec).to_string()).unwrap();
        let refusals = admin::hazards(&rest.0, &network).await.unwrap().refusals.concat();
        ["sctp", "tcp", "clashing", "edge", "meshed"]
            .into_iter()
            .filter(|it| refusals.contains(&format!("default/{it}")))
            .collect::<Vec<_>>()
    };
    assert_eq!(named(false, json!({})).await, ["sctp", "clashing", "meshed"]);
    assert_eq!(
        named(false, json!({"socketLB": {"hostNamespaceOnly": true}})).await,
        ["sctp", "clashing"]
    );
    assert!(named(true, json!({})).await.is_empty());
}
