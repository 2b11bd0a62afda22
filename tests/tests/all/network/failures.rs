//! A node that fails routes again by the last means that worked, and the rollout halts.

use reconvoy_sim::Sim;
use rstest::rstest;
use serde_json::{Value, json};

use super::{change, flawed, node, play, replaced, sim, spec, stall};

const CLUSTER: &str = "kubeadm, cilium-1.18";
const ALL: [&str; 3] = ["node-1", "node-2", "node-3"];

fn all_flawed(fixtures: &str, spec: Value, flaw: &str) -> Sim {
    ALL.iter().fold(sim(fixtures, spec), |sim, name| sim.load(flawed(name, flaw)))
}

#[rstest]
#[case::never_routes("datapath", "its probe from")]
#[case::crashes_at_once("replacement", "CrashLoopBackOff")]
#[case::crashes_on_its_second_restart("listeners", "CrashLoopBackOff")]
fn kube_proxy_comes_back_where_the_agent(#[case] flaw: &str, #[case] cause: &str) {
    let end = stall(all_flawed(CLUSTER, replaced(), flaw));
    assert_eq!(end.says("has gone back").says(cause).running("kube-proxy"), ALL);
    assert_eq!(end.status()["nodeRemarks"].to_string().matches("has gone back").count(), 1);
}

#[test]
fn kube_proxy_comes_back_where_anothers_cni_does_not_route() {
    let external = json!({"kubeProxy": {"enabled": false}, "cilium": {"external": true}});
    // It is installed after the flaws, or it would have loaded already.
    let cni = include_str!("../../../../scenarios/src/models/other-cni.yaml");
    let end = stall(all_flawed("kubeadm, no-cni", external, "datapath").load(cni));
    assert_eq!(end.says("has gone back").running("kube-proxy"), ALL);
}

#[rstest]
fn a_mode_that_does_not_work_is_given_up(#[values("ipvs", "hairpin")] flaw: &str) {
    let ipvs = spec(json!({"apiServer": null, "kubeProxy": {"mode": "IPVS"}}));
    let end = stall(all_flawed(CLUSTER, ipvs, flaw));
    assert!(!end.get("configmaps", "kube-proxy").to_string().contains("mode: ipvs"));
    assert_eq!(end.running("kube-proxy"), ALL);
    assert!(ALL.iter().all(|it| end.get("nodes", it)["spec"]["unschedulable"].is_null()));
}

#[test]
fn the_control_plane_goes_last() {
    let control_plane = json!({"labels": {"node-role.kubernetes.io/control-plane": ""}});
    let end = stall(
        sim(CLUSTER, replaced())
            .load(node("node-1", control_plane))
            .load(flawed("node-3", "replacement")),
    );
    assert!(end.running("kube-proxy").contains(&"node-1"));
}

#[test]
fn a_canary_switches_in_the_same_change_as_its_agent_and_can_be_taken_back() {
    let only =
        |name: &str| json!({"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": name}}});
    let canary = sim(
        CLUSTER,
        spec(
            json!({"kubeProxy": {"enabled": false}, "cilium": {"version": "1.19.4"}, "rollout": only("node-2")}),
        ),
    );
    assert_eq!(stall(canary.clone()).running("kube-proxy"), ["node-1", "node-3"]);
    let recalled = canary.at("3m", change(json!({"rollout": only("none")})));
    assert_eq!(stall(recalled).running("kube-proxy"), ALL);
}

#[rstest]
fn an_edit_in_mid_flight_leaves_no_node_cordoned(#[values("26s", "45s", "60s", "80s")] at: &str) {
    let external =
        json!({"kubeProxy": {"enabled": true}, "cilium": {"version": null, "external": true}});
    let end = stall(sim(CLUSTER, replaced()).at(at, change(external)));
    assert!(
        ALL.iter().all(|it| end.get("nodes", it)["spec"]["unschedulable"].is_null()),
        "{:#}",
        end.status()
    );
}

#[test]
fn what_needs_the_replacement_waits_for_the_last_node_and_leaves_before_the_first() {
    let needy = json!({"bpf": {"masquerade": true}, "ipMasqAgent": {"enabled": true}, "bandwidthManager": {"enabled": true, "bbr": true}});
    play(sim(CLUSTER, spec(json!({"kubeProxy": {"enabled": false}, "cilium": {"values": needy}}))));
    let direct = spec(
        json!({"kubeProxy": {"enabled": false}, "cilium": {"values": {"loadBalancer": {"mode": "dsr"}}}}),
    );
    let end =
        stall(sim(CLUSTER, direct).at("10m", change(json!({"kubeProxy": {"enabled": true}}))));
    assert_eq!(end.config()["bpf-lb-mode"], "snat");
}

#[test]
fn the_replacement_comes_back_where_the_agent_fails_without_it() {
    let back = sim(CLUSTER, replaced()).at("10m", change(json!({"kubeProxy": {"enabled": true}})));
    let end = stall(back.load(flawed("node-1", "no-replacement")));
    let node = &end.says("has gone back").says("CrashLoopBackOff").get("nodes", "node-1");
    assert_eq!(node["metadata"]["labels"]["reconvoy.dev/cilium-profile"], "overlap");
}

#[test]
fn an_edit_that_would_strand_nodes_waits_for_the_end() {
    let paused = change(json!({"rollout": {"paused": true}}));
    let on_host = change(json!({"kubeProxy": {"runsAs": "HostService"}}));
    let end = stall(sim(CLUSTER, replaced()).at("100s", paused).at("101s", on_host));
    end.says("Deferred").says("runsAs");
}

const REFUSAL: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]
  validations: [{expression: 'false', message: Deployments are frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
";

#[test]
fn an_upgrade_that_is_refused_is_tried_ever_more_rarely() {
    let end = stall(sim(CLUSTER, spec(json!({"cilium": {"version": "1.19.4"}}))).load(REFUSAL));
    let secrets = end.says("Deployments are frozen").0["secrets"].as_array().unwrap();
    let failed = secrets.iter().filter(|it| it["metadata"]["labels"]["status"] == "failed").count();
    // About 15 in six minutes, and as many after the restart that ends every run.
    assert!((20..40).contains(&failed), "{failed} failed revisions");
}
