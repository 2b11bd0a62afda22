//! From an edit to writes.

pub(crate) mod copies;
pub(crate) mod write;
