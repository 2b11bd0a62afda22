//! Telling a long rollout from one that goes round in circles.

use std::collections::BTreeMap;

use crate::{Change, Moment};

/// Work on an object is progress for this many writes.
const WRITES: u32 = 40;

/// Only the objects that were there at the last step or fault count, so progress has an end.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// By a hash of the UID.
    writes: BTreeMap<u64, u32>,
    pub(crate) last: Moment,
    /// When a process last changed anything, progress or not.
    pub(crate) last_write: Moment,
}

impl Progress {
    pub(crate) fn start_again(&mut self) {
        self.writes.clear();
    }

    pub(super) fn observe(&mut self, change: &Change) {
        let uid = xxhash_rust::xxh3::xxh3_64(change.object().uid().as_bytes());
        if change.actor.is_process() {
            self.last_write = change.at;
        }
        if change.before.is_none() {
            self.writes.insert(uid, WRITES);
        } else if change.actor.is_process() {
            let writes = self.writes.entry(uid).or_default();
            *writes += 1;
            self.last = if *writes <= WRITES { change.at } else { self.last };
        }
    }
}
