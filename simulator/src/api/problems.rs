//! What is wrong with the fields of one object, and where.

use std::fmt;

use serde_json::{Value, json};

use super::error::{ApiError, Result};

struct Cause {
    reason: &'static str,
    field: String,
    message: String,
}

#[derive(Default)]
pub(crate) struct Problems {
    causes: Vec<Cause>,
    /// What the client is told although the object is accepted.
    pub(crate) warnings: Vec<String>,
    /// Something that the object asks for and the simulator cannot do.
    pub(crate) unmodelled: Option<String>,
}

impl Problems {
    pub(crate) fn add(&mut self, reason: &'static str, field: impl ToString, message: String) {
        let field = field.to_string();
        // Nothing more need be said of a field that is missing.
        let is_said = |it: &Cause| it.reason == "FieldValueRequired" || it.message == message;
        if !self.causes.last().is_some_and(|it| it.field == field && is_said(it)) {
            self.causes.push(Cause { reason, field, message });
        }
    }

    pub(crate) fn required(&mut self, field: impl ToString) {
        self.add("FieldValueRequired", field, "Required value".into());
    }

    pub(crate) fn invalid(&mut self, field: impl ToString, value: &Value, why: &str) {
        let message = match value {
            Value::Object(_) | Value::Array(_) => format!("Invalid value: {why}"),
            scalar => format!("Invalid value: {scalar}: {why}"),
        };
        self.add("FieldValueInvalid", field, message);
    }

    pub(crate) fn forbidden(&mut self, field: impl ToString, why: &str) {
        self.add("FieldValueForbidden", field, format!("Forbidden: {why}"));
    }

    pub(crate) fn duplicate(&mut self, field: impl ToString, value: &Value) {
        self.add("FieldValueDuplicate", field, format!("Duplicate value: {value}"));
    }

    pub(crate) fn one_of<T>(&mut self, field: impl ToString, value: &Value, allowed: &[T])
    where
        T: PartialEq<Value> + serde::Serialize,
    {
        if !allowed.iter().any(|it| it == value) {
            let message =
                format!("Unsupported value: {value}: supported values: {}", json!(allowed));
            self.add("FieldValueNotSupported", field, message);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.causes.is_empty()
    }

    /// Replaces a part of each field's path.
    pub(crate) fn rename(&mut self, from: &str, to: &str) {
        self.causes.iter_mut().for_each(|it| it.field = it.field.replace(from, to));
    }

    pub(crate) fn into_result(self, kind: &str, name: &str) -> Result<()> {
        let lines: Vec<_> =
            self.causes.iter().map(|it| format!("{}: {}", it.field, it.message)).collect();
        let summary = match lines.as_slice() {
            [] => return self.unmodelled.map_or(Ok(()), |what| Err(ApiError::not_modelled(&what))),
            [only] => only.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        let causes: Vec<_> = (self.causes.iter())
            .map(|it| json!({"reason": it.reason, "field": it.field, "message": it.message}))
            .collect();
        Err(ApiError::new(422, "Invalid", format!("{kind} {name:?} is invalid: {summary}"))
            .detail("name", name)
            .detail("kind", kind)
            .detail("causes", causes))
    }
}

/// Where a walk through an object stands. It costs nothing until it is printed.
#[derive(Clone, Copy)]
pub(crate) enum At<'a> {
    Root,
    Field(&'a At<'a>, &'a str),
    Key(&'a At<'a>, &'a str),
    Index(&'a At<'a>, usize),
}

impl<'a> At<'a> {
    pub(crate) fn field(&'a self, name: &'a str) -> Self {
        Self::Field(self, name)
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }
}

impl fmt::Display for At<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Key(parent, key) => write!(f, "{parent}[{key}]"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}
