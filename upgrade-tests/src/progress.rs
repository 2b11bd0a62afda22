//! How far each operator has come.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use reconvoy_sim::{Change, Model, Search, Sim, World};
use serde_json::Value;

const NETWORKS: &str = "clusternetworks.reconvoy.dev";

/// Counts each process's writes.
pub struct Progress;

#[derive(Default)]
struct Writes(BTreeMap<String, usize>);

fn is_work(change: &Change) -> bool {
    change.actor.is_process() && !change.is("leases.coordination.k8s.io") && !change.is("events")
}

impl Model for Progress {
    fn observe(&self, world: &mut World, change: &Change) {
        if is_work(change) {
            *world.state_mut::<Writes>().0.entry(change.actor.name().into()).or_default() += 1;
        }
    }
}

fn count(world: &World, process: &str) -> usize {
    world.state::<Writes>().and_then(|it| it.0.get(process).copied()).unwrap_or(0)
}

pub fn has_written(process: &'static str, writes: usize) -> impl Fn(&World) -> bool {
    move |world| count(world, process) >= writes
}

/// How often a process writes in a run without faults.
pub fn writes_of(process: &'static str, sim: &Sim) -> usize {
    let most = Arc::new(AtomicUsize::new(0));
    let seen = most.clone();
    let counted = sim.clone().invariant("counted", move |world| {
        seen.fetch_max(count(world, process), Ordering::Relaxed);
        true
    });
    let report = Search::new().seeds(0).run(&counted);
    assert!(report.passed(), "{process} alone:\n{report}");
    most.load(Ordering::Relaxed)
}

/// While the handover's record has a later version, the earlier release may only write the status.
pub fn spares_what_it_cannot_read(earlier: &str, world: &World, change: &Change) -> bool {
    let record = world
        .get(NETWORKS, "", "cluster")
        .and_then(|it| it.annotation("reconvoy.dev/state.handover"));
    let is_later = record.is_some_and(|it| it.parse::<Value>().unwrap()["version"] != 1);
    let annotations = |it: &Option<Arc<reconvoy_sim::Object>>| {
        it.as_ref().map(|it| it["metadata"]["annotations"].clone())
    };
    let is_status =
        change.is(NETWORKS) && annotations(&change.before) == annotations(&change.after);
    !(is_later && is_work(change) && change.actor.name() == earlier) || is_status
}
