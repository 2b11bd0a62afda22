//! Moving a live cluster between kube-proxy and its replacement, node by node.
//!
//! This module decides, and stores its decisions: one machine for the cluster and one on each Node.
//! `cilium`, `kube_proxy` and `node_config` carry them out.

mod cluster;
pub(crate) mod drain;
mod evidence;
mod facts;
mod gate;
pub(crate) mod intruder;
pub(crate) mod losses;
mod node_outcome;
mod node_state;
mod node_step;
mod node_writes;
mod nodes;
mod plan;
mod preflight;
mod probe;
mod probe_objects;
mod risk;
mod setbacks;
mod settings;
mod sight;
mod stage;
#[cfg(test)]
mod stored_samples;
mod transit;

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use reconvoy::{GraphBuilder, Machine, Output, Source, Transition};

pub use self::gate::HealthGate;
use self::{cluster::Cluster, nodes::Nodes};
pub(crate) use self::{
    node_state::{Failure, NodeState},
    plan::Plan,
    risk::Risk,
    settings::{Endpoint, NetworkSettings},
    stage::Stage,
};
use crate::{ClusterNetwork, cilium, observe::Kinds, stored::References};

/// Selects a node's `CiliumNodeConfig`. It is apart from the label that keeps kube-proxy off, so
/// that the two need not change together.
pub(crate) const PROFILE_LABEL: &str = "reconvoy.dev/cilium-profile";
/// A kubelet admits a clean-up pod only while its node has this label.
pub(crate) const CLEANING_LABEL: &str = "reconvoy.dev/cleaning";
/// Marks a cordon as ours to lift.
pub(crate) const CORDON_ANNOTATION: &str = "reconvoy.dev/cordoned";
/// Marks the label that keeps load balancers away as ours to remove.
pub(crate) const UNBALANCED_ANNOTATION: &str = "reconvoy.dev/unbalanced";
/// An administrator's word to try a node's present step again.
pub(crate) const RETRY_ANNOTATION: &str = "reconvoy.dev/retry";
/// An administrator's word to leave a node as it is, and go on with the others.
pub(crate) const SKIP_ANNOTATION: &str = "reconvoy.dev/skip";

pub(crate) fn add_to(
    graph: &mut GraphBuilder<ClusterNetwork>,
    kinds: &Kinds,
    settings: Output<NetworkSettings>,
    gate: Option<Arc<dyn HealthGate>>,
    image: Option<String>,
) -> Output<Plan> {
    let secrets = References::declare(Source::<Secret>::all());
    let settings =
        graph.add("secret-values", (settings, secrets), cilium::add_secret_values).output();
    let cluster =
        graph.add("cluster", Cluster::declare(kinds, settings, image), Cluster::reconcile);
    // It counts all nodes and pods, and what a node's step rests on is its stage and course.
    let plan = cluster.output().shallow();
    graph
        .for_each(
            "nodes",
            [kinds.nodes.clone()],
            Nodes::declare(kinds, &plan, gate),
            Nodes::reconcile,
        )
        .tally("nodes")
        .remarks("nodeRemarks");
    plan
}

/// Every transition of the handover's machines.
pub fn transitions() -> impl Iterator<Item = Transition> {
    Machine::<Stage>::transitions().chain(Machine::<NodeState>::transitions())
}

/// The machines of the cluster and of a node, as Mermaid state diagrams.
pub fn diagrams() -> Vec<String> {
    vec![Machine::<Stage>::mermaid(), Machine::<NodeState>::mermaid()]
}
