//! What tells one injector from another.

use kube::core::Selector;
use reconvoy::Key;

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    /// Also the key of the annotation that records our entries, and of our label.
    pub(crate) manager: String,
    pub(crate) annotations: Vec<String>,
    pub(crate) selector: Selector,
    pub(crate) predecessors: Vec<String>,
    /// If it has webhooks: the ConfigMap in which the leader tells every replica the terms.
    pub(crate) notice: Option<Key>,
}

impl Identity {
    /// The annotation on a workload that was healthy when we changed it. Only such a one can halt
    /// the rollout.
    pub(crate) fn was_healthy(&self) -> String {
        format!("{}.was-healthy", self.manager)
    }

    /// The annotation on a pod template that says what the webhook gives its pods.
    pub(crate) fn pin(&self) -> String {
        format!("{}.pods", self.manager)
    }

    /// The annotation by which pods are replaced when nothing else in their template changes.
    pub(crate) fn restarted_at(&self) -> String {
        format!("{}.restarted-at", self.manager)
    }
}
