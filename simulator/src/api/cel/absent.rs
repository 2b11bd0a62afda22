//! Without the feature, whatever holds an expression is refused, and so none is ever evaluated.

use serde_json::Value;

use super::{Declared, Examined, Flaw, Yields};
use crate::api::schema::Schema;

const REASON: &str = "CEL without its Cargo feature \"cel\"";

pub(crate) fn examine(_: &str, _: &[Declared], _: Yields) -> Result<Examined, Flaw> {
    Err(Flaw::NotModelled(REASON.into()))
}

pub(crate) fn occurrences(_: &Schema) -> u64 {
    1
}

pub(crate) struct Scope;

impl Scope {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn bind(&mut self, _: &str, _: &Value, _: &Schema) {}

    pub(crate) fn bind_optional(&mut self, _: &str, _: Option<&Value>, _: &Schema) {}

    pub(crate) fn define(&mut self, _: &str, _: &str) {}

    pub(crate) fn evaluate(&mut self, _: &str) -> Result<Value, String> {
        Err(REASON.into())
    }
}
