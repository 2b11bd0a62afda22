//! Halting, retrying, refusing, and the other ways in which a rollout is steered.

use reconvoy::{Context, Env, Operator, Outcome, async_trait};
use reconvoy_reconcilers::{Reconcilers, handover::HealthGate};
use reconvoy_scenarios::SimulatedHelm;
use reconvoy_sim::Step;
use rstest::rstest;
use serde_json::{Value, json};

use super::{change, flawed, network, node, play, replaced, sim, spec, stall, without_operator};

const CLUSTER: &str = "kubeadm, cilium-1.18";

#[test]
fn a_node_that_fails_goes_back_and_can_be_skipped_or_retried() {
    let failing = sim(CLUSTER, replaced()).load(flawed("node-1", "replacement"));
    let everywhere =
        failing.clone().load(flawed("node-2", "replacement")).load(flawed("node-3", "replacement"));
    let halted = stall(everywhere);
    assert_eq!(halted.status()["nodeRemarks"].to_string().matches("has gone back").count(), 1);
    assert_eq!(halted.says("reconvoy.dev/retry=true").running("kube-proxy").len(), 3);

    let skip = Step::patch(node("node-1", json!({"annotations": {"reconvoy.dev/skip": "true"}})));
    assert_eq!(
        stall(failing.clone().at("8m", skip)).says("Skipped").running("kube-proxy"),
        ["node-1"]
    );

    let mended = json!({"labels": {"sim.reconvoy.dev/breaks": null}, "annotations": {"reconvoy.dev/retry": "true"}});
    play(failing.at("8m", Step::patch(node("node-1", mended))));
}

#[test]
fn a_slot_that_an_earlier_release_stored_is_freed_only_after_its_node_has_changed() {
    const SLOTS: &str = "reconvoy.dev/state.handover.nodes.slots";
    let mut taken = network(json!({}));
    taken["metadata"]["annotations"] = json!({SLOTS: r#"{"version":1,"value":["node-2"]}"#});
    let version =
        |it: &reconvoy_sim::Object| it["metadata"]["resourceVersion"].as_str()?.parse::<u64>().ok();
    let sim = sim(CLUSTER, spec(json!({"rollout": {"paused": true}})))
        .at("3m", Step::patch(taken.to_string()))
        .invariant_of_changes("fenced first", move |world, change| {
            let [had, has] = [&change.before, &change.after]
                .map(|it| it.as_deref().filter(|it| it.annotation(SLOTS).is_some()));
            let node = world.get("nodes", "", "node-2").and_then(|it| version(it));
            has.is_some() || had.is_none_or(|stored| node > version(stored))
        })
        .expect("the fence is gone", |world| {
            world
                .list("nodes", "")
                .all(|it| it["metadata"]["labels"]["reconvoy.dev/fence"].is_null())
        });
    let end = stall(sim);
    let annotations =
        &end.get("clusternetworks.reconvoy.dev", "cluster")["metadata"]["annotations"];
    assert_eq!(annotations[SLOTS], Value::Null);
}

struct Probe;

#[async_trait]
impl HealthGate for Probe {
    async fn check(&self, node: &str, _: &Context) -> reconvoy::Result<Outcome> {
        Ok(if node == "node-2" { Outcome::waiting("Probe", "no answer") } else { Outcome::ready() })
    }
}

#[test]
fn kube_proxy_stays_where_the_health_gate_says_no() {
    let spec = json!({"kubeProxy": {"enabled": false}, "cilium": {"external": true}, "rollout": {"timeout": "1m"}});
    let gated = without_operator("kubeadm, other-cni", spec).process("operator", |process| {
        let graph = Reconcilers::new(SimulatedHelm::new(&process))
            .probe_image("reconvoy")
            .health_gate(Probe)
            .graph()
            .build()
            .unwrap();
        Operator::new(Env::seeded(process.client(), process.clock(), process.seed()))
            .add(graph)
            .run(process.shutdown())
    });
    assert_eq!(
        stall(gated).says("the health gate, which says: no answer").running("kube-proxy"),
        ["node-2", "node-3"]
    );
}

#[rstest]
#[case::deleted(Step::delete(network(Value::Null).to_string()))]
#[case::cilium_removed(change(json!({"cilium": null, "kubeProxy": null})))]
#[case::paused(change(json!({"rollout": {"paused": true}})))]
fn the_node_in_transit_comes_to_rest_and_no_other_starts(#[case] step: Step) {
    let end = stall(
        sim(
            "kubeadm, other-cni",
            json!({"kubeProxy": {"enabled": false}, "cilium": {"external": true}}),
        )
        .at("5s", step.clone()),
    );
    assert_eq!(end.running("kube-proxy"), ["node-2", "node-3"]);
    assert!(end.get("nodes", "node-1")["spec"]["unschedulable"].is_null());
    assert!(
        end.get("clusternetworks.reconvoy.dev", "cluster")["metadata"]["deletionTimestamp"]
            .is_null()
    );
}

#[test]
fn a_handover_that_was_deleted_half_way_can_be_taken_up_again() {
    let again = Step::apply(network(replaced()).to_string());
    play(
        sim(CLUSTER, replaced())
            .at("65s", Step::delete(network(Value::Null).to_string()))
            .at("5m", again),
    );
}

#[rstest]
#[case::omission_turns_nothing_off(spec(json!({})), None, true)]
#[case::unset_keeps_the_last_goal(replaced(), Some(change(json!({"kubeProxy": null}))), false)]
fn the_effective_value_is_reported(
    #[case] spec: Value,
    #[case] step: Option<Step>,
    #[case] enabled: bool,
) {
    let end = play(step.into_iter().fold(sim(CLUSTER, spec), |sim, step| sim.at("1s", step)));
    assert_eq!(
        (&end.status()["kubeProxyEnabled"], end.running("kube-proxy").is_empty()),
        (&json!(enabled), !enabled)
    );
}

#[rstest]
#[case::another_cni("kubeadm, other-cni", spec(json!({})), "{}", "another CNI, the DaemonSet kube-system/calico-node")]
#[case::aks(
    CLUSTER,
    replaced(),
    r#"{"labels": {"kubernetes.azure.com/cluster": "a"}}"#,
    "AKS runs kube-proxy by its own means"
)]
#[case::a_skipped_minor("kubeadm, cilium-1.17", spec(json!({"cilium": {"version": "1.19.4"}})), "{}", "one minor version at a time")]
#[case::a_shrunk_pool(CLUSTER, spec(json!({"podCIDRs": ["10.244.0.0/17"]})), "{}", "a pool can only grow")]
#[case::a_lost_value("cilium-1.18-alone", spec(json!({})), "{}", "would be lost: gatewayAPI.enabled")]
#[case::a_feature(CLUSTER, spec(json!({"cilium": {"values": {"gatewayAPI": {"enabled": true}}}})), "{}", "gatewayAPI.enabled needs kube-proxy replaced")]
#[case::no_endpoint("no-cni", spec(json!({"apiServer": null})), "{}", "spec.apiServer: is needed")]
fn a_refusal_names_its_cause(
    #[case] fixtures: &str,
    #[case] spec: Value,
    #[case] metadata: &str,
    #[case] cause: &str,
) {
    let end = stall(sim(fixtures, spec).load(node("node-1", metadata.parse().unwrap())));
    assert!(
        end.says(cause).config()["enable-gateway-api"].is_null()
            == (fixtures != "cilium-1.18-alone")
    );
}

