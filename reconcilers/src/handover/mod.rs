//! Moving a live cluster between kube-proxy and its replacement, node by node.
//!
//! Each pass observes, asks the model, and stores its answer: in one record for the cluster, and
//! in one on each Node. The sub-reconcilers after these carry out what is stored.

mod cluster;
mod gate;
mod nodes;
mod preflight;
mod status;
mod transit;

use std::sync::Arc;

use reconvoy::{GraphBuilder, Machine, Output, Transition};

pub use self::gate::HealthGate;
use self::{cluster::Cluster, nodes::Nodes};
use crate::{
    ClusterNetwork,
    api::StoredCourse,
    config::SecretValues,
    model::NodeState,
    observe::Kinds,
    spec::{NetworkSettings, Plan},
};

pub(crate) fn add_to(
    graph: &mut GraphBuilder<ClusterNetwork>,
    kinds: &Kinds,
    settings: Output<NetworkSettings>,
    gate: Option<Arc<dyn HealthGate>>,
    image: Option<String>,
) -> Output<Plan> {
    let settings =
        graph.add("secret-values", SecretValues::declare(settings), SecretValues::reconcile);
    let cluster = Cluster::declare(kinds, settings.output(), image);
    let plan = graph.add("cluster", cluster, Cluster::reconcile).output();
    // The plan counts all nodes and pods, and what must not be stale in it is in the course.
    let nodes = Nodes::declare(kinds, &plan.clone().shallow(), gate);
    let entry = graph.for_each("nodes", [kinds.nodes.clone()], nodes, Nodes::reconcile);
    entry.tally("nodes").remarks("nodeRemarks");
    plan
}

/// Every transition of the handover's machines.
pub fn transitions() -> impl Iterator<Item = Transition> {
    Machine::<StoredCourse>::transitions().chain(Machine::<NodeState>::transitions())
}

/// The machines of the cluster and of a node, as Mermaid state diagrams.
pub fn diagrams() -> Vec<String> {
    vec![Machine::<StoredCourse>::mermaid(), Machine::<NodeState>::mermaid()]
}
