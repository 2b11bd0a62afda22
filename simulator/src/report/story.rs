//! One run, told in a few lines.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::diff;
use crate::{
    Change, Oracle, Violation,
    run::Outcome,
    world::journal::{Entry, Event},
};

const FAILURE_LINES: usize = 12;
const ACCOUNT_LINES: usize = 32;
/// However many steps and faults a failure has, so many lines are left for what they led to.
const FEWEST_WRITES: usize = 8;
/// The weight of a step or a fault.
const LANDMARK: u8 = 8;
/// How many lines one object may take from the others.
const REPEATS: usize = 2;
const LOG_LINES: usize = 3;
const LOG_WIDTH: usize = 160;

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

    /// The lines that external programs have printed.
    pub(super) fn log(&self) -> impl Iterator<Item = (&Entry, &str)> {
        self.entries.iter().filter_map(|entry| match &entry.event {
            Event::Log(line) => Some((entry, line.as_str())),
            _ => None,
        })
    }

    /// How much an entry deserves one of the few lines; 0 for not at all.
    fn weight(&self, entry: &Entry, written: &BTreeSet<&str>, is_near_a_fault: bool) -> u8 {
        let subject = self.violation.as_ref().map(|it| it.subject.trim_end_matches('*'));
        let about = |text: &str| subject.is_some_and(|it| !it.is_empty() && text.starts_with(it));
        // What a process does next makes no sense without the loss of something that it wrote.
        let is_telling = |change: &Change| {
            change.actor.is_process()
                || (change.begins_deletion() && written.contains(change.object().uid()))
        };
        let is_coming_or_going =
            |change: &Change| change.before.is_none() || change.begins_deletion();
        match &entry.event {
            Event::Step(_) | Event::Fault(_) => LANDMARK,
            Event::Write(change) if about(&change.subject()) && is_coming_or_going(change) => 7,
            Event::Write(_) | Event::Refusal(_) if is_near_a_fault && subject.is_some() => 6,
            Event::Write(change) if about(&change.subject()) && is_telling(change) => 5,
            Event::Note(_) if about(&entry.lane) => 5,
            Event::Refusal(text) if subject.is_some_and(|it| is_path_of(text, it)) => 5,
            Event::Write(change)
                if is_telling(change) && is_coming_or_going(change) && subject.is_some() =>
            {
                4
            }
            Event::Write(change) if is_telling(change) && subject.is_some() => 3,
            Event::Refusal(_) if subject.is_some() => 3,
            Event::Refusal(_) => 1,
            Event::Note(_) => 2,
            Event::Write(change) => u8::from(change.actor.is_process() && !self.has_notes()),
            Event::Life(_) | Event::Log(_) => 0,
        }
    }

    /// The indices of the processes' last writes before the first fault, and of their first after it.
    /// They show what it interrupted, however much follows.
    fn around_the_fault(&self) -> Vec<usize> {
        let is_ours = |it: &usize| match &self.entries[*it].event {
            Event::Write(change) => change.actor.is_process(),
            other => matches!(other, Event::Refusal(_)),
        };
        let fault = self.entries.iter().position(|it| matches!(it.event, Event::Fault(_)));
        let around = |fault| {
            (0..fault)
                .rev()
                .filter(is_ours)
                .take(2)
                .chain((fault..self.entries.len()).filter(is_ours).take(2))
        };
        fault.into_iter().flat_map(around).collect()
    }

    /// The indices of the entries that are told, and how many writes that bear on a failure are not.
    fn choose(&self) -> (Vec<usize>, usize) {
        let (written, near) = (self.written(), self.around_the_fault());
        let weigh = |(index, entry)| (self.weight(entry, &written, near.contains(&index)), index);
        let mut chosen: Vec<_> =
            self.entries.iter().enumerate().map(weigh).filter(|it| it.0 > 0).collect();
        self.demote_repeats(&mut chosen);
        // The weightiest, and of those the latest.
        chosen.sort_by_key(|rank| std::cmp::Reverse(*rank));
        let landmarks = chosen.iter().filter(|it| it.0 == LANDMARK).count();
        let lines = match self.violation {
            Some(_) => (landmarks + FEWEST_WRITES).clamp(FAILURE_LINES, ACCOUNT_LINES),
            None => ACCOUNT_LINES,
        };
        let untold = chosen
            .drain(lines.min(chosen.len())..)
            .filter(|it| it.0 >= 3 && self.violation.is_some())
            .count();
        let mut chosen: Vec<_> = chosen.into_iter().map(|it| it.1).collect();
        chosen.sort();
        (chosen, untold)
    }

    /// `ranks` are weights with their indices, in the order of the entries.
    fn demote_repeats(&self, ranks: &mut [(u8, usize)]) {
        let mut seen = BTreeMap::<_, usize>::new();
        for (weight, index) in ranks.iter_mut().rev().filter(|it| (4..LANDMARK).contains(&it.0)) {
            if let Event::Write(change) = &self.entries[*index].event {
                let times =
                    seen.entry((*weight, change.subject(), change.before.is_none())).or_default();
                *times += 1;
                *weight = if *times > REPEATS { 3 } else { *weight };
            }
        }
    }

    /// Of a failure: what was printed around the last fault, and at the very end.
    fn write_log(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let log: Vec<_> = self.log().filter(|_| self.violation.is_some()).collect();
        let fault = self.entries.iter().rfind(|it| matches!(it.event, Event::Fault(_)));
        let centre =
            fault.map_or(log.len(), |fault| log.partition_point(|it| it.0.number <= fault.number));
        let is_panic =
            self.violation.as_ref().is_some_and(|it| it.invariant == Oracle::NoPanic.name());
        let last = if is_panic || fault.is_none() { 3 * LOG_LINES } else { LOG_LINES };
        let is_shown = |it: usize| {
            (it + LOG_LINES >= centre && it < centre + LOG_LINES) || it + last >= log.len()
        };
        if !log.is_empty() {
            writeln!(f, "From its log:")?;
        }
        for (index, (entry, line)) in log.iter().enumerate() {
            let line = line.replace(char::is_control, " ");
            match (is_shown(index), index.checked_sub(1).is_some_and(is_shown)) {
                (true, _) => {
                    writeln!(f, "  {:>10} | {}  {line:.LOG_WIDTH$}", entry.at, entry.lane)?
                }
                (false, true) => writeln!(f, "  {:>10} |", "…")?,
                (false, false) => {}
            }
        }
        Ok(())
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

/// Whether a text ends in the path of a request for `subject`, which is `resource.group/namespace/name`.
fn is_path_of(text: &str, subject: &str) -> bool {
    let Some((resource, key)) = subject.split_once('/') else { return false };
    let plural = resource.split('.').next().unwrap_or_default();
    text.ends_with(&match key.split_once('/') {
        Some((namespace, name)) => format!(" {namespace}/{plural}/{name}"),
        None => format!(" {plural}/{key}"),
    })
}

pub(super) fn text(entry: &Entry) -> String {
    match &entry.event {
        Event::Write(change) if change.actor.is_process() => diff::summary(change),
        Event::Write(change) => format!("{} {}", change.actor.name(), diff::summary(change)),
        Event::Step(text)
        | Event::Fault(text)
        | Event::Note(text)
        | Event::Life(text)
        | Event::Refusal(text)
        | Event::Log(text) => text.clone(),
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (chosen, untold) = self.choose();
        let entries: Vec<_> = chosen.iter().map(|index| &self.entries[*index]).collect();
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
        if untold > 0 {
            writeln!(f, "  {:>10}   {untold} more write(s) are in the timeline, from --html", "…")?;
        }
        self.write_log(f)
    }
}
