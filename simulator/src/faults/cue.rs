//! What a fault is tied to: an event, counted from the last landmark before it. A request more or
//! less elsewhere in the run does not move it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::Moment;

/// Something that happened in a run, at which a fault can be placed.
#[derive(Clone)]
pub(crate) struct Beat {
    pub(crate) cue: Cue,
    pub(crate) sort: Sort,
    /// Of a write: its verb, its resource and its writer, without the object's name.
    pub(crate) kind: Arc<str>,
    pub(crate) at: Moment,
    /// The resources of which a watch has been told a change since the beat before.
    pub(crate) news: BTreeSet<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sort {
    /// A write to the API server.
    Request,
    /// A write to a model.
    Effect,
    Mark,
    /// The index of a step.
    Step(usize),
    /// The cluster has come to rest after its last step.
    Rest,
}

impl Sort {
    pub(crate) fn is_write(self) -> bool {
        matches!(self, Self::Request | Self::Effect)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Occurrence {
    event: Arc<str>,
    /// Which time it is, from 1.
    #[serde(default = "first", skip_serializing_if = "is_first")]
    time: u32,
}

fn first() -> u32 {
    1
}

fn is_first(time: &u32) -> bool {
    *time == 1
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cue {
    /// The mark or step from which `at` is counted, if not from the start.
    pub(super) after: Option<Occurrence>,
    pub(super) at: Occurrence,
}

impl Cue {
    pub(crate) fn event(&self) -> &Arc<str> {
        &self.at.event
    }
}

impl fmt::Display for Cue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} (time {})", self.at.event, self.at.time)?;
        self.after.iter().try_for_each(|it| write!(f, " after {:?} (time {})", it.event, it.time))
    }
}

/// Counts a run's events.
#[derive(Clone, Default)]
pub(crate) struct Cues {
    landmarks: BTreeMap<Arc<str>, u32>,
    latest: Option<Occurrence>,
    writes_since: BTreeMap<Arc<str>, u32>,
}

impl Cues {
    pub(crate) fn count(&mut self, event: Arc<str>, sort: Sort) -> Cue {
        let counts = if sort.is_write() { &mut self.writes_since } else { &mut self.landmarks };
        let time = *counts.entry(event.clone()).and_modify(|it| *it += 1).or_insert(1);
        let at = Occurrence { event, time };
        if sort.is_write() {
            return Cue { after: self.latest.clone(), at };
        }
        self.writes_since.clear();
        self.latest = Some(at.clone());
        Cue { after: None, at }
    }

    /// Starts to wait for a cue, and then for so many more writes. An episode starts with some of that behind it.
    pub(crate) fn countdown(&self, cue: &Cue, writes: u32) -> Countdown {
        let count =
            |all: &BTreeMap<_, u32>, it: &Occurrence| all.get(&it.event).copied().unwrap_or(0);
        let written = if cue.after == self.latest { count(&self.writes_since, &cue.at) } else { 0 };
        Countdown {
            landmark: cue.after.clone().filter(|it| count(&self.landmarks, it) < it.time),
            event: cue.at.event.clone(),
            times: cue.at.time.saturating_sub(written + count(&self.landmarks, &cue.at)).max(1),
            writes,
        }
    }
}

/// What has yet to happen before a fault is due.
pub(crate) struct Countdown {
    landmark: Option<Occurrence>,
    event: Arc<str>,
    times: u32,
    writes: u32,
}

impl Countdown {
    /// Takes in a beat, and returns whether the wait is over.
    pub(crate) fn hears(&mut self, beat: &Beat) -> bool {
        if self.landmark.is_some() {
            self.landmark.take_if(|it| *it == beat.cue.at);
            return false;
        }
        match self.times {
            0 => self.writes = self.writes.saturating_sub(beat.sort.is_write().into()),
            _ => self.times -= u32::from(self.event == beat.cue.at.event),
        }
        self.times == 0 && self.writes == 0
    }
}
