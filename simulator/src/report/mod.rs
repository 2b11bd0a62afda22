//! The result of a search, for people and for programs.

pub(crate) mod diff;
mod html;
mod junit;
mod story;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use serde_json::json;

pub(crate) use self::story::Story;
use crate::{Sim, Violation, run::Outcome};

/// What a search found. Printing it gives a short account and the verdict.
pub struct Report {
    pub(crate) scenario: String,
    pub(crate) failures: Vec<Failure>,
    pub(crate) deterministic: bool,
    pub(crate) wall_time: Duration,
    /// The first failure, shrunk; without one, a run that passed.
    pub(crate) story: Story,
    runs: u64,
    virtual_time: Duration,
    trace_hash: u64,
    faults: BTreeMap<&'static str, u64>,
    unreached: BTreeSet<String>,
}

/// One run that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// Its seed.
    pub seed: u64,
    /// What went wrong.
    pub violation: Violation,
    /// The command that makes this run again.
    pub replay: String,
}

impl Report {
    pub(crate) fn new(sim: &Sim) -> Self {
        Self {
            scenario: sim.name.clone(),
            failures: Vec::new(),
            deterministic: true,
            wall_time: Duration::ZERO,
            story: Story::default(),
            runs: 0,
            virtual_time: Duration::ZERO,
            trace_hash: 0,
            faults: sim.enabled_faults().into_iter().map(|fault| (fault.name(), 0)).collect(),
            unreached: sim.marks.clone(),
        }
    }

    pub(crate) fn add(&mut self, outcome: &Outcome, seed: u64, replay: impl Fn(u64) -> String) {
        self.runs += 1;
        self.virtual_time += outcome.ended.elapsed();
        self.trace_hash =
            xxhash_rust::xxh3::xxh3_64_with_seed(&outcome.hash.to_le_bytes(), self.trace_hash);
        for planned in &outcome.fired {
            *self.faults.entry(planned.fault.name()).or_default() += 1;
        }
        self.unreached.retain(|mark| !outcome.marks.contains(mark));
        self.note_failure(outcome, seed, replay);
    }

    /// Makes the run without faults the story. If even that one fails, so does the search.
    pub(crate) fn tell(&mut self, outcome: Outcome, seed: u64, replay: impl Fn(u64) -> String) {
        self.runs += u64::from(outcome.violation.is_some());
        self.note_failure(&outcome, seed, replay);
        self.story = Story::of(outcome);
    }

    fn note_failure(&mut self, outcome: &Outcome, seed: u64, replay: impl Fn(u64) -> String) {
        let failure = |violation| Failure { seed, violation, replay: replay(seed) };
        self.failures.extend(outcome.violation.clone().map(failure));
    }

    /// Whether every run passed.
    pub fn passed(&self) -> bool {
        self.failures.is_empty()
    }

    /// The runs that failed, in order of seed.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// How often each kind of fault struck, by name.
    pub fn faults(&self) -> &BTreeMap<&'static str, u64> {
        &self.faults
    }

    /// The labels given to [`Sim::covers`] that no run reached.
    pub fn unreached(&self) -> impl Iterator<Item = &str> {
        self.unreached.iter().map(String::as_str)
    }

    /// A hash of everything that happened in every run. Equal seeds give equal hashes.
    pub fn trace_hash(&self) -> u64 {
        self.trace_hash
    }

    /// Whether a run that was made twice went the same way twice.
    pub fn is_deterministic(&self) -> bool {
        self.deterministic
    }

    /// One line of JSON.
    pub fn to_json(&self) -> String {
        let failures = self.failures.iter().map(|Failure { seed, violation, replay }| {
            json!({
                "seed": seed, "invariant": violation.invariant, "subject": violation.subject,
                "at": violation.at.to_string(), "message": violation.message, "replay": replay,
            })
        });
        json!({
            "scenario": self.scenario,
            "seeds": self.runs,
            "failed": self.failures.len(),
            "wallSeconds": self.wall_time.as_millis() as f64 / 1000.0,
            "traceHash": format!("{:016x}", self.trace_hash),
            "faults": self.faults,
            "failures": failures.collect::<Vec<_>>(),
            "deterministic": self.deterministic,
            "unreached": self.unreached,
        })
        .to_string()
    }

    fn write_coverage(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.faults.iter().map(|(name, count)| format!("{name} {count}"));
        write_wrapped(f, "Faults:", counts)?;
        // What a single run leaves out says nothing.
        write_wrapped(f, "Never reached:", self.unreached.iter().filter(|_| self.runs > 1).cloned())
    }
}

fn write_wrapped(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    items: impl Iterator<Item = String>,
) -> fmt::Result {
    const WIDTH: usize = 96;
    let mut lines = vec![title.to_owned()];
    for (index, item) in items.enumerate() {
        let separator = if index == 0 { "" } else { "," };
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < WIDTH => {
                *line += &format!("{separator} {item}")
            }
            last => {
                last.into_iter().for_each(|line| *line += separator);
                lines.push(format!("  {item}"));
            }
        }
    }
    if lines == [title] { Ok(()) } else { writeln!(f, "{}", lines.join("\n")) }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OTHER_FAILURES: usize = 10;
        let (name, runs, wall) = (&self.scenario, self.runs, self.wall_time.as_secs_f64());
        let faults = self.story.faults;
        match self.failures.first() {
            None => {
                let how = if faults == 0 {
                    "without faults".into()
                } else {
                    format!("with {faults} fault(s)")
                };
                write!(f, "{name}, {how}:\n{}\n", self.story)?;
                self.write_coverage(f)?;
                let hours = self.virtual_time.as_secs_f64() / 3600.0;
                writeln!(
                    f,
                    "PASS {name}: {runs} run(s), {hours:.1} simulated hours in {wall:.1} s"
                )?;
            }
            Some(first) => {
                if self.story.violation.is_some() {
                    write!(
                        f,
                        "{name}, seed {}, shrunk to {faults} fault(s):\n{}",
                        first.seed, self.story
                    )?;
                }
                let violation = self.story.violation.as_ref().unwrap_or(&first.violation);
                writeln!(f, "{}", violation.to_string().replace(char::is_control, " "))?;
                if !first.replay.is_empty() {
                    writeln!(f, "Replay: {}", first.replay)?;
                }
                let others = self.failures.iter().skip(1).take(OTHER_FAILURES);
                write_wrapped(
                    f,
                    "Next to fail:",
                    others.map(|it| format!("seed {} ({})", it.seed, it.violation.invariant)),
                )?;
                writeln!(
                    f,
                    "FAIL {name}: {} of {runs} run(s) failed in {wall:.1} s",
                    self.failures.len()
                )?;
            }
        }
        if !self.deterministic {
            writeln!(
                f,
                "Not deterministic: one seed went two ways, so a replay may differ. Look for hash-map \
                 order, the wall clock, unseeded randomness or an unbiased select!."
            )?;
        }
        Ok(())
    }
}

/// Text that is safe inside XML or HTML.
fn escape(text: &str) -> String {
    let safe = text.replace(|it: char| it.is_control() && it != '\n', " ");
    safe.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
