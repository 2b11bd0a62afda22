//! How a pass ends.

use std::borrow::Cow;

/// How a sub-reconciler's pass ended. Its reason and message become a condition's.
///
/// Whatever the outcome, the pass runs again when something that it read changes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Outcome {
    phase: Phase,
    reason: Cow<'static, str>,
    message: String,
}

/// The kind of an [`Outcome`], from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Phase {
    /// Nothing is left to do.
    Ready,
    /// Something is under way.
    Waiting,
    /// Nothing will happen until someone changes its input.
    Blocked,
    /// It returned an error, and will be retried.
    Failed,
}

impl Outcome {
    /// Nothing is left to do.
    pub fn ready() -> Self {
        Self::ready_with("Ready", "")
    }

    /// Nothing is left to do, and there is something to say about it.
    pub fn ready_with(reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { phase: Phase::Ready, reason: reason.into(), message: message.into() }
    }

    /// Something is under way. The reason is one word in `PascalCase`.
    pub fn waiting(reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { phase: Phase::Waiting, ..Self::ready_with(reason, message) }
    }

    /// Someone has to change the input; the message should say how.
    pub fn blocked(reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { phase: Phase::Blocked, ..Self::ready_with(reason, message) }
    }

    /// Its kind.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// Whether nothing is left to do.
    pub fn is_ready(&self) -> bool {
        self.phase == Phase::Ready
    }

    /// Why, in one word.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Why, for a person.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn failed(reason: String, message: String) -> Self {
        Self { phase: Phase::Failed, ..Self::ready_with(reason, message) }
    }

    pub(crate) fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }
}
