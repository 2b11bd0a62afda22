//! Models of what runs in every cluster: kube-controller-manager, the scheduler and kubelets.
//!
//! They read the store directly and so never conflict. A write that is refused, by a webhook or a
//! terminating namespace, is tried again later as the real ones would.

mod accounts;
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
mod quota;
mod replica_set;
mod roles;
mod scheduler;
mod stateful_set;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

#[cfg(feature = "serve")]
pub(crate) use self::accounts::publish_root_ca;
use crate::{
    ApiError, Change, Model, Object, StateCopier, World, Writer, api::error::Result, json::Json,
};

fn retry_after(world: &World, error: &ApiError) -> Duration {
    Duration::from_millis(if error.is_suspension() { 20 } else { 10_000 }) / world.haste
}

/// The same for a write on behalf of an object. Pods that are refused would else be missing from the
/// story without a word.
fn note_refusal(world: &mut World, about: &Object, error: &ApiError) -> Duration {
    let text = format!("a write for {} {} is refused: {error}", about["kind"].text(), about.key());
    if matches!(error.code(), 400 | 403 | 422 | 501)
        && world.state_mut::<Refusals>().0.insert(text.clone())
    {
        world.note("", text);
    }
    retry_after(world, error)
}

/// Makes a write that no later sync would make again, and repeats it while it waits for a webhook.
fn insist(
    world: &mut World,
    write: impl Fn(&mut World) -> Result<()> + Clone + Send + Sync + 'static,
) {
    if let Some(error) = write(world).err().filter(ApiError::is_suspension) {
        world.schedule(retry_after(world, &error), move |world| insist(world, write.clone()));
    }
}

/// Those that the story has told of.
#[derive(Clone, Default)]
struct Refusals(BTreeSet<String>);

/// Each of the controller manager's controllers, under the name of what it looks after.
pub(crate) fn manager() -> [(&'static str, Arc<dyn Model>); 12] {
    [
        ("daemonsets", Arc::new(daemon_set::DaemonSets)),
        ("deployments", Arc::new(deployment::CONTROLLER)),
        ("replicasets", Arc::new(replica_set::CONTROLLER)),
        ("statefulsets", Arc::new(stateful_set::CONTROLLER)),
        ("jobs", Arc::new(job::CONTROLLER)),
        ("persistentvolumeclaims", Arc::new(claims::Claims)),
        ("poddisruptionbudgets", Arc::new(disruption::Budgets)),
        ("garbage", Arc::new(garbage::Collector)),
        ("namespaces", Arc::new(namespace::Namespaces)),
        ("serviceaccounts", Arc::new(accounts::Accounts)),
        ("resourcequotas", Arc::new(quota::Quotas)),
        ("clusterroles", Arc::new(roles::Aggregation)),
    ]
}

/// What the controller manager does about the objects that a new cluster has.
pub(crate) fn start(world: &mut World) {
    accounts::furnish_all(world);
    roles::aggregate(world);
    claims::offer_class(world).ok();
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
            if let Err(error) = (self.sync)(world, &object) {
                let delay = note_refusal(world, &object, &error);
                self.enqueue_after(world, &object, delay);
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
        vec![
            StateCopier::of::<Refusals>(),
            StateCopier::of::<job::Tallies>(),
            StateCopier::of::<stateful_set::Revisions>(),
        ]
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
