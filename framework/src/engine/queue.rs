//! Which pass runs next.

use std::collections::VecDeque;

/// One pass in so many goes to the backlog, so that a stream of changes cannot starve it.
const BACKLOG_SHARE: u32 = 8;

/// Changes go ahead of the backlog: the first look at everything after a start.
pub(super) struct Queue<T> {
    changes: VecDeque<T>,
    backlog: VecDeque<T>,
    taken: u32,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { changes: VecDeque::new(), backlog: VecDeque::new(), taken: 0 }
    }
}

impl<T> Queue<T> {
    pub(super) fn push(&mut self, entry: T, urgent: bool) {
        if urgent { &mut self.changes } else { &mut self.backlog }.push_back(entry);
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        self.taken = (self.taken + 1) % BACKLOG_SHARE;
        match self.taken {
            0 => self.backlog.pop_front().or_else(|| self.changes.pop_front()),
            _ => self.changes.pop_front().or_else(|| self.backlog.pop_front()),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.changes.len() + self.backlog.len()
    }
}
