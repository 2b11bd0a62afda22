//! Cilium's Helm release: reading it, running Helm, and judging what a write to it would change.

pub(crate) mod chart;
mod comparison;
pub(crate) mod flux;
mod helm;
mod helm_program;
mod installation;
mod objections;
mod owner;
mod review;

pub(crate) use self::{
    comparison::{Difference, inherit},
    installation::Installation,
    owner::Owner,
    review::{Past, Review, Verdict},
};
pub use self::{
    helm::{Helm, Revision, Upgrade},
    helm_program::HelmProgram,
};
pub use crate::spec::cilium::Release;