#[test]
fn a_mode_is_checked_against_the_nodes() {
    let old = "{apiVersion: v1, kind: Node, metadata: {name: node-2}, status: {nodeInfo: {kernelVersion: 5.4.0-91}}}";
    let end = stall(sim(CLUSTER, spec(json!({"kubeProxy": {"mode": "nftables"}}))).load(old));
    assert!(
        end.says("node-2 has an older kernel")
            .get("configmaps", "kube-proxy")
            .to_string()
            .contains("mode: iptables")
    );
}

#[test]
fn a_parked_kube_proxy_comes_back_at_the_clusters_version() {
    let end = play(
        sim("kubeadm-1.33, cilium-1.18", replaced())
            .at("6m", change(json!({"kubeProxy": {"enabled": true}}))),
    );
    assert_eq!(end.running("kube-proxy:v1.34.3").len(), 3);
}

#[test]
fn flux_delivers_the_same_handover() {
    let by_flux = spec(
        json!({"kubeProxy": {"enabled": false}, "cilium": {"configMap": {"namespace": "default", "name": "cilium-values"}}}),
    );
    let end = play(sim("kubeadm, cilium-1.18, flux", by_flux));
    assert_eq!(
        end.get("configmaps", "cilium-values")["metadata"]["labels"]["reconcile.fluxcd.io/watch"],
        "Enabled"
    );
}

#[test]
fn secret_values_reach_helm_and_nothing_else() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: more, namespace: kube-system}, stringData: {values.yaml: 'azure: {clientSecret: hunter2}'}}";
    let mut end = play(
        sim(CLUSTER, spec(json!({"cilium": {"valuesSecretRef": {"name": "more"}}}))).load(secret),
    );
    assert!(
        end.0["secrets"].take().to_string().contains("hunter2")
            && !end.0.to_string().contains("hunter2")
    );
}
