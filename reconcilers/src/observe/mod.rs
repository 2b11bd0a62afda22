//! From the objects in the cache to the model's facts. Nothing here writes to the cluster.

pub(crate) mod cilium;
pub(crate) mod cluster;
pub(crate) mod kube_proxy;
pub(crate) mod losses;
mod node;
pub(crate) mod node_facts;
pub(crate) mod occupants;
mod pod;
mod shape;
mod sources;
pub(crate) mod terms;
mod views;
mod workload;

pub(crate) use self::{
    node::NodeView,
    pod::PodView,
    sources::{Kinds, Pods, Sources},
    views::{KubeadmConfig, NodeConfig},
    workload::{DaemonSetView, add_on_manager},
};
