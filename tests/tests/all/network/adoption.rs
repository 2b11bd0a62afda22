//! Sharing Cilium and kube-proxy with others, and giving them back. `real::adoption` has the real charts.

use reconvoy_sim::{Sim, Step};
use rstest::rstest;
use serde_json::{Value, json};

use super::{End, change, network, play, replaced, sim, spec, stall, without_operator};

const CLUSTER: &str = "kubeadm, cilium-1.18";

fn config_set(data: Value) -> Step {
    Step::run("cilium config set", move |world| {
        let config = world.get("configmaps", "kube-system", "cilium-config").unwrap().clone();
        world.write_as("cilium").merge(&config, json!({"data": data})).map(drop)
    })
}

/// Gives the annotation that the status names.
fn consent() -> Step {
    Step::run("the administrator consents", |world| {
        let network = world.get("clusternetworks.reconvoy.dev", "", "cluster").unwrap().clone();
        let status = network["status"].to_string();
        let digest = &status.split_once("reconvoy.dev/overwrite=").unwrap().1[..8];
        let patch = json!({"metadata": {"annotations": {"reconvoy.dev/overwrite": digest}}});
        world.write_as("kubectl").merge(&network, patch).map(drop)
    })
}

fn by_flux(more: Value) -> Value {
    let mut spec =
        spec(json!({"cilium": {"configMap": {"namespace": "default", "name": "cilium-values"}}}));
    json_patch::merge(&mut spec, &more);
    spec
}

fn warned(end: &End, text: &str) -> bool {
    end.0["events"].to_string().contains(text)
}

#[rstest]
fn an_edit_is_kept_until_the_spec_has_it_or_gives_it_up(
    #[values(spec(json!({})), by_flux(json!({})))] spec: Value,
) {
    let edited = sim("kubeadm, cilium-1.18, flux", spec)
        .at("4m", config_set(json!({"enable-policy": "always"})))
        .at("5m", change(json!({"cilium": {"values": {"MTU": 1400}}})));
    let end = stall(edited.clone());
    end.says("Drifted")
        .says("data.enable-policy from cilium")
        .says("values.extraConfig.enable-policy");
    assert!(end.config()["enable-policy"] == "always" && end.config()["mtu"].is_null());
    assert!(warned(&end, "data.enable-policy from cilium"));

    let keep = json!({"cilium": {"values": {"extraConfig": {"enable-policy": "always"}}}});
    let kept = play(edited.clone().at("6m", change(keep)));
    assert!(kept.config()["enable-policy"] == "always" && kept.config()["mtu"] == "1400");
    let given_up = play(edited.at("6m", consent()));
    assert!(given_up.config()["enable-policy"].is_null() && given_up.config()["mtu"] == "1400");
}

#[test]
fn consent_does_not_cover_the_same_edit_made_again() {
    let edit = || config_set(json!({"debug": "true"}));
    let end =
        stall(sim(CLUSTER, spec(json!({}))).at("3m", edit()).at("4m", consent()).at("8m", edit()));
    assert_eq!(end.says("Drifted").config()["debug"], "true");
}

#[rstest]
#[case::another_pool(json!({"podCIDRs": ["10.99.0.0/16"]}), json!({}), "a pool can only grow")]
#[case::an_edit(json!({}), json!({"mtu": "1400"}), "data.mtu from cilium")]
fn the_first_write_for_flux_is_judged_by_what_runs(
    #[case] more: Value,
    #[case] edit: Value,
    #[case] cause: &str,
) {
    let late = without_operator("kubeadm, cilium-1.18, flux", by_flux(more))
        .at("1s", config_set(edit))
        .at("2s", Step::start("operator", reconvoy_scenarios::operator));
    assert!(stall(late).says(cause).get("configmaps", "cilium-values").is_null());
}

#[test]
fn a_helm_release_that_would_wait_for_paced_restarts_is_named() {
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "helmreleases.helm.toolkit.fluxcd.io"},
        "spec": {
            "group": "helm.toolkit.fluxcd.io", "scope": "Namespaced", "names": {"kind": "HelmRelease", "plural": "helmreleases"},
            "versions": [{"name": "v2", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}],
        },
    });
    let release = |disable: bool| {
        json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "cilium"}, "spec": {"upgrade": {"disableWait": disable}}}).to_string()
    };
    let labels = json!({"helm.toolkit.fluxcd.io/name": "cilium", "helm.toolkit.fluxcd.io/namespace": "default"});
    let marked = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cilium-config", "namespace": "kube-system", "labels": labels}});
    // Three nodes at this pace take longer than Flux waits.
    let slow = sim("kubeadm, cilium-1.18, flux", by_flux(json!({"rollout": {"soak": "3m"}})))
        .load(crd.to_string())
        .load(release(false))
        .load(marked.to_string());
    assert!(
        stall(slow.clone())
            .says("spec.upgrade.disableWait")
            .get("configmaps", "cilium-values")
            .is_null()
    );
    play(slow.at("1m", Step::patch(release(true))));
}

fn after_the_pipeline_ran_again(spec: Value) -> Sim {
    let rerun = r#"{version: 1, name: test, cluster: {with: [kubeadm, cilium-1.18, cluster-network]}, processes: [{name: operator, runs: reconvoy}], steps: [{at: 12m, do: rerun-pipeline}]}"#;
    let sim = reconvoy_scenarios::catalog().parse(rerun).unwrap().load(network(spec).to_string());
    // The pipeline turns the replacement off and restarts every agent, which nothing can make safe.
    ["reboot-safety", "coverage", "budget", "versions", "side-effects"]
        .iter()
        .fold(sim, |sim, it| sim.tolerate(it, ""))
}

