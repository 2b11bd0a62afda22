//! From what users write to settings that are known to be valid.

/// Refuses a field of the spec, unless the condition holds.
macro_rules! require {
    ($holds:expr, $field:expr, $($text:tt)+) => { if !$holds { invalid!($field, $($text)+) } };
}

macro_rules! invalid {
    ($field:expr, $($text:tt)+) => { return Err($crate::spec::Problem($field, format!($($text)+))) };
}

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
