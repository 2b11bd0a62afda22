//! The smallest thing that is scheduled: one pass of one sub-reconciler, item or chore.

use std::sync::Arc;

use tokio::time::Instant;

use crate::{
    Error, ErrorKind, Key, Outcome,
    cache::Tracker,
    context::{Memo, Memory},
};

/// An item: the index of its source within the fan-out, and its key.
pub(super) type ItemId = (usize, Key);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    /// A sub-reconciler's pass, or a fan-out's look at which items there are.
    Node(usize),
    Item(usize, ItemId),
    Finalizer,
    Status,
    /// Settles and removes the record of intents.
    Tidy,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct UnitId {
    pub(super) primary: Key,
    pub(super) task: Task,
}

/// Why a unit should run, from least to most pressing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Backlog,
    Change,
}

#[derive(Default)]
pub(super) struct Unit {
    pub(super) due: Option<Cause>,
    pub(super) queued: Option<Cause>,
    pub(super) running: bool,
    /// Numbers its passes, so that a wake-up from an earlier one can be ignored.
    pub(super) serial: u64,
    pub(super) failures: Failures,
    pub(super) outcome: Option<Outcome>,
    pub(super) memory: Memory,
    pub(super) memo: Arc<Memo>,
    /// An item that appeared after the survey, until a pass of it ends well.
    pub(super) is_new: bool,
    pub(super) reads: Option<Arc<Tracker>>,
    pub(super) timer: Option<Instant>,
    /// Its last pass met a conflict and will be repeated shortly.
    pub(super) retrying: bool,
    /// Something that its running pass read has changed.
    pub(super) is_stale: bool,
    /// It keeps failing in work that may change what it reads, so such a change does not wake it.
    pub(super) is_backing_off: bool,
}

/// How its last passes have failed. A decision that is made again neither hides a failure nor adds to it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Failures {
    errors: u32,
    outdated: u32,
}

impl Failures {
    pub(super) fn and(self, error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Outdated => Self { outdated: self.outdated.saturating_add(1), ..self },
            _ => Self { errors: self.errors.saturating_add(1), outdated: 0 },
        }
    }

    pub(super) fn is_none(self) -> bool {
        self == Self::default()
    }

    /// How many in a row are like the last.
    pub(super) fn streak(self) -> u32 {
        if self.outdated > 0 { self.outdated } else { self.errors }
    }

    /// Until then they are routine, and neither logged nor an Event.
    pub(super) fn have_lasted(self) -> bool {
        self.streak() >= if self.outdated > 0 { 10 } else { 3 }
    }
}

impl Unit {
    pub(super) fn make_due(&mut self, cause: Cause) {
        self.due = self.due.max(Some(cause));
    }

    pub(super) fn is_busy(&self) -> bool {
        self.due.is_some() || self.running || self.retrying
    }

    /// The urgency with which to queue it, if it should be queued now.
    pub(super) fn enqueue(&mut self) -> Option<Cause> {
        let cause = self.due.filter(|_| !self.running && self.queued < self.due)?;
        self.queued = Some(cause);
        Some(cause)
    }
}
