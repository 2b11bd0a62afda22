//! What would be lost stops the handover, until it is cured or accepted.

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use reconvoy::{Env, Operator};
use reconvoy_reconcilers::{Reconcilers, admin, config};
use reconvoy_scenarios::SimulatedHelm;
use reconvoy_sim::{Change, Object, Process, Step, World};
use reconvoy_tests::Rest;
use rstest::rstest;
use serde_json::{Value, json};
use tower::Service;

use super::{network, play, replaced, sim, spec, stall, without_operator};
use crate::proxy::workload;

const CLUSTER: &str = "kubeadm, cilium-1.18";

fn accepting(risk: &str) -> Value {
    spec(json!({"kubeProxy": {"enabled": false}, "rollout": {"accept": [risk]}}))
}

async fn operator(client: Client, probe_image: Option<&str>, process: Process) {
    let reconcilers = Reconcilers::new(SimulatedHelm::new(&process));
    let graph = probe_image.into_iter().fold(reconcilers, Reconcilers::probe_image).graph();
    let env = Env::seeded(client, process.clock(), process.seed());
    Operator::new(env).add(graph.build().unwrap()).run(process.shutdown()).await;
}

/// As kube's own retries do, it never hands back the 429 of an eviction.
fn retrying(process: &Process) -> Client {
    let connection = process.connection();
    let retry = move |request: http::Request<kube::client::Body>| {
        let (is_eviction, reply) =
            (request.uri().path().ends_with("/eviction"), connection.clone().call(request));
        async move {
            match reply.await {
                Ok(reply) if is_eviction && reply.status() == 429 => std::future::pending().await,
                reply => reply,
            }
        }
    };
    Client::new(tower::service_fn(retry), "default")
}

#[test]
fn a_drain_waits_for_a_disruption_budget() {
    let web = workload("Deployment", "web", Value::Null);
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}";
    let sim = without_operator(CLUSTER, replaced())
        .process("operator", |it| operator(retrying(&it), Some("reconvoy"), it));
    let end = stall(sim.load(web.to_string()).load(budget));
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

#[rstest]
#[case::by_the_spec(accepting("EmptyDir"), json!({}))]
#[case::by_its_owner(replaced(), json!({"reconvoy.dev/safe-to-evict": "true"}))]
fn an_empty_dir_is_lost_only_with_consent(#[case] spec: Value, #[case] consent: Value) {
    let mut web = workload("Deployment", "web", Value::Null);
    web["spec"]["template"]["spec"]["volumes"] = json!([{"name": "scratch", "emptyDir": {}}]);
    let end = stall(sim(CLUSTER, replaced()).load(web.to_string()));
    end.says("would lose their emptyDir: default/web-");
    assert!(end.get("nodes", end.running("app")[0])["spec"]["unschedulable"].is_null());
    web["spec"]["template"]["metadata"]["annotations"] = consent;
    play(sim(CLUSTER, spec).load(web.to_string()));
}

#[test]
fn one_node_is_told_why_it_cannot_be_drained_and_finishes_without() {
    let one = |spec| {
        let web = workload("Deployment", "web", Value::Null);
        sim(CLUSTER, spec).nodes(1).load(web.to_string())
    };
    let lone = |mut spec: Value| {
        spec["cilium"]["values"] = json!({"operator": {"replicas": 1}});
        spec
    };
    stall(one(lone(replaced()))).says("only node has nowhere to send its pods");
    play(one(lone(spec(json!({"kubeProxy": {"enabled": false}, "rollout": {"drain": false}})))));
}

#[test]
fn anothers_taints_stay() {
    let taints = json!([
        {"key": "ToBeDeletedByClusterAutoscaler", "value": "1767225600", "effect": "NoSchedule"},
        {"key": "spot", "effect": "PreferNoSchedule"},
    ]);
    let tainted = |name: &str, taints: &Value| {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"taints": taints}}).to_string()
    };
    let (spot, mode) = (json!([taints[1]]), json!({"kubeProxy": {"mode": "IPVS"}}));
    let end = play(
        sim("kubeadm, no-cni", mode)
            .load(tainted("node-1", &taints))
            .load(tainted("node-2", &spot)),
    );
    let left = ["node-1", "node-2", "node-3"].map(|it| &end.get("nodes", it)["spec"]["taints"]);
    assert_eq!(left, [&taints, &spot, &Value::Null]);
}

fn balancer(kind: &str) -> String {
    let spec = json!({"type": kind, "ports": [{"port": 80}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "edge"}, "spec": spec})
        .to_string()
}

/// For how many seconds a node has been in this state, if it is.
fn time_in(state: &str, node: &Object, world: &World) -> Option<i64> {
    let stored: Value = node.annotation("reconvoy.dev/state.node")?.parse().ok()?;
    let since: Timestamp =
        stored["state"].get(state).and(stored["since"].as_str()?.parse().ok())?;
    Some(world.now().elapsed().as_secs() as i64 - since.as_second() % 86_400)
}

#[rstest::rstest]
fn a_node_is_given_time_to_leave_a_load_balancer_that_is_new(
    #[values("LoadBalancer", "NodePort")] kind: &str,
) {
    let is_patient = |world: &World, change: &Change| {
        let draining = |it: &Object| time_in("Draining", it, world);
        let took = change.before.as_deref().and_then(draining);
        took.filter(|_| draining(change.object()).is_none())
            .is_none_or(|it| it >= 20 || world.get("services", "default", "edge").is_none())
    };
    let edge = sim(CLUSTER, replaced()).at("80s", Step::apply(balancer(kind)));
    play(edge.invariant_of_changes("patience", is_patient));
}

#[test]
fn load_balancers_are_given_time_to_take_a_node_back_before_the_next_leaves() {
    let is_patient = |world: &World| {
        let times = |state| world.list("nodes", "").filter_map(move |it| time_in(state, it, world));
        times("Draining").next().is_none() || times("Kpr").all(|it| it >= 20)
    };
    play(sim(CLUSTER, replaced()).load(balancer("NodePort")).invariant("patience", is_patient));
}

#[test]
fn without_an_image_for_the_probe_nothing_begins_until_that_is_accepted() {
    let blind = |spec| {
        without_operator(CLUSTER, spec).process("operator", |it| operator(it.client(), None, it))
    };
    assert_eq!(stall(blind(replaced())).says("NoProbe").running("kube-proxy").len(), 3);
    play(blind(accepting("NoProbe")));
}

#[test]
fn anothers_profile_that_overrides_ours_stops_the_handover() {
    let rival = "{apiVersion: cilium.io/v2, kind: CiliumNodeConfig, metadata: {name: theirs, namespace: kube-system}, spec: {nodeSelector: {}, defaults: {kube-proxy-replacement: 'false'}}}";
    let end = stall(sim(CLUSTER, replaced()).load(rival));
    assert_eq!(end.says("CiliumNodeConfig kube-system/theirs").running("kube-proxy").len(), 3);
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
