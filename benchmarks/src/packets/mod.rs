//! How many connections real nodes lose while what routes their Services changes.

mod meter;

use std::{env, time::Duration};

use reconvoy_tests::{Cluster, NETWORK};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::meter::Meter;

const TRIALS: [&str; 3] = ["usual", "modes", "handover"];
/// Every change between two modes, and back at the first.
const MODES: [&str; 7] =
    ["iptables", "nftables", "ipvs", "iptables", "ipvs", "nftables", "iptables"];
const CONFIGURATION: &str = "/api/v1/namespaces/kube-system/configmaps/kube-proxy";
/// For a kube-proxy that is Ready to have synced, and for a lost connection to be reported.
const SETTLING: Duration = Duration::from_secs(15);

#[tokio::main(flavor = "current_thread")]
pub async fn count() {
    let wanted = env::var("RECONVOY_TRIALS").unwrap_or(TRIALS.join(" "));
    let is_known = wanted.split(' ').all(|it| TRIALS.contains(&it));
    assert!(is_known, "RECONVOY_TRIALS is {wanted:?}; choose from {TRIALS:?}");
    let is_wanted = |trial: &str| wanted.contains(trial);
    let Some(cluster) = Cluster::around(&["packets"]).await else { return };
    let mut bench = Bench { meter: Meter::start(), cluster };
    bench.cluster.apply(include_str!("workloads.yaml"));
    for workload in ["deployment/backend", "deployment/client", "daemonset/daemon"] {
        bench.cluster.roll_out("default", workload);
    }
    bench.settle().await;
    // It shows what the emulated nodes lose by themselves.
    bench.finish("no change").await;
    // Each leaves behind what would spoil those before it.
    if is_wanted("usual") {
        bench.the_usual_way().await;
    }
    if is_wanted("modes") {
        bench.changes_of_mode().await;
    }
    if is_wanted("handover") {
        bench.handovers().await;
    }
}

struct Bench {
    cluster: Cluster,
    meter: Meter,
}

impl Bench {
    async fn the_usual_way(&mut self) {
        for [old, new] in MODES.array_windows() {
            let mut map = self.cluster.rest.get(CONFIGURATION).await.unwrap();
            let file = &mut map["data"]["config.conf"];
            let mut settings: Value = serde_saphyr::from_str(file.as_str().unwrap()).unwrap();
            settings["mode"] = json!(new);
            *file = serde_saphyr::to_string(&settings).unwrap().into();
            self.cluster.rest.merge(CONFIGURATION, map).await;
            self.restart_kube_proxy();
            self.finish(&format!("{old} to {new}, the usual way")).await;

            // What one change leaves behind is not held against the next.
            let wipe = "nft flush ruleset; ipvsadm -C; ip link delete kube-ipvs0; ipset destroy; :";
            self.cluster.on_each_node(wipe).await;
            self.restart_kube_proxy();
            self.settle().await;
        }
    }

    async fn changes_of_mode(&mut self) {
        self.take_over().await;
        for [old, new] in MODES.array_windows() {
            self.ask_for(json!({"kubeProxy": {"enabled": true, "mode": new.to_uppercase()}}));
            self.cluster.until_ready().await;
            self.finish(&format!("{old} to {new}")).await;
        }
    }

    async fn handovers(&mut self) {
        let goal = |it: bool| json!({"kubeProxy": {"enabled": it}, "cilium": {"external": true}});
        self.take_over().await;
        self.ask_for(goal(false));
        let has_given_up = |it: &Value| it["status"].to_string().contains("its probe from");
        self.cluster.until(NETWORK, has_given_up).await;
        self.until_a_node_is("Retreating").await;
        self.ask_for(goal(true));
        self.cluster.until_ready().await;
        self.finish("a replacement that never routes, and back").await;

        self.cluster.apply(include_str!("stand-in.yaml"));
        self.cluster.roll_out("kube-system", "daemonset/stand-in");
        for is_killed in [false, true] {
            for (enabled, title) in [(false, "handover"), (true, "the way back")] {
                self.ask_for(goal(enabled));
                if is_killed {
                    self.until_a_node_is(if enabled { "StartingProxy" } else { "Cleaning" }).await;
                    let kill = "kill -KILL $(pgrep -f '^/usr/local/bin/reconvoy operator')";
                    self.cluster.on_each_node(kill).await;
                }
                self.cluster.until_ready().await;
                let remark = if is_killed { ", with the operator killed" } else { "" };
                self.finish(&format!("{title}{remark}")).await;
            }
        }
    }

    async fn take_over(&mut self) {
        self.ask_for(json!({"kubeProxy": {"enabled": true, "mode": "IPTABLES"}}));
        self.cluster.until_ready().await;
        self.settle().await;
    }

    fn ask_for(&self, mut spec: Value) {
        spec["rollout"] = json!({"soak": "5s"});
        self.cluster.ask_for(spec);
    }

    async fn until_a_node_is(&self, state: &str) {
        self.cluster.until("/api/v1/nodes", |it| it.to_string().contains(state)).await;
    }

    fn restart_kube_proxy(&self) {
        self.cluster.kubectl("-n kube-system rollout restart daemonset/kube-proxy");
        self.cluster.roll_out("kube-system", "daemonset/kube-proxy");
    }

    /// Rules that were left behind do their harm only once the backends have moved.
    async fn finish(&mut self, title: &str) {
        sleep(SETTLING).await;
        self.meter.print(title);
        self.cluster.kubectl("rollout restart deployment/backend deployment/client");
        self.cluster.roll_out("default", "deployment/backend");
        sleep(2 * SETTLING).await;
        self.meter.print("  then new backends");
    }

    async fn settle(&mut self) {
        sleep(SETTLING).await;
        self.meter.reset();
    }
}
