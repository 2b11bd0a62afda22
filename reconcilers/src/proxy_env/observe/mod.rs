//! From a workload's JSON, and what surrounds it, to the model's data.

mod managed;
mod ownership;
mod project;
mod resolve;
mod shape;
mod surroundings;

pub use self::resolve::OpenShift;
pub(crate) use self::{
    project::{Uses, project},
    resolve::Resolve,
    shape::Shape,
    surroundings::Surroundings,
};