#[test]
fn a_pipeline_that_gets_through_is_undone_aloud() {
    assert!(warned(
        &play(after_the_pipeline_ran_again(replaced())),
        "env[KUBERNETES_SERVICE_HOST]"
    ));
}

#[test]
fn kube_proxy_routes_while_the_rest_of_a_pipelines_work_is_kept() {
    let mut newer = replaced();
    newer["cilium"]["version"] = json!("1.19.4");
    let end = stall(after_the_pipeline_ran_again(newer));
    assert_eq!(end.says("Drifted").says(".image from helm").running("kube-proxy").len(), 3);
}

#[test]
fn the_replacement_is_turned_on_again_while_another_edit_is_kept() {
    let edit = config_set(json!({"kube-proxy-replacement": "false", "debug": "true"}));
    let end = stall(
        sim(CLUSTER, replaced())
            .at("12m", edit)
            .tolerate("reboot-safety", "cilium")
            .tolerate("side-effects", ""),
    );
    assert!(
        end.says("Drifted").config()["kube-proxy-replacement"] == "true"
            && end.config()["debug"] == "true"
    );
    assert!(warned(&end, "data.kube-proxy-replacement from cilium"));
}

fn strategies(end: &End) -> [&Value; 3] {
    ["cilium", "cilium-envoy", "kube-proxy"]
        .map(|name| &end.get("daemonsets.apps", name)["spec"]["updateStrategy"]["type"])
}

#[test]
fn deleting_the_cluster_network_gives_the_strategies_back_and_restarts_nothing() {
    let pods = |end: &End| {
        end.0["pods"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["metadata"]["uid"].clone())
            .collect::<Vec<_>>()
    };
    let done = sim(CLUSTER, replaced());
    let (before, after) =
        (play(done.clone()), play(done.at("12m", Step::delete(network(Value::Null).to_string()))));
    assert_eq!(
        (strategies(&before), strategies(&after)),
        ([&json!("OnDelete"); 3], [&json!("RollingUpdate"); 3])
    );
    assert_eq!(pods(&before), pods(&after));
}

#[test]
fn a_daemon_set_with_outdated_pods_is_not_set_rolling() {
    let paused = sim(CLUSTER, spec(json!({"rollout": {"paused": true}})));
    let end = play(paused.at("2m", Step::delete(network(Value::Null).to_string())));
    assert!(strategies(&end)[0] == "OnDelete" && warned(&end, "stays OnDelete"));
}

#[test]
fn a_static_kube_proxy_gets_no_second_one_and_no_mode() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: proxy-node-1, namespace: kube-system, labels: {component: kube-proxy}}, spec: {nodeName: node-1, containers: [{name: proxy, image: 'registry.k8s.io/kube-proxy:v1.34.3'}]}}";
    for (kube_proxy, said) in [
        (json!({"enabled": true}), "no DaemonSet is made"),
        (json!({"mode": "IPVS"}), "the pod kube-system/proxy-node-1 runs kube-proxy"),
        (json!({"enabled": false}), "such as a static pod"),
    ] {
        let sim = sim("cilium-1.18", spec(json!({"kubeProxy": kube_proxy})))
            .load(pod)
            .tolerate("reboot-safety", "");
        assert!(stall(sim).says(said).get("daemonsets.apps", "kube-proxy").is_null());
    }
}

#[test]
fn no_kube_proxy_is_built_beside_a_router_that_cannot_be_seen() {
    let sim = sim("cilium-1.18", spec(json!({"kubeProxy": {"enabled": true}})))
        .tolerate("reboot-safety", "");
    assert!(
        stall(sim).says("the API does not show").get("daemonsets.apps", "kube-proxy").is_null()
    );
}

#[test]
fn a_mode_that_kube_proxy_takes_from_a_flag_is_not_reported_as_set() {
    let by_flag = json!({"containers": [{"name": "kube-proxy", "image": "registry.k8s.io/kube-proxy:v1.34.3", "command": ["kube-proxy", "--proxy-mode=iptables"]}]});
    let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "kube-proxy", "namespace": "kube-system"}, "spec": {"template": {"spec": by_flag}}});
    let end = stall(
        sim(CLUSTER, spec(json!({})))
            .at("3m", Step::patch(set.to_string()))
            .at("4m", change(json!({"kubeProxy": {"mode": "NFTABLES"}})))
            .tolerate("budget", ""),
    );
    assert!(
        end.says("takes its settings from its flags")
            .get("configmaps", "kube-proxy")
            .to_string()
            .contains("mode: iptables")
    );
}

#[test]
fn cilium_1_20_is_managed() {
    let mut newest = replaced();
    newest["cilium"]["version"] = json!("1.20.0");
    assert_eq!(play(sim("kubeadm, cilium-1.19", newest)).running("/cilium:v1.20").len(), 3);
}

#[test]
fn a_version_newer_than_we_know_stops_only_cilium() {
    let more = json!({"cilium": {"version": "1.21.0"}, "kubeProxy": {"enabled": false}, "kubelet": {"clusterDNS": "10.96.0.10"}});
    let end = stall(sim("kubeadm, cilium-1.20", spec(more)));
    assert_eq!(end.says("UnknownVersion").running("kube-proxy").len(), 3);
    assert!(end.get("configmaps", "reconvoy-node-config").is_object());
}
