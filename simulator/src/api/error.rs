//! The `Status` replies with which the server refuses a request.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::json::Json;

const SUSPENDED: &str = "WaitingForWebhook";

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

/// A request that the API server refused.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    code: u16,
    reason: Cow<'static, str>,
    message: String,
    details: Value,
}

impl ApiError {
    /// The HTTP status code.
    pub fn code(&self) -> u16 {
        self.code
    }

    pub(crate) fn new(
        code: u16,
        reason: impl Into<Cow<'static, str>>,
        message: impl Into<String>,
    ) -> Self {
        Self { code, reason: reason.into(), message: message.into(), details: Value::Null }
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

    /// The request stops here, to be made again once a webhook has answered.
    pub(crate) fn suspended() -> Self {
        let message =
            "a webhook has to be called first, which only a client's request can wait for";
        Self::new(503, SUSPENDED, message)
    }

    pub(crate) fn is_suspension(&self) -> bool {
        self.reason == SUSPENDED
    }

    pub(crate) fn to_status(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "code": self.code,
        });
        status.set("reason", Some(&*self.reason).filter(|reason| !reason.is_empty()));
        status.set("details", self.details.clone());
        status
    }
}
