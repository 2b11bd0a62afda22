//! Models of what runs in every cluster: kube-controller-manager, the scheduler and kubelets.
//!
//! They read the store directly and so never conflict. A write that is refused, by a webhook or a
//! terminating namespace, is tried again later as the real ones would.

mod claims;
mod daemon_set;
mod deployment;
mod disruption;
mod garbage;
mod job;
mod kubelet;
mod namespace;
mod node;
mod placement;
mod pods;
mod replica_set;
mod scheduler;
mod stateful_set;

use std::{sync::Arc, time::Duration};

use crate::{Change, Model, Object, StateCopier, World, Writer, api::error::Result, json::Json};

const RETRY: Duration = Duration::from_secs(10);

pub(crate) fn manager() -> Vec<Arc<dyn Model>> {
    vec![
        Arc::new(daemon_set::DaemonSets),
        Arc::new(deployment::CONTROLLER),
        Arc::new(replica_set::CONTROLLER),
        Arc::new(stateful_set::CONTROLLER),
        Arc::new(job::CONTROLLER),
        Arc::new(claims::Claims),
        Arc::new(disruption::Budgets),
        Arc::new(garbage::Collector),
        Arc::new(namespace::Namespaces),
    ]
}

pub(crate) fn nodes() -> Vec<Arc<dyn Model>> {
    vec![Arc::new(node::Lifecycle), Arc::new(scheduler::Scheduler), Arc::new(kubelet::Kubelets)]
}

fn writer(world: &mut World) -> Writer<'_> {
    world.write_as("kube-controller-manager")
}

/// A controller that syncs an object whenever it, or something that it controls, changes.
#[derive(Clone, Copy)]
struct Controller {
    resource: &'static str,
    kind: &'static str,
    sync: fn(&mut World, &Arc<Object>) -> Result<()>,
}

impl Controller {
    fn enqueue(self, world: &mut World, key: String) {
        world.enqueue(self.kind, key, move |world, key| {
            let Some(object) = world.server.store.by_key(self.resource, key).cloned() else {
                return;
            };
            if (self.sync)(world, &object).is_err() {
                self.enqueue_after(world, &object, RETRY);
            }
        });
    }

    fn enqueue_after(self, world: &mut World, object: &Object, delay: Duration) {
        let key = object.key();
        world.schedule(delay, move |world| self.enqueue(world, key.clone()));
    }
}

impl Model for Controller {
    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<job::Tallies>(), StateCopier::of::<stateful_set::Revisions>()]
    }

    fn observe(&self, world: &mut World, change: &Change) {
        if change.is(self.resource) {
            self.enqueue(world, change.object().key());
        }
        for child in change.before.iter().chain(&change.after) {
            if let Some(owner) = child.controller().filter(|owner| owner["kind"] == self.kind) {
                self.enqueue(
                    world,
                    crate::api::object::key(child.namespace(), owner["name"].text()),
                );
            }
        }
    }
}
