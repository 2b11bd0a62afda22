//! What the run without faults shows of where faults can be placed.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{Beat, Fault, Sort};

pub(crate) struct Survey {
    pub(crate) beats: Vec<Beat>,
    /// Each beat's class: its kind, and for a write the mark that follows it. Classes are drawn
    /// evenly, so that a write which happens once is hit as often as a status.
    pub(super) classes: Vec<Arc<str>>,
    /// For each resource that a process watches, the beats just before which it has changed.
    pub(super) changes: BTreeMap<Arc<str>, Vec<usize>>,
    pub(super) kinds: Vec<Fault>,
    /// The first beat at which a step can be taken back.
    pub(super) undoable: Option<usize>,
    /// In real time, where every fault costs seconds: how many times shorter than usual they are.
    pub(super) haste: Option<u32>,
}

impl Survey {
    pub(crate) fn new(
        beats: Vec<Beat>,
        kinds: Vec<Fault>,
        has_undo: impl Fn(usize) -> bool,
    ) -> Self {
        let class = |(index, beat): (usize, &Beat)| match beats.get(index + 1) {
            Some(next) if beat.sort.is_write() && next.sort == Sort::Mark => {
                format!("{} {}", beat.kind, next.kind).into()
            }
            _ => beat.kind.clone(),
        };
        let is_undoable = |it: &Beat| matches!(it.sort, Sort::Step(step) if has_undo(step));
        let mut changes = BTreeMap::<_, Vec<_>>::new();
        for (index, beat) in beats.iter().enumerate() {
            beat.news.iter().for_each(|it| changes.entry(it.clone()).or_default().push(index));
        }
        Self {
            classes: beats.iter().enumerate().map(class).collect(),
            undoable: beats.iter().position(is_undoable),
            kinds,
            beats,
            changes,
            haste: None,
        }
    }

    pub(crate) fn in_real_time(self, haste: u32) -> Self {
        Self { haste: Some(haste), ..self }
    }

    pub(crate) fn has_no_faults(&self) -> bool {
        self.kinds.is_empty()
    }

    pub(super) fn time_between(&self, earlier: usize, later: usize) -> Duration {
        self.beats[later].at.since(self.beats[earlier].at)
    }
}
