//! The trait by which the environment behaves.

use std::time::Duration;

use super::{StateCopier, World};
use crate::{Change, Object};

/// A piece of the environment: a built-in controller, or your model of the managed application.
///
/// One model serves every seed on every thread, so it keeps its state in [`World::state_mut`].
#[expect(unused_variables, reason = "the names document the hooks")]
pub trait Model: Send + Sync + 'static {
    /// Called after every write. To react later, use [`World::after`].
    fn observe(&self, world: &mut World, change: &Change) {}

    /// Called when a kubelet starts a pod's containers, and again after a reboot or a crash. The
    /// first model that answers decides; with no answer the pod runs.
    fn start_pod(&self, world: &mut World, pod: &Object) -> Option<PodStart> {
        None
    }

    /// Called every few seconds for a running pod whose restart policy is not `Always`. The first
    /// model that answers decides; with no answer the pod succeeds.
    fn poll_pod(&self, world: &mut World, pod: &Object) -> Option<PodProgress> {
        None
    }

    /// Called when the containers of a started pod have ended, for whatever reason.
    fn stop_pod(&self, world: &mut World, pod: &Object) {}

    /// Called when a node loses power, after its pods have stopped.
    fn power_off(&self, world: &mut World, node: &str) {}

    /// Called when the cluster has had time to catch up with a restored etcd, and invariants count
    /// again. What a model remembers of the writes before may have been undone.
    fn after_restore(&self, world: &mut World) {}

    /// The names under which it reports violations. A scenario file can tolerate only those.
    fn invariants(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Whether this deletion by a process rightly depends on the road taken, so that
    /// [`NoExtraDeletions`](crate::Oracle::NoExtraDeletions) does not count it.
    fn excuses_deletion(&self, world: &World, change: &Change) -> bool {
        false
    }

    /// Whether a field, by its dotted path, only records the road taken, so that
    /// [`SameEndState`](crate::Oracle::SameEndState) skips it. With `""` it is about the whole object.
    fn is_history(&self, subject: &str, field: &str) -> bool {
        false
    }

    /// The same for history within a field: takes it out of an object before that is compared.
    fn forget_history(&self, object: &mut serde_json::Value) {}

    /// The states that it keeps. A world with any other state has no [episodes](crate::Search::episodes).
    fn states(&self) -> Vec<StateCopier> {
        Vec::new()
    }
}

/// What becomes of a pod that a kubelet starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodStart {
    /// It becomes Ready. Unless its restart policy is `Always`, it then succeeds.
    Runs,
    /// It runs, and becomes Ready only this much later.
    WarmsUp(Duration),
    /// It exits with an error, and is started again after a back-off if its policy allows.
    Crashes,
}

/// How far a pod that runs to an end has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodProgress {
    /// It is still at work.
    Continues,
    /// It exits with success.
    Succeeds,
    /// It exits with an error, and is started again after a back-off if its policy allows.
    Fails,
}
