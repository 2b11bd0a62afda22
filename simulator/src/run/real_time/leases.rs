//! Ending a dead leader's term at once, since waiting it out would take most of a run.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{Actor, Change, Model, World, json::Json, run::Run};

const LEASES: &str = "leases.coordination.k8s.io";

/// Notes who has last written each Lease. An identity may be anything, and so does not tell.
pub(in crate::run) struct Holders;

#[derive(Default)]
struct LastWriters(BTreeMap<String, Actor>);

impl Model for Holders {
    fn observe(&self, world: &mut World, change: &Change) {
        if change.is(LEASES) {
            world.state_mut::<LastWriters>().0.insert(change.object().key(), change.actor.clone());
        }
    }
}

impl Run<'_> {
    pub(in crate::run) fn release_leases(&mut self, index: usize) {
        let dead = Actor::Process(self.name_of(index));
        let writers = &mut self.world.state_mut::<LastWriters>().0;
        let held: Vec<_> = writers.extract_if(.., |_, writer| *writer == dead).collect();
        for (key, _) in held {
            let lease = self.world.server.store.by_key(LEASES, &key).cloned();
            let Some(lease) = lease.filter(|it| !it["spec"]["holderIdentity"].text().is_empty())
            else {
                continue;
            };
            // Go's clients see that nobody holds it, and others that it was renewed long ago.
            let spec = json!({"holderIdentity": "", "renewTime": "2000-01-01T00:00:00.000000Z"});
            self.world.write_as("kubectl").merge(&lease, json!({"spec": spec})).ok();
        }
    }
}
