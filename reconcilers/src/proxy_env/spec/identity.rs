//! What tells one injector from another.

use kube::core::Selector;

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    /// Also the key of the annotation that records our entries, and of the label on our copies.
    pub(crate) manager: String,
    pub(crate) annotations: Vec<String>,
    pub(crate) selector: Selector,
    pub(crate) predecessors: Vec<String>,
}

impl Identity {
    /// The annotation on a workload that was healthy when we changed it. Only such a one can halt
    /// the rollout.
    pub(crate) fn was_healthy(&self) -> String {
        format!("{}.was-healthy", self.manager)
    }
}
