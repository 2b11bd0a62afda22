//! A few seeds of every built-in scenario. `reconvoy sim run` makes thousands.

use reconvoy_scenarios::catalog;
use reconvoy_sim::{Search, Sim};
use rstest::rstest;

fn scenario(name: &str) -> Sim {
    catalog().parse(catalog().source(name).unwrap()).unwrap()
}

#[rstest]
fn passes(
    #[values(
        "proxy-rotation",
        "proxy-bad-value",
        "proxy-takeover",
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
    scenario(name).seeds(2).check();
}

/// Seeds that once showed a defect.
#[rstest]
#[case::a_status_that_changed_while_its_write_was_retried("proxy-bad-value", 1057)]
#[case::a_slot_inherited_from_a_stale_cache("proxy-bad-value", 430)]
#[case::a_lost_reply_to_the_correction_of_an_undo("proxy-takeover", 200_371)]
#[case::k8sd_joins_before_cilium_takes_the_ports("mixed-version", 34)]
#[case::a_joiner_whose_cni_is_not_up_yet("byo-cni", 1914)]
#[case::a_course_written_by_a_second_leader("handover-back", 1733)]
#[case::a_reboot_between_the_label_and_the_stop("mixed-version", 1474)]
#[case::a_reader_that_lags_behind_the_publisher("mixed-version", 10133)]
#[case::a_node_in_transit_is_rescued("kubeadm-upgrade", 10474)]
#[case::kube_proxy_stays_between_an_agent_and_its_successor("kubeadm-upgrade", 200_225)]
#[case::a_deposed_leader_begins_after_its_slot_is_freed("kubeadm-upgrade", 201_141)]
#[case::a_holder_that_the_new_leader_has_not_heard_of("handover-reversed-midway", 200_728)]
#[case::a_holder_that_the_new_leader_sees_at_rest("handover-back", 200_529)]
#[case::a_deposed_leader_deletes_a_profile_in_use("handover-reversed-midway", 200_861)]
#[case::an_agent_comes_up_before_it_is_rescued("kubeadm-upgrade", 200_603)]
#[case::a_slot_that_cannot_be_freed_for_a_while("handover-reversed-midway", 300_008)]
#[case::a_new_boot_is_reported_before_its_pods("mixed-version", 300_418)]
#[case::a_create_lands_after_its_object_was_deleted("mode-change", 311_797)]
#[case::an_older_agent_looks_like_the_successor("handover-reversed-midway", 312_687)]
#[case::kube_proxy_comes_back_during_the_clean_up("kubeadm-upgrade", 312_773)]
fn passes_again(#[case] name: &str, #[case] seed: u64) {
    let report = Search::new().first_seed(seed).seeds(1).run(&scenario(name));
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
