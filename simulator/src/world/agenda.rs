//! The jobs that are still to run, in order of time and then of scheduling.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::World;
use crate::Moment;

pub(super) enum Job {
    Once(Box<dyn FnOnce(&mut World) + Send>),
    /// One that each copy of a world can run.
    Shared(Arc<dyn Fn(&mut World) + Send + Sync>),
}

impl Job {
    pub(super) fn run(self, world: &mut World) {
        match self {
            Self::Once(job) => job(world),
            Self::Shared(job) => job(world),
        }
    }
}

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

    pub(super) fn copy(&self) -> Option<Self> {
        let copy = |(key, job): (&_, &Job)| match job {
            Job::Shared(job) => Some((*key, Job::Shared(job.clone()))),
            Job::Once(_) => None,
        };
        let jobs = self.jobs.iter().map(copy).collect::<Option<_>>()?;
        Some(Self { jobs, scheduled: self.scheduled, queued: self.queued.clone() })
    }
}
