//! Plumbing that knows nothing of networks.

mod as_kubectl;
#[macro_use]
pub(crate) mod macros;

pub(crate) mod pages;
pub(crate) mod paths;
#[cfg(any(feature = "operator", feature = "agent"))]
pub(crate) mod program;
pub(crate) mod references;
pub(crate) mod secrecy;
pub(crate) mod yaml;
