//! A real control plane on loopback, and helpers that work against it and the simulator alike.
//!
//! Everything here is test code, so it panics when something fails.

mod cluster;
mod control_plane;
mod installer;
mod kubelets;
mod process;
mod product;
mod rest;
pub mod tools;

pub use self::{
    cluster::Cluster,
    control_plane::ControlPlane,
    installer::installer_and_proxy_fail_apart,
    kubelets::Kubelets,
    process::Running,
    product::{NETWORK, condition, is_ready, network},
    rest::{Rest, eventually},
};
