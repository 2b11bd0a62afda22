//! What our entries in a workload should be: plain data and pure functions. When the workload gets
//! them is decided in `crate::model`.

pub(crate) mod edit;
pub(crate) mod local;
pub(crate) mod member;
pub(crate) mod note;
pub(crate) mod offer;
pub(crate) mod plan;
pub(crate) mod record;
pub(crate) mod workload;
