//! What runs on a node itself: the probe of its Service routing, and the removal of kube-proxy's rules.

mod clean_up;
mod ipvs;
mod probe;
mod rules;
mod stopgap;
mod tools;

pub use self::{
    clean_up::{remove_rules, remove_rules_but_for_a_stopgap},
    probe::Probe,
};
pub(crate) use self::{rules::remove_rules_with, tools::Tools};
pub use crate::model::Router;
