//! The indexes by which nodes and pods are found and counted without a scan.

use reconvoy::Index;

use super::{node::NodeView, pod::PodView};
use crate::{
    api::{HostProxy, names::*},
    model::{NodeState, Placement, Standing},
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NodeFact {
    Pinned,
    Unpinned,
    /// Not at rest, and not skipped.
    InTransit,
    Switching,
    Swept,
    ReadyWorker,
    KernelBeforeNftables,
    /// No node agent reports from it.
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
        let (state, report) = (node.state.as_ref(), node.report.as_ref());
        let is_pinned = state.is_none_or(|it| it.labels().profile.is_some());
        let facts = [
            (Self::Pinned, is_pinned),
            (Self::Unpinned, !is_pinned),
            (Self::InTransit, !node.skipped && !node.standing().is_at_rest()),
            (Self::Switching, !node.skipped && state.is_none_or(NodeState::is_switching)),
            (Self::Swept, !node.skipped && state.is_some_and(NodeState::counts_as_swept)),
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

/// Indexes with at most one term to an object.
macro_rules! indexes {
    ($object:ident: $kind:ty; $($(#[$doc:meta])* $name:ident($value:ty) = $term:expr;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(pub(crate) $value);

        impl Index<$kind> for $name {
            fn terms($object: &$kind) -> Vec<Self> {
                Vec::from_iter($term.map(Self))
            }
        }
    )+};
}

indexes! { node: NodeView;
    Stands(Standing) = Some(node.standing());
    /// Of a worker that is Ready and not skipped.
    WorkerStands(Standing) = node.is_ready_worker().then(|| node.standing());
    KubeletMinor(u32) = major_minor(&node.kubelet).map(|it| it.1);
    /// Of a node from which no node agent reports.
    SilentMinor(u32) = major_minor(&node.kubelet).map(|it| it.1).filter(|_| node.report.is_none());
    Distribution(&'static str) = node.distribution();
    /// What a node agent reports: the placement, the kubelet settings and the keys that it has.
    ActedOn(Option<Placement>) = node.report.as_ref().map(|it| it.placement);
    InEffect(Option<String>) = node.report.as_ref().map(|it| it.kubelet.clone());
    Trusted(Vec<String>) = node.report.as_ref().map(|it| it.keys.clone());
}

indexes! { pod: PodView;
    /// The stamp of a pod of kube-proxy, and whether it has restarted.
    ProxyStamp((String, bool)) = (pod.role == Role::KubeProxy && pod.namespace == SYSTEM)
        .then(|| (pod.stamp.clone(), pod.restarts > 0));
    /// The namespace and the minor version of a Cilium agent.
    AgentMinor((String, u32)) = image_minor(&pod.image).filter(|_| pod.role == Role::Agent)
        .map(|minor| (pod.namespace.clone(), minor));
    /// The namespace and role of a DaemonSet's pod, and the generation of its template.
    Template((String, Role, u64)) = (!matches!(pod.role, Role::CleanUp | Role::Probe))
        .then(|| (pod.namespace.clone(), pod.role, pod.template));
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
