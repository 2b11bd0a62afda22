//! From what users write to settings that are known to be valid.

pub(crate) mod cilium;
pub(crate) mod fields;
mod kube_proxy;
mod kubelet;
mod network;
mod pace;
mod plan;

pub(crate) use self::{
    cilium::{CiliumSettings, Version},
    fields::{Checked, Endpoint, Problem, Ranges},
    kube_proxy::Mode,
    kubelet::K8SD_KEY_FIELD,
    network::NetworkSettings,
    pace::{Pace, Risk},
    plan::Plan,
};
