//! Work that has run once too often, through a create that no server can guard. Kubernetes' own Jobs
//! do that, and say so. It cannot be taken back, whereas a spare that still runs can.

use std::collections::BTreeSet;

use crate::{
    Object, World,
    json::Json,
    world::{Deletions, stable_name},
};

/// The stable names of such work, and of its owners.
pub(super) fn affected(world: &World, deletions: &Deletions) -> BTreeSet<String> {
    let store = &world.server.store;
    let named = |resource| store.list(resource, "").map(move |it| (stable_name(resource, it), it));
    let work = ["pods", "jobs.batch"].into_iter().flat_map(named);
    let (finished, running): (Vec<_>, Vec<_>) =
        work.filter(|(name, _)| deletions.has_spares(name)).partition(|(_, it)| is_finished(it));
    let done: Vec<_> =
        finished.into_iter().filter(|(name, _)| running.iter().all(|it| it.0 != *name)).collect();
    if done.is_empty() {
        return BTreeSet::new();
    }
    let references = done.iter().flat_map(|(_, it)| it["metadata"]["ownerReferences"].items());
    let uids: BTreeSet<_> = references.map(|it| it["uid"].text()).collect();
    let owners =
        store.resources().flat_map(|it| named(it)).filter(|(_, it)| uids.contains(it.uid()));
    owners.chain(done.iter().cloned()).map(|(name, _)| name).collect()
}

fn is_finished(work: &Object) -> bool {
    work["status"]["phase"] == "Succeeded" || work.has_condition("Complete")
}
