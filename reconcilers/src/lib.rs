//! Reconcilers for a cluster's network, driven by one [`ClusterNetwork`]: proxy injection, Cilium's
//! Helm values, and the handover of Service routing from kube-proxy to Cilium.
//!
//! [`graph`] composes them all. [`proxy_env`] also works alone, under any primary.

pub mod cilium;
pub mod config;
pub mod handover;
mod kube_proxy;
mod observe;
pub mod proxy_env;
pub mod resource;

use std::sync::Arc;

use reconvoy::{Graph, GraphBuilder};

pub use self::resource::{ClusterNetwork, ClusterNetworkSpec};
use self::{
    config::NetworkSettings,
    handover::Plan,
    proxy_env::{ProxyEnv, ProxySettings},
};

/// The five sub-reconcilers, ready to be built or added to.
///
/// ```text
/// config ─┬─ proxy-env
///         └─ handover ─┬─ cilium
///                      └─ kube-proxy
/// ```
///
/// Deleting the `ClusterNetwork` removes the injected proxy entries and changes nothing else.
pub fn graph(helm: impl cilium::Helm) -> GraphBuilder<ClusterNetwork> {
    let sources = observe::Sources::new();
    Graph::builder()
        .add(config::Config)
        .for_each(ProxyEnv::new())
        .needs::<ProxySettings>("config")
        .tally("workloads")
        .nest("handover", handover::graph(&sources))
        .needs::<NetworkSettings>("config")
        .nest("cilium", cilium::graph(Arc::new(helm), &sources))
        .needs::<Plan>("handover")
        .nest("kube-proxy", kube_proxy::graph(&sources))
        .needs::<Plan>("handover")
        .finalizer("teardown")
}

/// Sixteen hex digits that stand for a text in stored objects, and so must never change.
fn digest(text: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}
