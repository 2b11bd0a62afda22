//! Reconcilers for a cluster's network: proxy injection, Cilium's Helm values, and the handover of
//! Service routing between kube-proxy and Cilium. Each has a Cargo feature;
//! `cilium`, `kube-proxy` and `node-config` carry out one plan, so each brings in the other two.
//!
//! [`Reconcilers`] composes them all under one [`ClusterNetwork`].

// Helpers are shared, and a build with fewer features uses fewer of them.
#![cfg_attr(not(all(feature = "operator", feature = "agent")), allow(dead_code, unused_imports))]

#[cfg(feature = "operator")]
pub mod admin;
#[cfg(feature = "agent")]
pub mod agent;
#[cfg(feature = "handover")]
pub mod cilium;
#[cfg(feature = "operator")]
mod compose;
#[cfg(feature = "operator")]
pub mod config;
mod fields;
#[cfg(feature = "handover")]
pub mod handover;
#[cfg(feature = "handover")]
pub mod kube_proxy;
#[cfg(any(feature = "handover", feature = "agent"))]
pub mod node_config;
mod node_report;
#[cfg(feature = "handover")]
mod observe;
#[cfg(any(feature = "handover", feature = "agent"))]
pub mod on_node;
mod pages;
#[cfg(feature = "proxy-env")]
pub mod proxy_env;
pub mod resource;
#[cfg(feature = "handover")]
mod restarts;
mod secrecy;
mod stored;
#[cfg(feature = "handover")]
mod yaml;

#[cfg(feature = "operator")]
pub use self::compose::{Parts, Reconcilers};
pub use self::resource::{ClusterNetwork, ClusterNetworkSpec};

const SYSTEM: &str = "kube-system";

/// Sixteen hex digits that stand for a text in stored objects, and so must never change.
fn digest(text: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}
