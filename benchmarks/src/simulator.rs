//! The simulator's speed, and how it grows with nodes and workloads.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use reconvoy_tests::{ControlPlane, NETWORK, is_ready, tools};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    objects::{network, workload},
    usage,
};

const SEEDS: u32 = 100;
const EPISODES: u32 = 500;

struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    mib: f64,
}

/// The earlier release that `benchmarks/run` has built, and this one.
fn releases() -> [(&'static str, PathBuf); 2] {
    let earlier = std::env::var_os("RECONVOY_EARLIER").expect("use benchmarks/run");
    [("the earlier release", earlier.into()), ("this one", tools::built("reconvoy"))]
}

fn sim_run(program: &Path, arguments: &[&str]) -> Cost {
    let (began, mut cpu_seconds, mut mib) = (Instant::now(), 0.0, 0.0);
    let mut command = Command::new(program);
    let mut child =
        command.args(["sim", "run"]).args(arguments).stdout(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(20));
        (cpu_seconds, mib) =
            (usage::cpu_seconds(child.id()), usage::peak_mib(child.id()).unwrap_or(mib));
    }
    assert!(child.wait().unwrap().success(), "{command:?} failed");
    Cost { seconds: began.elapsed().as_secs_f64(), cpu_seconds, mib }
}

fn scenario_file(text: impl AsRef<[u8]>) -> NamedTempFile {
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// One run without faults, with every invariant on.
fn play(program: &Path, cluster: Value, change: Value) -> Cost {
    let scenario = json!({
        "version": 1, "name": "benchmark", "seeds": 0, "convergesWithin": "30d", "cluster": cluster,
        "processes": [{"name": "operator", "runs": "reconvoy"}],
        "steps": [{"at": "1m", "patch": network(change)}],
    });
    let file = scenario_file(scenario.to_string());
    sim_run(program, &[file.path().to_str().unwrap(), "--jobs", "1"])
}

/// Both releases run the earlier one's `upgrade`, so that the nodes and steps are the same.
pub fn seeds() {
    let [(_, earlier), (_, this)] = &releases();
    let shown = Command::new(earlier).args(["sim", "show", "upgrade"]).output().unwrap();
    let file = scenario_file(shown.stdout);
    let search = |program, flags: String| {
        let arguments: Vec<_> = file.path().to_str().into_iter().chain(flags.split(' ')).collect();
        sim_run(program, &arguments)
    };
    let [before, now] = [earlier, this].map(|it| search(it, format!("--seeds {SEEDS} --jobs 1")));
    let episodes = search(this, format!("--seeds 0 --episodes {EPISODES} --jobs 1"));
    let on_two = search(this, format!("--seeds {} --jobs 2", 2 * SEEDS));
    let rate = |count: u32, cost: &Cost| f64::from(count) / cost.cpu_seconds;
    println!(
        "whole runs per CPU-second: {:.1}, and {:.1} in the earlier release",
        rate(SEEDS, &now),
        rate(SEEDS, &before)
    );
    println!("episodes per CPU-second: {:.1}", rate(EPISODES, &episodes));
    println!("two cores make {:.2} times the runs of one", 2.0 * now.seconds / on_two.seconds);
    let real = real_upgrade();
    println!(
        "once on the real control plane: {real:.0} s, or {:.0} runs",
        real * rate(SEEDS, &now)
    );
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
        &["--allow-charts", tools::charts().to_str().unwrap(), "--probe-image", "reconvoy"],
    );
    rest.until(NETWORK, "is adopted", is_ready).await;
    let began = Instant::now();
    rest.merge(NETWORK, change).await;
    rest.until(NETWORK, "is done", is_ready).await;
    began.elapsed().as_secs_f64()
}

pub fn nodes() {
    for (nodes, (release, program)) in
        [500, 5000].into_iter().flat_map(|it| releases().map(|release| (it, release)))
    {
        let spec = json!({
            "podCIDRs": ["10.244.0.0/16"], "apiServer": {"host": "192.0.2.10"},
            "cilium": {"version": "1.18.4"}, "kubeProxy": {"enabled": true},
        });
        let with = ["kubeadm", "cilium-1.18", "cluster-network"];
        let Cost { cpu_seconds, mib, .. } = play(
            &program,
            json!({"nodes": nodes, "with": with, "objects": [network(spec)]}),
            json!({"kubeProxy": {"enabled": false}}),
        );
        println!(
            "a handover of {nodes} nodes in {release}: {cpu_seconds:.1} CPU-seconds, {mib:.0} MiB"
        );
    }
}

pub fn rollout() {
    for count in [200, 2000] {
        let proxy = |host: &str| json!({"proxy": {"httpsProxy": format!("http://{host}.example.com:3128")}});
        let objects: Value =
            (0..count).map(|it| workload(it, 1)).chain([network(proxy("one"))]).collect();
        let with = ["cluster-network", "proxy-clients"];
        let cost = play(
            &tools::built("reconvoy"),
            json!({"nodes": count / 50, "with": with, "objects": objects}),
            proxy("two"),
        );
        let each = cost.cpu_seconds * 1000.0 / f64::from(count);
        println!(
            "a budgeted rollout over {count} Deployments: {each:.1} ms each, {:.0} MiB",
            cost.mib
        );
    }
}
