//! Telling a long rollout from one that goes round in circles.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Actor, Change, Moment};

/// A process's work on an object is progress for this many writes.
const WRITES: u32 = 40;
/// So are the first few by each part of the environment, which may be upgrading node after node.
const OTHERS_WRITES: u32 = 4;

/// Only the objects that were there at the last step or fault count, so progress has an end.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// By a hash of the UID, and the writer unless that is a process.
    writes: BTreeMap<(u64, &'static str), u32>,
    new_objects: BTreeSet<u64>,
    pub(crate) last: Moment,
    /// When a process last changed anything, progress or not.
    pub(crate) last_write: Moment,
}

impl Progress {
    pub(crate) fn start_again(&mut self) {
        (self.writes, self.new_objects) = Default::default();
    }

    pub(super) fn observe(&mut self, change: &Change) {
        let uid = xxhash_rust::xxh3::xxh3_64(change.object().uid().as_bytes());
        let (writer, most) = match change.actor {
            Actor::Environment(name) => (name, OTHERS_WRITES),
            Actor::Process(_) => {
                self.last_write = change.at;
                ("", WRITES)
            }
        };
        if change.before.is_none() {
            self.new_objects.insert(uid);
        } else if !self.new_objects.contains(&uid) {
            let writes = self.writes.entry((uid, writer)).or_default();
            *writes += 1;
            self.last = if *writes <= most { change.at } else { self.last };
        }
    }
}
