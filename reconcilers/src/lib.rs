//! Reconcilers for a cluster's network: proxy injection, Cilium's Helm values, and the handover of
//! Service routing between kube-proxy and Cilium.
//!
//! [`Reconcilers`] composes them all under one [`ClusterNetwork`]. The injector and the node agent
//! each have a Cargo feature, and work alone.

// Helpers are shared, and a build with fewer features uses fewer of them.
#![cfg_attr(
    not(all(feature = "operator", feature = "agent")),
    allow(dead_code, unreachable_pub, unused_imports, unused_macros)
)]

#[macro_use]
mod support;
#[macro_use]
mod spec;

#[cfg(feature = "operator")]
pub mod admin;
#[cfg(feature = "agent")]
pub mod agent;
mod api;
#[cfg(feature = "operator")]
pub mod cilium;
#[cfg(feature = "operator")]
mod compose;
#[cfg(feature = "operator")]
pub mod config;
#[cfg(feature = "operator")]
mod effects;
#[cfg(feature = "operator")]
pub mod handover;
mod model;
#[cfg(any(feature = "operator", feature = "agent"))]
pub mod node_config;
#[cfg(feature = "operator")]
mod observe;
#[cfg(any(feature = "operator", feature = "agent"))]
pub mod on_node;
#[cfg(feature = "proxy-env")]
pub mod proxy_env;

pub use self::api::resource::{self, ClusterNetwork, ClusterNetworkSpec};
#[cfg(feature = "operator")]
pub use self::compose::{Parts, Reconcilers};
