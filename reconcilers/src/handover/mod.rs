//! Moving a live cluster from kube-proxy to Cilium, node by node.
//!
//! This module only decides, and stores its decisions: one machine for the cluster and one on each
//! Node. `cilium` and `kube_proxy` carry them out.

mod cluster;
mod node_state;
mod nodes;
mod stage;

use reconvoy::{Graph, GraphBuilder, Machine, Transition};

pub(crate) use self::{cluster::Plan, node_state::NodeState, stage::Stage};
use crate::{ClusterNetwork, observe::Sources};

/// Selects a node's `CiliumNodeConfig`.
pub(crate) const PROFILE_LABEL: &str = "reconvoy.dev/cilium-profile";
/// Keeps kube-proxy off a node. It is a second label so that the two need not change together.
pub(crate) const KUBE_PROXY_LABEL: &str = "reconvoy.dev/kube-proxy";
/// Marks a cordon as ours to lift.
pub(crate) const CORDON_ANNOTATION: &str = "reconvoy.dev/cordoned";

pub(crate) fn graph(sources: &Sources) -> GraphBuilder<ClusterNetwork> {
    Graph::builder()
        .warm(&sources.pods)
        .warm(&sources.daemon_sets)
        .warm(&sources.operators)
        .add(cluster::Cluster(sources.clone()))
        .for_each(nodes::Nodes(sources.clone()))
        .needs::<Plan>("cluster")
        .durable_slots()
        .tally("nodes")
}

/// Every transition of the handover's machines.
pub fn transitions() -> impl Iterator<Item = Transition> {
    Machine::<Stage>::transitions().chain(Machine::<NodeState>::transitions())
}

/// The machines of the cluster and of a node, as Mermaid state diagrams.
pub fn diagrams() -> [String; 2] {
    [Machine::<Stage>::mermaid(), Machine::<NodeState>::mermaid()]
}
