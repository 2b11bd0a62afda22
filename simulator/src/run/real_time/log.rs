//! What external programs print.

use std::collections::{BTreeSet, VecDeque};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    Change, Model, World,
    json::Json,
    run::Run,
    world::journal::{Entry, Event},
};

const MOST_LINES: usize = 2000;
const LAST_WORDS: usize = 10;
/// Hiding every "1" or "db" would leave nothing to read, and show just what the value is.
const SHORTEST_SECRET: usize = 4;

/// The latest lines.
#[derive(Default)]
pub(super) struct Log(VecDeque<Entry>);

/// Go's runtime errors are never meant. A Rust program may well panic to give up after a fault.
pub(super) fn tells_of_a_bug(line: &str, is_undisturbed: bool) -> bool {
    let go = ["panic: runtime error", "Observed a panic", "fatal error: concurrent map"];
    go.iter().any(|it| line.contains(it))
        || (is_undisturbed && line.starts_with("thread '") && line.contains(" panicked at "))
}

/// Collects all that any Secret has held, since a program may print it.
pub(in crate::run) struct Secrets;

#[derive(Default)]
struct Held(BTreeSet<String>);

impl Model for Secrets {
    fn observe(&self, world: &mut World, change: &Change) {
        for (_, encoded) in change.object()["data"].entries().filter(|_| change.is("secrets")) {
            let decoded = BASE64_STANDARD.decode(encoded.text()).unwrap_or_default();
            let decoded = String::from_utf8_lossy(&decoded);
            let forms =
                decoded.lines().chain([encoded.text()]).filter(|it| it.len() >= SHORTEST_SECRET);
            world.state_mut::<Held>().0.extend(forms.map(String::from));
        }
    }
}

impl Run<'_> {
    pub(super) fn log(&mut self, lane: &str, line: String) {
        let Some(Log(lines)) = self.real_time.as_mut().map(|it| &mut it.log) else { return };
        if lines.len() == MOST_LINES {
            lines.pop_front();
        }
        let (number, at) = (self.world.journal.count, self.world.now());
        lines.push_back(Entry { number, at, lane: lane.into(), event: Event::Log(line) });
    }

    fn take_log(&mut self) -> Vec<Entry> {
        let mut secrets: Vec<_> = self.world.state::<Held>().iter().flat_map(|it| &it.0).collect();
        // One may be part of another.
        secrets.sort_by_key(|it| std::cmp::Reverse(it.len()));
        let mut lines: Vec<_> =
            self.real_time.iter_mut().flat_map(|it| it.log.0.drain(..)).collect();
        for entry in &mut lines {
            if let Event::Log(line) = &mut entry.event {
                *line = secrets
                    .iter()
                    .fold(crate::diff::without_logins(line).into(), |line: String, it| {
                        line.replace(*it, "***")
                    });
            }
        }
        lines
    }

    pub(super) fn last_words(&mut self) -> String {
        let lines = self.take_log();
        let said =
            lines[lines.len().saturating_sub(LAST_WORDS)..].iter().filter_map(|it| {
                match &it.event {
                    Event::Log(line) => {
                        Some(format!("\n  | {}", line.replace(char::is_control, " ")))
                    }
                    _ => None,
                }
            });
        said.collect()
    }

    /// Puts each line among the journal's entries, when the run is over.
    pub(in crate::run) fn merge_log(&mut self) {
        let lines = self.take_log();
        if !lines.is_empty() {
            self.world.journal.entries.splice(..0, lines);
            self.world.journal.entries.sort_by_key(|it| it.number);
        }
    }
}
