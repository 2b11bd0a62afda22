//! One run, told in a few lines.

use std::{collections::BTreeSet, fmt};

use crate::diff;
use crate::{
    Change, Violation,
    run::Outcome,
    world::journal::{Entry, Event},
};

const FAILURE_LINES: usize = 12;
const ACCOUNT_LINES: usize = 32;

#[derive(Default)]
pub(crate) struct Story {
    pub(super) entries: Vec<Entry>,
    pub(super) violation: Option<Violation>,
    pub(super) faults: usize,
}

impl Story {
    pub(crate) fn of(outcome: Outcome) -> Self {
        Self { entries: outcome.entries, violation: outcome.violation, faults: outcome.fired.len() }
    }

    /// How much an entry deserves one of the few lines; 0 for not at all.
    fn weight(&self, entry: &Entry, written: &BTreeSet<&str>) -> u8 {
        let subject = self.violation.as_ref().map(|it| it.subject.trim_end_matches('*'));
        let about = |text: &str| subject.is_some_and(|it| !it.is_empty() && text.starts_with(it));
        // What a process does next makes no sense without the loss of something that it wrote.
        let is_telling = |change: &Change| {
            change.actor.is_process()
                || (change.begins_deletion() && written.contains(change.object().uid()))
        };
        match &entry.event {
            Event::Step(_) | Event::Fault(_) => 5,
            Event::Write(change) if about(&change.subject()) && is_telling(change) => 4,
            Event::Note(_) if about(&entry.lane) => 4,
            Event::Write(change) if is_telling(change) && subject.is_some() => 3,
            Event::Note(_) => 2,
            Event::Write(change) => u8::from(change.actor.is_process() && !self.has_notes()),
            Event::Life(_) => 0,
        }
    }

    /// The UIDs of the objects that processes have written.
    fn written(&self) -> BTreeSet<&str> {
        let writes = self.entries.iter().filter_map(|entry| match &entry.event {
            Event::Write(change) if change.actor.is_process() => Some(change),
            _ => None,
        });
        writes.map(|change| change.object().uid()).collect()
    }

    fn has_notes(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.event, Event::Note(_)))
    }
}

pub(super) fn text(entry: &Entry) -> String {
    match &entry.event {
        Event::Write(change) if change.actor.is_process() => diff::summary(change),
        Event::Write(change) => format!("{} {}", change.actor.name(), diff::summary(change)),
        Event::Step(text) | Event::Fault(text) | Event::Note(text) | Event::Life(text) => {
            text.clone()
        }
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = self.written();
        let weighed = self
            .entries
            .iter()
            .enumerate()
            .map(|(index, entry)| (self.weight(entry, &written), index));
        let mut chosen: Vec<_> = weighed.filter(|(weight, _)| *weight > 0).collect();
        // The weightiest, and of those the latest.
        chosen.sort_by_key(|rank| std::cmp::Reverse(*rank));
        chosen.truncate(if self.violation.is_some() { FAILURE_LINES } else { ACCOUNT_LINES });
        chosen.sort_by_key(|(_, index)| *index);
        let entries: Vec<_> = chosen.iter().map(|(_, index)| &self.entries[*index]).collect();
        let width = entries.iter().map(|entry| entry.lane.len()).max().unwrap_or(0);
        for entry in entries {
            let sign = match entry.event {
                Event::Fault(_) => '!',
                Event::Step(_) => '>',
                _ => ' ',
            };
            // Object text must not be able to steer the terminal.
            let text = text(entry).replace(char::is_control, " ");
            writeln!(f, "  {:>10} {sign} {:width$}  {text}", entry.at, entry.lane)?;
        }
        Ok(())
    }
}
