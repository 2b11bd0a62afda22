//! A seed and an episode of every built-in scenario, and the plans that are kept. `reconvoy sim run` makes thousands.

use std::path::PathBuf;

use reconvoy_scenarios::catalog;
use reconvoy_sim::{FaultPlan, Search, Sim};
use rstest::rstest;

fn scenario(name: &str) -> Sim {
    catalog().parse(catalog().source(name).unwrap()).unwrap()
}

#[rstest]
fn passes(
    #[values(
        "fresh-install",
        "byo-cni",
        "handover",
        "handover-back",
        "handover-reversed-midway",
        "canary",
        "failing-agents",
        "mode-change",
        "mode-change-drained",
        "kubeadm-upgrade",
        "helm-killed",
        "mixed-version"
    )]
    name: &str,
) {
    let report = Search::new().seeds(1).episodes(1).run(&scenario(name));
    assert!(report.passed(), "{report}");
}

fn in_mode(name: &str, write: &str) -> Sim {
    let source =
        catalog().source(name).unwrap().replace("write: Admission", &format!("write: {write}"));
    catalog().parse(&source).unwrap()
}

#[rstest]
fn the_proxy_is_delivered(
    #[values("proxy-rotation", "proxy-bad-value", "proxy-revert", "proxy-takeover")] name: &str,
    #[values("Admission", "Patch", "Apply")] write: &str,
) {
    let report = Search::new().seeds(1).episodes(0).run(&in_mode(name, write));
    assert!(report.passed(), "{report}");
}

/// Each of these shows a planted bug, or a defect that there once was.
#[rstest]
fn survives(#[files("../scenarios/plans/*.yaml")] file: PathBuf) {
    let plan: FaultPlan = std::fs::read_to_string(file).unwrap().parse().unwrap();
    let report = scenario(plan.scenario()).replay(&plan);
    assert!(report.passed(), "{report}");
}

#[rstest]
#[case("upgrade", 1)]
#[case("upgrade", 7)]
#[case("kubeadm-upgrade", 2)]
#[case("mixed-version", 1)]
fn raises_no_false_alarm(#[case] name: &str, #[case] nodes: usize) {
    let report = Search::new().seeds(0).run(&scenario(name).nodes(nodes));
    assert!(report.passed(), "{report}");
}

/// Each defect hides the next, so those before it are let through.
#[rstest]
#[case::old_nodes_refuse_the_new_config_map("readable-config", &[], "k8sd 1.35 refuses")]
#[case::kube_proxy_beside_the_replacement("ports", &["readable-config", "versions"], "health ports")]
#[case::kube_proxy_stopped_before_cilium_is_ready("coverage", &["readable-config", "versions", "ports", "budget", "clean-up", "reboot-safety", "harmless-restart", "silence", "converges"], "kube-proxy was stopped")]
#[case::every_daemon_start_restarts_cilium("harmless-restart", &["readable-config", "versions", "ports", "budget"], "cilium")]
fn k8sd_alone_fails(#[case] invariant: &str, #[case] known: &[&str], #[case] message: &str) {
    let sim = known.iter().fold(scenario("k8sd-upgrade"), |sim, it| sim.tolerate(it, ""));
    let found = |seed| {
        let report = Search::new().first_seed(seed).seeds(1).run(&sim);
        report
            .failures()
            .iter()
            .any(|it| it.violation.invariant == invariant && it.violation.message.contains(message))
    };
    assert!((1..=60).any(found), "{}", sim.seeds(1).run());
}
