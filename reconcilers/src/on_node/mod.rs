//! What runs on a node itself: the probe of its Service routing, and the removal of kube-proxy's rules.

mod ipvs;
mod probe;
mod rules;
mod tools;

pub use self::{probe::Probe, rules::remove_rules};
pub(crate) use self::{rules::remove_rules_with, tools::Tools};
pub use crate::model::Router;
