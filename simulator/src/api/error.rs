//! The `Status` replies with which the server refuses a request.

use serde_json::{Value, json};

use crate::json::Json;

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

/// A request that the API server refused.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    code: u16,
    reason: &'static str,
    message: String,
    details: Value,
}

impl ApiError {
    /// The HTTP status code.
    pub fn code(&self) -> u16 {
        self.code
    }

    pub(crate) fn new(code: u16, reason: &'static str, message: impl Into<String>) -> Self {
        Self { code, reason, message: message.into(), details: Value::Null }
    }

    pub(crate) fn detail(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.details.set(name, value);
        self
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(crate) fn no_such_path() -> Self {
        Self::new(404, "NotFound", "the server could not find the requested resource")
    }

    pub(crate) fn method_not_allowed() -> Self {
        let message = "the server does not allow this method on the requested resource";
        Self::new(405, "MethodNotAllowed", message)
    }

    pub(crate) fn expired(message: impl Into<String>) -> Self {
        Self::new(410, "Expired", message)
    }

    pub(crate) fn too_large(message: impl Into<String>) -> Self {
        Self::new(413, "RequestEntityTooLarge", message)
    }

    pub(crate) fn unsupported_media(media: &str) -> Self {
        Self::new(415, "UnsupportedMediaType", format!("this request cannot be sent as {media:?}"))
    }

    /// A failure that the real server does not classify, such as a malformed apply.
    pub(crate) fn unclassified(message: impl Into<String>) -> Self {
        Self::new(500, "", message)
    }

    pub(crate) fn internal(message: &str) -> Self {
        Self::new(500, "InternalError", format!("Internal error occurred: {message}"))
    }

    pub(crate) fn not_modelled(what: &str) -> Self {
        Self::new(501, "NotImplemented", format!("reconvoy-sim does not model {what}"))
    }

    pub(crate) fn to_status(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "code": self.code,
        });
        status.set("reason", Some(self.reason).filter(|reason| !reason.is_empty()));
        status.set("details", self.details.clone());
        status
    }
}

/// What is wrong with the fields of one object.
#[derive(Default)]
pub(crate) struct Problems(Vec<(&'static str, String, String)>);

impl Problems {
    pub(crate) fn required(&mut self, field: impl ToString) {
        self.0.push(("FieldValueRequired", field.to_string(), "Required value".into()));
    }

    pub(crate) fn invalid(&mut self, field: impl ToString, value: &Value, why: &str) {
        let message = match value {
            Value::Object(_) | Value::Array(_) => format!("Invalid value: {why}"),
            scalar => format!("Invalid value: {scalar}: {why}"),
        };
        self.0.push(("FieldValueInvalid", field.to_string(), message));
    }

    pub(crate) fn forbidden(&mut self, field: impl ToString, why: &str) {
        self.0.push(("FieldValueForbidden", field.to_string(), format!("Forbidden: {why}")));
    }

    pub(crate) fn duplicate(&mut self, field: impl ToString, value: &Value) {
        let message = format!("Duplicate value: {value}");
        self.0.push(("FieldValueDuplicate", field.to_string(), message));
    }

    pub(crate) fn one_of(&mut self, field: impl ToString, value: &Value, allowed: &[&str]) {
        if !allowed.contains(&value.text()) {
            let message = format!("Unsupported value: {value}: supported values: {allowed:?}");
            self.0.push(("FieldValueNotSupported", field.to_string(), message));
        }
    }

    pub(crate) fn immutable(&mut self, field: impl ToString, old: &Value, new: &Value) {
        if old != new {
            self.invalid(field, new, "field is immutable");
        }
    }

    pub(crate) fn not_negative(&mut self, field: impl ToString, value: &Value) {
        if value.int() < 0 {
            self.invalid(field, value, "must be greater than or equal to 0");
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn into_result(self, kind: &str, name: &str) -> Result<()> {
        let lines: Vec<_> = self.0.iter().map(|(_, at, what)| format!("{at}: {what}")).collect();
        let summary = match lines.as_slice() {
            [] => return Ok(()),
            [only] => only.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        let causes: Vec<_> = (self.0.iter())
            .map(|(reason, at, what)| json!({"reason": reason, "field": at, "message": what}))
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

impl std::fmt::Display for At<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}
