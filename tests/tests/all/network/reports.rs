//! Sixteen public reports of migrations and upgrades. 6, 8 and 12 are also the scenarios
//! `kubeadm-upgrade`, `mode-change` and `helm-killed`; 11 and 14 are also among the settings.

use reconvoy_sim::{Step, Webhooks};
use serde_json::json;

use super::{change, flawed, node, play, replaced, sim, spec, stall};

const CLUSTER: &str = "kubeadm, cilium-1.18";

#[test]
fn r01_r02_r04_r05_r07_a_changed_cluster_ends_like_a_new_one() {
    // The invariants bootstrap, evidence and ports watch the way there.
    let (changed, new) = (play(sim(CLUSTER, replaced())), play(sim("no-cni", spec(json!({})))));
    assert_eq!(changed.config(), new.config());
    assert_eq!(new.config()["kube-proxy-replacement-healthz-bind-address"], "0.0.0.0:10256");
    assert_eq!(new.config()["enable-health-check-nodeport"], "true");
    assert!(changed.running("kube-proxy").is_empty() && new.status()["kubeProxyEnabled"] == false);
}

#[test]
fn r03_a_kube_proxy_that_will_not_go_is_reported_and_keeps_its_port() {
    let hold = Step::run("kube-proxy hangs", |world| {
        let pod =
            world.pods_on("node-1").find(|it| it.name().starts_with("kube-proxy")).unwrap().clone();
        world
            .write_as("test")
            .merge(&pod, json!({"metadata": {"finalizers": ["example.com/hang"]}}))
            .map(drop)
    });
    let end = stall(sim(CLUSTER, replaced()).at("1s", hold));
    end.says("is stuck in Overlap, waiting for kube-proxy to leave");
    assert_eq!(
        end.get("nodes", "node-1")["metadata"]["labels"]["reconvoy.dev/cilium-profile"],
        "overlap"
    );
}

#[test]
fn r05_the_health_listener_can_be_declined() {
    let end = play(sim("no-cni", spec(json!({"cilium": {"healthzBindAddress": ""}}))));
    assert_eq!(end.config()["kube-proxy-replacement-healthz-bind-address"], "");
}

#[test]
fn r06_kubeadm_is_told_to_keep_off_until_kube_proxy_is_back() {
    let told = |end: super::End| {
        end.get("configmaps", "kubeadm-config").to_string().contains("disabled: true")
    };
    assert!(told(play(sim(CLUSTER, replaced()))));
    assert!(!told(play(
        sim(CLUSTER, replaced()).at("1m", change(json!({"kubeProxy": {"enabled": true}})))
    )));
}

#[rstest::rstest]
fn r08_a_mode_changes_with_a_clean_up_even_without_cilium(
    #[values("IPVS", "NFTABLES")] mode: &str,
) {
    let spec = json!({"kubeProxy": {"enabled": true, "mode": mode}, "rollout": {"soak": "1s"}});
    play(sim("kubeadm, no-cni", spec));
}

#[test]
fn r09_a_node_that_its_clean_up_cuts_off_halts_the_rest() {
    let end = stall(
        sim(CLUSTER, spec(json!({"kubeProxy": {"enabled": false}, "rollout": {"soak": "60s"}})))
            .load(flawed("node-1", "clean-up"))
            .load(flawed("node-2", "clean-up"))
            .load(flawed("node-3", "clean-up"))
            .converges_within("12m"),
    );
    assert_eq!(end.says("the node is NotReady").running("kube-proxy").len(), 2);
}

#[test]
fn r10_an_upgrade_starts_with_a_worker_and_stops_at_the_first_failure() {
    let wanted = spec(json!({"kubeProxy": {"enabled": false}, "cilium": {"version": "1.19.4"}}));
    let control_plane =
        node("node-1", json!({"labels": {"node-role.kubernetes.io/control-plane": ""}}));
    let end = stall(sim(CLUSTER, wanted).load(control_plane).load(flawed("node-2", "1.19")));
    assert_eq!(end.says("node-2: is stuck in Restarting").running("/cilium:v1.19"), ["node-2"]);
    assert_eq!(end.running("kube-proxy").len(), 3);
}

#[test]
fn r13_a_failed_upgrade_leaves_the_release_and_says_why() {
    let policy = Webhooks::new().validate("daemonsets.apps", |ask| {
        match ask.object.is_some_and(|it| it.to_string().contains("v1.19")) {
            true => Err("that image is not allowed".into()),
            false => Ok(()),
        }
    });
    let end = stall(sim(CLUSTER, spec(json!({"cilium": {"version": "1.19.4"}}))).webhooks(policy));
    assert_eq!(end.says("that image is not allowed").running("/cilium:v1.18").len(), 3);
    assert_eq!(
        end.get("secrets", "sh.helm.release.v1.cilium.v1")["metadata"]["labels"]["status"],
        "deployed"
    );
}

#[test]
fn r15_host_ports_block_the_way_back_until_portmap_is_set() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: edge}, spec: {tolerations: [{operator: Exists}], containers: [{name: a, image: a, ports: [{containerPort: 80, hostPort: 80}]}]}}";
    let back = sim(
        "cilium-1.18-alone",
        spec(json!({"cilium": {"values": {"gatewayAPI": {"enabled": true}}}})),
    )
    .load(pod)
    .at(
        "1m",
        change(json!({"kubeProxy": {"enabled": true}, "cilium": {"values": {"gatewayAPI": null}}})),
    );
    assert!(
        stall(back.clone())
            .says("hostPort would stop working for default/edge")
            .running("kube-proxy")
            .is_empty()
    );
    play(
        back.at("5m", change(json!({"cilium": {"values": {"cni": {"chainingMode": "portmap"}}}}))),
    );
}

#[test]
fn r16_agents_that_read_no_profile_are_not_switched() {
    let strip = Webhooks::new().mutate("daemonsets.apps", |_, set| {
        if set["metadata"]["annotations"]["reconvoy.dev/values"].is_string()
            && set["metadata"]["name"] == "cilium"
        {
            set["spec"]["template"]["spec"]["initContainers"][0]["command"] = json!(["true"]);
        }
        Ok(())
    });
    assert_eq!(
        stall(sim(CLUSTER, replaced()).webhooks(strip))
            .says("no build-config init container")
            .running("kube-proxy")
            .len(),
        3
    );
}

#[test]
fn r16_values_that_hide_a_profile_are_kept_until_a_handover_needs_one() {
    let values = json!({"values": {"daemon": {"configSources": "config-map:cilium-config"}}});
    let kept = sim(CLUSTER, spec(json!({"cilium": values})));
    play(kept.clone());
    let end = stall(kept.at("3m", change(json!({"kubeProxy": {"enabled": false}}))));
    assert_eq!(end.says("daemon.configSources could keep a node").running("kube-proxy").len(), 3);
}
