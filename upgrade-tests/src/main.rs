//! The release before is replaced by this one at any point of its work, and the other way round.
//!
//! `RECONVOY_POINTS` is the number of points that are tried in each story, and `RECONVOY_SEEDS` that
//! of the runs with faults at each.

mod earlier;
mod progress;
mod stored;

use std::time::Duration;

use new::{admin::Manifests, agent::Agent};
use reconvoy_scenarios::{catalog, node_daemon, operator, operator_with_webhook};
use reconvoy_sim::{Oracle, Report, Search, Sim, Step};
use rstest::rstest;

use self::{
    earlier::OldAgent,
    progress::{Progress, has_written, writes_of},
};

const OLD: &str = "earlier";
const NEW: &str = "operator";

const HANDOVER: &str = include_str!("../stories/handover.yaml");
const WAY_BACK: &str = include_str!("../stories/way-back.yaml");
const HOST_SERVICE: &str = include_str!("../stories/host-service.yaml");
const PROXY: &str = include_str!("../stories/proxy.yaml");

fn setting(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |it| it.parse().unwrap())
}

fn cluster(story: &str) -> Sim {
    let sim = catalog().program("earlier-daemon", node_daemon::<OldAgent>).parse(story).unwrap();
    // Which release does which part depends on the faults, and each leaves its own annotations.
    let sim = sim.without_oracle(Oracle::SameEndState);
    // Only this release restarts Envoy for new values.
    let sim = sim.waive(Oracle::NoExtraDeletions, "pods/kube-system/cilium-envoy-");
    // The earlier release takes a Ready agent for one that routes.
    ["evidence", "coverage", "clean-up"]
        .into_iter()
        .fold(sim.model(Progress), |sim, it| sim.tolerate(it, OLD))
}

fn new_agents_on(nodes: &[&str], story: &str, sim: Sim) -> Sim {
    let upgrade = |node| Step::upgrade(node, node_daemon::<Agent>).overlap(Duration::ZERO);
    let nodes = nodes.iter().filter(|_| story == HOST_SERVICE);
    nodes.fold(sim, |sim, node| sim.when(|_| true, upgrade(node)))
}

/// A failure's story, and where its timeline has been written.
fn account(report: Report, point: usize) -> String {
    let test = std::thread::current().name().unwrap().replace("::", "-");
    let (story, page) =
        (report.to_string(), format!("{}/{test}-{point}.html", env!("CARGO_TARGET_TMPDIR")));
    std::fs::write(&page, Report::html(&[report])).unwrap();
    format!("{story}\nThe timeline is in {page}")
}

/// Checks `replace` at points that are spread evenly over `total` writes.
fn at_each_point(total: usize, replace: impl Fn(usize) -> Sim) {
    let points = setting("RECONVOY_POINTS", 2).min(total);
    let search = Search::new().seeds(setting("RECONVOY_SEEDS", 0) as u64);
    let failures: Vec<_> = (1..=points)
        .map(|it| (it * total).div_ceil(points + 1))
        .map(|point| (point, search.clone().first_seed(1000 * point as u64).run(&replace(point))))
        .filter(|(_, report)| !report.passed())
        .map(|(point, report)| {
            format!("After write {point} of {total}: {}", account(report, point))
        })
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[rstest]
fn this_release_finishes_what_the_last_began(
    #[values(HANDOVER, WAY_BACK, HOST_SERVICE, PROXY)] story: &str,
) {
    let alone = cluster(story).process(OLD, earlier::operator);
    at_each_point(writes_of(OLD, &alone), |point| {
        let both = alone.clone().when(has_written(OLD, 1), Step::start(NEW, operator));
        let sim =
            new_agents_on(&["node-2"], story, both).when(has_written(OLD, point), Step::stop(OLD));
        let sim =
            new_agents_on(&["node-3"], story, sim).at_rest(Step::run("a while passes", |_| Ok(())));
        new_agents_on(&["node-1", "node-new"], story, sim)
    });
}

#[test]
fn going_over_to_admission_restarts_no_workload() {
    let mut webhook = Manifests::default().objects();
    webhook.retain(|it| it["kind"] == "Service" || it["kind"] == "MutatingWebhookConfiguration");
    let sim = cluster(PROXY).process(OLD, earlier::operator).at_rest(Step::stop(OLD));
    let sim = webhook.iter().fold(sim, |sim, it| sim.at_rest(Step::apply(it.to_string())));
    let sim = sim.at_rest(Step::start(NEW, operator_with_webhook));
    let sim = sim.invariant_of_changes("no restart", |_, change| {
        change.actor.name() != NEW || !change.alters("/spec/template")
    });
    let report = Search::new().seeds(0).run(&sim);
    assert!(report.passed(), "{}", account(report, 0));
}

#[rstest]
fn the_last_release_carries_on_or_changes_nothing(
    #[values(HANDOVER, WAY_BACK, HOST_SERVICE, PROXY)] story: &str,
) {
    let alone = cluster(story).process(NEW, operator);
    at_each_point(writes_of(NEW, &alone), |point| {
        (alone.clone().when(has_written(NEW, point), Step::stop(NEW)))
            .when(|_| true, Step::start(OLD, earlier::operator))
            .at_rest(Step::stop(OLD))
            .when(|_| true, Step::start("restored", operator))
            // It has work to do where the earlier release has refused.
            .without_oracle(Oracle::HarmlessRestart)
            // It knows no names of Services or nodes, and takes them out of NO_PROXY.
            .tolerate("one-restart", OLD)
            .invariant_of_changes("refusal", |world, change| {
                progress::spares_what_it_cannot_read(OLD, world, change)
            })
    });
}
