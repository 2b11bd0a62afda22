//! What our entries in a workload should be: plain data and pure functions. When the workload gets
//! them is decided in `crate::model`.

pub(crate) mod edit;
pub(crate) mod offer;
pub(crate) mod record;
pub(crate) mod workload;
