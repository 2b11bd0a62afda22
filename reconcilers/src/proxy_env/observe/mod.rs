//! From a workload's JSON, and what surrounds it, to the model's data.

pub(crate) mod locality;
mod managed;
mod ownership;
pub(crate) mod pods;
mod project;
mod resolve;
mod shape;
pub(crate) mod surroundings;

pub use self::resolve::OpenShift;
pub(crate) use self::{
    project::{Uses, project},
    resolve::Resolve,
    shape::Shape,
    surroundings::Surroundings,
};
