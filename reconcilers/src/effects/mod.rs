//! From the model's decisions to writes. Whatever cannot be undone is a commit.

pub(crate) mod cilium;
mod config_map;
pub(crate) mod drain;
pub(crate) mod kube_proxy;
pub(crate) mod labels;
pub(crate) mod node_config;
mod pod_parts;
pub(crate) mod probe;
mod probe_objects;
mod restarts;
