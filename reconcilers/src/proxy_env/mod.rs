//! Injects the cluster's outbound proxy into the containers that ask for it.

mod admission;
mod effects;
mod injector;
mod leaks;
mod manifest;
mod model;
mod observe;
mod rollout;
mod spec;

pub use self::{
    injector::ProxyEnv,
    manifest::ManifestError,
    observe::OpenShift,
    spec::{InvalidProxy, ProxySettings, ProxySettingsBuilder, Route, WriteMode},
};
pub(crate) use self::{
    leaks::Leaks,
    model::local,
    observe::Resolve,
    spec::{OpenShiftProxy, Section},
};
