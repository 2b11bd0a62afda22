//! The simulator's speed, and how it grows with nodes and workloads.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use reconvoy_tests::{ControlPlane, NETWORK, is_ready, tools};
use serde_json::{Value, json};

use crate::{injector::workload, usage};

const SEEDS: u32 = 100;

struct Cost {
    seconds: f64,
    mib: f64,
}

fn sim_run(arguments: &[&str]) -> Cost {
    let (began, mut mib) = (Instant::now(), 0.0);
    let mut command = Command::new(tools::built("reconvoy"));
    let mut child =
        command.args(["sim", "run"]).args(arguments).stdout(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        mib = usage::peak_mib(child.id()).unwrap_or(mib);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success(), "{command:?} failed");
    Cost { seconds: began.elapsed().as_secs_f64(), mib }
}

/// One run without faults, with every invariant on.
fn play(cluster: Value, change: Value) -> Cost {
    let scenario = json!({
        "version": 1, "name": "benchmark", "seeds": 0, "convergesWithin": "30d", "cluster": cluster,
        "processes": [{"name": "operator", "runs": "reconvoy"}],
        "steps": [{"at": "1m", "patch": network(change)}],
    });
    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    std::fs::write(&file, scenario.to_string()).unwrap();
    sim_run(&[file.path().to_str().unwrap(), "--jobs", "1"])
}

pub fn network(spec: Value) -> Value {
    json!({"apiVersion": "reconvoy.dev/v1alpha1", "kind": "ClusterNetwork", "metadata": {"name": "cluster"}, "spec": spec})
}

pub fn seeds() {
    let [one, two] = [1, 2].map(|jobs| {
        let count = SEEDS * jobs;
        let cost =
            sim_run(&["upgrade", "--seeds", &count.to_string(), "--jobs", &jobs.to_string()]);
        f64::from(count) / cost.seconds
    });
    println!("upgrade: {one:.1} seeds/s on one core, {two:.1} on two ({:.2} times)", two / one);
    let real = real_upgrade();
    println!("once on the real control plane: {real:.0} s, or {:.0} seeds on one core", real * one);
}

/// The seconds from the change of spec until Ready, with no faults and no soak.
#[tokio::main(flavor = "current_thread")]
async fn real_upgrade() -> f64 {
    let plane = ControlPlane::with_controllers().await;
    let (rest, _kubelets) = (plane.rest().await, plane.add_kubeadm_nodes_with_cilium(5).await);
    plane.install_crd();
    let change =
        plane.apply_start_of(reconvoy_scenarios::catalog().source("upgrade").unwrap(), "0s");
    let _operator = plane.start_operator(
        "admin",
        "operator",
        &["--allow-charts", tools::charts().to_str().unwrap()],
    );
    rest.until(NETWORK, "is adopted", is_ready).await;
    let began = Instant::now();
    rest.merge(NETWORK, change).await;
    rest.until(NETWORK, "is done", is_ready).await;
    began.elapsed().as_secs_f64()
}

pub fn nodes() {
    for nodes in [500, 5000] {
        let spec = json!({
            "podCIDRs": ["10.244.0.0/16"], "apiServer": {"host": "192.0.2.10"},
            "cilium": {"version": "1.18.4"}, "kubeProxy": {"enabled": true},
        });
        let with = ["kubeadm", "cilium-1.18", "cluster-network"];
        let Cost { seconds, mib } = play(
            json!({"nodes": nodes, "with": with, "objects": [network(spec)]}),
            json!({"kubeProxy": {"enabled": false}}),
        );
        println!("a handover of {nodes} nodes: {seconds:.1} s, {mib:.0} MiB");
    }
}

pub fn rollout() {
    for count in [200, 2000] {
        let proxy = |host: &str| json!({"proxy": {"httpsProxy": format!("http://{host}.example.com:3128")}});
        let objects: Value =
            (0..count).map(|it| workload(it, 1)).chain([network(proxy("one"))]).collect();
        let with = ["cluster-network", "proxy-clients"];
        let cost =
            play(json!({"nodes": count / 50, "with": with, "objects": objects}), proxy("two"));
        let each = cost.seconds * 1000.0 / f64::from(count);
        println!(
            "a budgeted rollout over {count} Deployments: {each:.1} ms each, {:.0} MiB",
            cost.mib
        );
    }
}
