//! The record of a run: what happened, in order, and a hash of it all.

use std::{collections::BTreeSet, fmt, sync::Arc};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{World, deletions::Deletions, progress::Progress};
use crate::{
    Change, Moment, Oracle,
    world::{SCENARIO_RUNS, Waivers},
};

/// How many of the latest entries keep their writes. Each write holds two whole objects.
const REMEMBERED: usize = 4096;

/// A broken invariant or oracle.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// The name of the invariant or oracle.
    pub invariant: String,
    /// The node, object or process at fault; empty for the cluster as a whole.
    pub subject: String,
    /// What is wrong.
    pub message: String,
    /// When it went wrong.
    pub at: Moment,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on = if self.subject.is_empty() { "" } else { " on " };
        write!(
            f,
            "{:?} broken{on}{} at {}: {}",
            self.invariant, self.subject, self.at, self.message
        )
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// How many entries came before it.
    pub(crate) number: usize,
    pub(crate) at: Moment,
    /// The process or node that this is about; empty for the cluster.
    pub(crate) lane: String,
    pub(crate) event: Event,
}

#[derive(Clone)]
pub(crate) enum Event {
    Write(Arc<Change>),
    Step(String),
    Fault(String),
    Note(String),
    /// A process starting or ending.
    Life(String),
    /// A write of an external program that the server has turned down.
    Refusal(String),
    /// A line that an external program has printed.
    Log(String),
}

#[derive(Clone, Default)]
pub(crate) struct Journal {
    /// False outside a run and during its set-up: nothing is recorded or checked then.
    pub(crate) open: bool,
    pub(crate) entries: Vec<Entry>,
    /// How many entries there have been.
    pub(crate) count: usize,
    pub(crate) deletions: Deletions,
    pub(crate) hash: u64,
    pub(crate) violation: Option<Violation>,
    pub(crate) waivers: Waivers,
    /// Whether nodes are still catching up with a restored etcd. No controller can keep an invariant meanwhile.
    pub(crate) is_recovering: bool,
    pub(crate) progress: Progress,
    pub(crate) marks: BTreeSet<String>,
    pub(crate) last_change: Moment,
}

/// Whether writes to a resource go on in a cluster at rest.
pub(crate) fn is_chatter(resource: &str) -> bool {
    matches!(resource, "leases.coordination.k8s.io" | "events")
}

impl Journal {
    /// The entries from the one of this number on.
    pub(crate) fn since(&self, first: usize) -> &[Entry] {
        &self.entries[self.entries.partition_point(|it| it.number < first)..]
    }

    fn push(&mut self, at: Moment, lane: &str, event: Event) {
        self.entries.push(Entry { number: self.count, at, lane: lane.into(), event });
        self.count += 1;
        if self.count.is_multiple_of(REMEMBERED) {
            let oldest = self.count - REMEMBERED;
            let position = |number| self.entries.partition_point(|it| it.number < number);
            let aged = position(oldest.saturating_sub(REMEMBERED))..position(oldest);
            self.entries.extract_if(aged, |it| matches!(it.event, Event::Write(_))).for_each(drop);
        }
    }

    pub(crate) fn absorb(&mut self, at: Moment, parts: &[&[u8]]) {
        let start = self.hash ^ at.millis();
        self.hash = parts.iter().fold(start, |hash, part| xxh3_64_with_seed(part, hash));
    }
}

impl World {
    /// Adds a line to the run's story, in the lane of a node or process, or of the cluster for `""`.
    pub fn note(&mut self, lane: &str, text: impl Into<String>) {
        self.record(lane, Event::Note(text.into()));
    }

    /// Fails the run. This is for a model that sees its own ground truth go wrong.
    pub fn violate(&mut self, invariant: &str, subject: &str, message: impl Into<String>) {
        self.blame("", invariant, subject, message);
    }

    /// Like [`Self::violate`], naming who caused it. It only goes into the story if the simulation
    /// [tolerates](crate::Sim::tolerate) that.
    pub fn blame(
        &mut self,
        culprit: &str,
        invariant: &str,
        subject: &str,
        message: impl Into<String>,
    ) {
        if !self.journal.open || self.journal.violation.is_some() {
            return;
        }
        let is_of_a_model =
            || invariant != SCENARIO_RUNS && Oracle::ALL.iter().all(|it| it.name() != invariant);
        if self.journal.is_recovering && is_of_a_model() {
            return self.note(
                subject,
                format!("{invariant:?} is broken by the restore: {}", message.into()),
            );
        }
        if self.journal.waivers.tolerate(invariant, culprit) {
            return self.note(
                subject,
                format!("{invariant:?} is broken, as {culprit:?} may: {}", message.into()),
            );
        }
        let (at, journal) = (self.now(), &mut self.journal);
        if !journal.waivers.waive(invariant, subject) {
            let (invariant, subject) = (invariant.into(), subject.into());
            journal.violation = Some(Violation { invariant, subject, message: message.into(), at });
        }
    }

    /// Whether the cluster is still being set up, before any process has started.
    pub fn is_setting_up(&self) -> bool {
        self.setting_up
    }

    pub(crate) fn record(&mut self, lane: &str, event: Event) {
        let (at, journal) = (self.now(), &mut self.journal);
        if !journal.open {
            return;
        }
        match &event {
            Event::Write(change) => {
                let object = change.object();
                journal.absorb(at, &[change.resource.as_bytes(), object.uid().as_bytes()]);
                if is_chatter(&change.resource) {
                    return;
                }
                journal.last_change = at;
                journal.progress.observe(change);
            }
            Event::Step(text) | Event::Fault(text) | Event::Note(text) | Event::Life(text) => {
                journal.absorb(at, &[lane.as_bytes(), text.as_bytes()]);
            }
            Event::Refusal(_) | Event::Log(_) => {}
        }
        journal.push(at, lane, event);
    }

    pub(super) fn record_write(&mut self, change: &Arc<Change>) {
        let object = change.object();
        let lane = match &*change.resource {
            _ if change.actor.is_process() => change.actor.name(),
            "nodes" => object.name(),
            "pods" => object["spec"]["nodeName"].as_str().unwrap_or_default(),
            _ => "",
        };
        self.record(lane, Event::Write(change.clone()));
        if change.actor.is_process()
            && !is_chatter(&change.resource)
            && !(change.begins_deletion()
                && self.models.iter().any(|it| it.excuses_deletion(self, change)))
        {
            self.journal.deletions.observe(change, self.timing);
        }
    }
}
