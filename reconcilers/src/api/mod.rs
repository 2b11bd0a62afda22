//! What is stored in a cluster: the resource, our labels and annotations, and others' formats.

pub(crate) mod affinity;
mod live_config;
pub(crate) mod names;
pub(crate) mod proxy_config;
mod records;
mod report;
pub mod resource;
mod rules;
#[cfg(test)]
mod stored_samples;

pub(crate) use self::{
    live_config::LiveConfig,
    proxy_config::ProxyConfig,
    records::{Custody, StoredCourse},
    report::{HostProxy, NodeReport},
};
