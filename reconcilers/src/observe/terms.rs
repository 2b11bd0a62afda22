//! The indexes by which nodes and pods are found and counted without a scan.

use reconvoy::Index;

use super::{NodeView, PodView, Role, major_minor, split_image};
use crate::{
    SYSTEM,
    handover::NodeState,
    node_report::{HostProxy, Placement},
};

/// Where a node is in the handover.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    AtRest,
    /// With the round in which it was cleaned.
    Kpr(u32),
    Late,
    /// In transit, or in a state that only a newer release knows.
    Moving,
}

impl Standing {
    fn of(state: Option<&NodeState>) -> Self {
        match state {
            Some(NodeState::AtRest) => Self::AtRest,
            Some(NodeState::Kpr { round }) => Self::Kpr(*round),
            Some(NodeState::Late) => Self::Late,
            _ => Self::Moving,
        }
    }
}

impl Index<NodeView> for Standing {
    fn terms(node: &NodeView) -> Vec<Self> {
        vec![Self::of(node.state().as_ref())]
    }
}

/// The standing of a worker that is Ready and not skipped.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Worker(pub(crate) Standing);

impl Index<NodeView> for Worker {
    fn terms(node: &NodeView) -> Vec<Self> {
        Vec::from_iter(node.is_ready_worker().then(|| Self(Standing::of(node.state().as_ref()))))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NodeFact {
    Pinned,
    Unpinned,
    /// Not at rest, and not skipped.
    InTransit,
    Switching,
    ReadyWorker,
    KernelBeforeNftables,
    /// No agent reports from it.
    Silent,
    /// The same, and it is not skipped.
    LacksAgent,
    Unacknowledged,
    RunsKubeProxy,
    /// The stamp of kube-proxy's settings that have failed there.
    FailedWith(String),
}

impl Index<NodeView> for NodeFact {
    fn terms(node: &NodeView) -> Vec<Self> {
        let (state, report) = (node.state(), node.report.as_ref());
        let is_pinned = state.as_ref().is_none_or(|it| it.pins().profile.is_some());
        let facts = [
            (Self::Pinned, is_pinned),
            (Self::Unpinned, !is_pinned),
            (Self::InTransit, !node.skipped && state.as_ref().is_none_or(|it| !it.is_at_rest())),
            (Self::Switching, !node.skipped && state.as_ref().is_none_or(NodeState::is_switching)),
            (Self::ReadyWorker, node.is_ready_worker()),
            (Self::KernelBeforeNftables, node.kernel.is_some_and(|it| it < (5, 13))),
            (Self::Silent, report.is_none()),
            (Self::LacksAgent, report.is_none() && !node.skipped),
            (Self::Unacknowledged, report.is_some() && !node.has_acknowledged()),
            (Self::RunsKubeProxy, report.is_some_and(|it| it.kube_proxy == HostProxy::Running)),
        ];
        let failed = node.failure.as_ref().and_then(|it| it.configuration.clone());
        let holding = facts.into_iter().filter_map(|(fact, holds)| holds.then_some(fact));
        holding.chain(failed.map(Self::FailedWith)).collect()
    }
}

/// An index with at most one term to an object.
macro_rules! index {
    ($(#[$doc:meta])* $name:ident($value:ty), |$object:ident: $kind:ty| $term:expr) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(pub(crate) $value);

        impl Index<$kind> for $name {
            fn terms($object: &$kind) -> Vec<Self> {
                Vec::from_iter($term.map(Self))
            }
        }
    };
}

index! { KubeletMinor(u32), |node: NodeView| node.kubelet_minor() }
index! {
    /// Of a node from which no agent reports.
    SilentMinor(u32), |node: NodeView| node.kubelet_minor().filter(|_| node.report.is_none())
}
index! { Distribution(&'static str), |node: NodeView| node.distribution() }
index! {
    /// The placement of kube-proxy that a node's agent has acted on.
    ActedOn(Option<Placement>), |node: NodeView| node.report.as_ref().map(|it| it.placement)
}
index! {
    /// The id of the kubelet settings that a node's agent has in effect.
    InEffect(Option<String>), |node: NodeView| node.report.as_ref().map(|it| it.kubelet.clone())
}
index! {
    /// The ids of the keys that a node's agent trusts.
    Trusted(Vec<String>), |node: NodeView| node.report.as_ref().map(|it| it.keys.clone())
}
index! {
    /// The [configuration](PodView::configuration) of a pod of kube-proxy.
    Configuration(String), |pod: PodView| {
        (pod.role == Role::KubeProxy && pod.namespace == SYSTEM).then(|| pod.configuration())
    }
}
index! {
    /// The namespace and the minor version of a Cilium agent.
    AgentMinor((String, u32)), |pod: PodView| {
        let version = major_minor(split_image(&pod.image).1).filter(|_| pod.role == Role::Agent);
        version.map(|(_, minor)| (pod.namespace.clone(), minor))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OnNode(pub(crate) String);

impl Index<PodView> for OnNode {
    fn terms(pod: &PodView) -> Vec<Self> {
        vec![Self(pod.node.clone())]
    }

    fn field(&self) -> Option<(&'static str, String)> {
        Some(("spec.nodeName", self.0.clone()))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Template {
    pub(super) namespace: String,
    pub(super) role: Role,
    pub(super) generation: u64,
}

impl Index<PodView> for Template {
    fn terms(pod: &PodView) -> Vec<Self> {
        let is_daemon = !matches!(pod.role, Role::CleanUp | Role::Probe);
        let (namespace, role, generation) = (pod.namespace.clone(), pod.role, pod.template);
        Vec::from_iter(is_daemon.then_some(Self { namespace, role, generation }))
    }
}
