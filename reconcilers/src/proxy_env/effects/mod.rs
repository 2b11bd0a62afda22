//! From an edit to writes.

pub(crate) mod copies;
pub(crate) mod stuck;
pub(crate) mod sweep;
pub(crate) mod write;
