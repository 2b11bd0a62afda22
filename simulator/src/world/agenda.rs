//! The jobs that are still to run, in order of time and then of scheduling.

use std::collections::{BTreeMap, BTreeSet};

use super::World;
use crate::Moment;

type Job = Box<dyn FnOnce(&mut World) + Send>;

#[derive(Default)]
pub(super) struct Agenda {
    jobs: BTreeMap<(Moment, u64), Job>,
    scheduled: u64,
    /// The keys that wait in each controller's queue.
    pub(super) queued: BTreeSet<(&'static str, String)>,
}

impl Agenda {
    pub(super) fn push(&mut self, at: Moment, job: Job) {
        self.scheduled += 1;
        self.jobs.insert((at, self.scheduled), job);
    }

    pub(super) fn next_due(&self) -> Option<Moment> {
        self.jobs.first_key_value().map(|((at, _), _)| *at)
    }

    pub(super) fn pop(&mut self, limit: Moment) -> Option<(Moment, Job)> {
        let first = self.jobs.first_entry().filter(|entry| entry.key().0 <= limit)?;
        Some((first.key().0, first.remove()))
    }
}
