//! Why a pass failed.

use std::sync::Arc;

use crate::Outcome;

/// The result of reading, writing or reconciling.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = Arc<dyn std::error::Error + Send + Sync>;

/// Why a pass failed. It is retried with backoff, and its text goes into a condition.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Source>,
    /// Set when this is no failure at all, but an outcome passed up with `?`.
    outcome: Option<Box<Outcome>>,
    /// The server has turned the request down for what it is, so it cannot land later.
    is_refusal: bool,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The object changed after it was read. The next pass will see that.
    Conflict,
    /// A [commit](crate::Context::commit) has found that its decision no longer holds. The next pass
    /// decides again.
    Outdated,
    /// The object of a write does not exist.
    NotFound,
    /// RBAC or admission forbids the request.
    Forbidden,
    /// The server does not have this kind; its CRD is probably missing.
    NotServed,
    /// The server refuses what was sent as invalid.
    Invalid,
    /// The server could not be reached, or failed.
    Unavailable,
    /// An object does not have the shape of its Rust type.
    Undecodable,
    /// This process does not hold the lease.
    NotLeader,
    /// The pass outran its deadline.
    TimedOut,
    /// The pass panicked.
    Panicked,
    /// Anything else.
    Other,
}

impl Error {
    /// A failure with this text, which must hold no secret.
    pub fn msg(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    /// Wraps another error, whose text must hold no secret.
    pub fn other(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..Self::msg("") }.described_by_source()
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None, outcome: None, is_refusal: false }
    }

    pub(crate) fn outdated(what: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Outdated, format!("{what} changed while the pass decided"))
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.is_refusal
    }

    /// Puts a text in place of the server's, which may quote a secret.
    pub(crate) fn reworded(self, message: &str) -> Self {
        Self { message: message.into(), source: None, ..self }
    }

    /// Says what was being done.
    pub(crate) fn during(self, what: impl std::fmt::Display) -> Self {
        Self { message: format!("could not {what}: {}", self.message), ..self }
    }

    pub(crate) fn into_outcome(self) -> Result<Outcome> {
        match self.outcome {
            Some(outcome) => Ok(*outcome),
            None => Err(self),
        }
    }

    pub(crate) fn as_failure(&self) -> Outcome {
        let reason = match self.kind {
            ErrorKind::Other => "Failed".into(),
            kind => format!("{kind:?}"),
        };
        Outcome::failed(reason, self.to_string())
    }

    pub(crate) fn of_status(status: &kube::core::Status) -> Self {
        let kind = match status.code {
            401 | 403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            409 => ErrorKind::Conflict,
            400 | 422 => ErrorKind::Invalid,
            _ => ErrorKind::Unavailable,
        };
        // A webhook that is down makes a 500, and no other 500 says that nothing was stored.
        let is_refusal = matches!(status.code, 400 | 403 | 422)
            || status.message.contains("failed calling webhook");
        Self { is_refusal, ..Self::new(kind, status.message.clone()) }
    }

    fn described_by_source(mut self) -> Self {
        self.message = self.source.as_ref().map(ToString::to_string).unwrap_or_default();
        self
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::of_status(&status),
            other => Self { kind: ErrorKind::Unavailable, ..Self::other(other) },
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::other(error)
    }
}

/// Lets a helper end the pass as Waiting or Blocked: `return Err(Outcome::waiting(..).into())`.
impl From<Outcome> for Error {
    fn from(outcome: Outcome) -> Self {
        Self { outcome: Some(outcome.clone().into()), ..Self::msg(outcome.message()) }
    }
}
