//! Moving a live cluster between kube-proxy and its replacement, node by node.
//!
//! This module decides, and stores its decisions: one machine for the cluster and one on each Node.
//! `cilium`, `kube_proxy` and `node_config` carry them out.

mod cluster;
pub(crate) mod drain;
mod evidence;
mod facts;
mod gate;
mod intruder;
pub(crate) mod losses;
mod node_outcome;
mod node_state;
mod node_step;
mod node_writes;
mod nodes;
mod plan;
mod preflight;
mod probe;
mod risk;
mod setbacks;
mod settings;
mod sight;
mod stage;
#[cfg(test)]
mod stored_samples;
mod transit;

use std::sync::Arc;

use k8s_openapi::api::rbac::v1::PolicyRule;
use reconvoy::{Graph, GraphBuilder, Machine, Transition};

pub use self::gate::HealthGate;
pub(crate) use self::{
    node_state::{Failure, NodeState},
    plan::Plan,
    risk::Risk,
    settings::{Endpoint, NetworkSettings},
    stage::Stage,
};
use crate::{
    ClusterNetwork, cilium,
    observe::Sources,
    rbac::{READ, named, rule},
};

/// Selects a node's `CiliumNodeConfig`. It is apart from the label that keeps kube-proxy off, so
/// that the two need not change together.
pub(crate) const PROFILE_LABEL: &str = "reconvoy.dev/cilium-profile";
/// A kubelet admits a clean-up pod only while its node has this label.
pub(crate) const CLEANING_LABEL: &str = "reconvoy.dev/cleaning";
/// Marks a cordon as ours to lift.
pub(crate) const CORDON_ANNOTATION: &str = "reconvoy.dev/cordoned";
/// Marks the label that keeps load balancers away as ours to remove.
pub(crate) const UNBALANCED_ANNOTATION: &str = "reconvoy.dev/unbalanced";
/// Comes and goes only so that a late write to the node conflicts.
pub(crate) const FENCE_ANNOTATION: &str = "reconvoy.dev/fence";
/// An administrator's word to try a node's present step again.
pub(crate) const RETRY_ANNOTATION: &str = "reconvoy.dev/retry";
/// An administrator's word to leave a node as it is, and go on with the others.
pub(crate) const SKIP_ANNOTATION: &str = "reconvoy.dev/skip";

pub(crate) fn graph(
    sources: &Sources,
    gate: Option<Arc<dyn HealthGate>>,
    image: Option<String>,
) -> GraphBuilder<ClusterNetwork> {
    Graph::builder()
        .warm(&sources.pods)
        .warm(&sources.daemon_sets)
        .warm(&sources.operators)
        .add(cilium::SecretValues)
        .add(cluster::Cluster { sources: sources.clone(), image })
        .needs::<NetworkSettings>("secret-values")
        .for_each(nodes::Nodes { sources: sources.clone(), probes: probe::source(), gate })
        .needs::<Plan>("cluster")
        .durable_slots()
        .tally("nodes")
        .remarks("nodeRemarks")
}

/// The cluster-wide rights that the handover needs.
pub fn rules() -> Vec<PolicyRule> {
    vec![
        rule("", "nodes", "get list watch patch"),
        rule("", "pods", READ),
        rule("", "pods/eviction", "create"),
        rule("", "persistentvolumes services", "list"),
        named(rule("", "configmaps", READ), "cilium-config kube-proxy kubeadm-config"),
        rule("apps", "daemonsets deployments", READ),
        rule("cilium.io", "ciliumnodeconfigs", READ),
    ]
}

/// The rights in `kube-system` that its probes need.
pub fn probe_rules() -> Vec<PolicyRule> {
    vec![rule("", "services", "get list watch create delete"), rule("", "pods", "create")]
}

/// Every transition of the handover's machines.
pub fn transitions() -> impl Iterator<Item = Transition> {
    Machine::<Stage>::transitions().chain(Machine::<NodeState>::transitions())
}

/// The machines of the cluster and of a node, as Mermaid state diagrams.
pub fn diagrams() -> Vec<String> {
    vec![Machine::<Stage>::mermaid(), Machine::<NodeState>::mermaid()]
}
