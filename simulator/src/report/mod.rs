//! The result of a search, for people and for programs.

mod html;
mod junit;
mod reach;
mod story;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::{Duration, Instant},
};

use serde_json::json;

use self::reach::Reach;
pub(crate) use self::story::Story;
use crate::{
    FaultPlan, Moment, RightsUsed, Sim, Violation, faults::Plan, run::Outcome, world::Waiver,
    wrap::write_wrapped,
};

/// What a search found. Printing it gives a short account and the verdict.
pub struct Report {
    pub(crate) scenario: String,
    pub(crate) failures: Vec<Failure>,
    pub(crate) deterministic: bool,
    pub(crate) started: Instant,
    pub(crate) wall_time: Duration,
    /// How long the search took to get there.
    pub(crate) first_failure: Option<Duration>,
    /// The first failure, shrunk; without one, a run that passed.
    pub(crate) story: Story,
    runs: u64,
    is_in_real_time: bool,
    /// How many runs had something amiss until their processes were restarted.
    slow_to_recover: u64,
    virtual_time: Duration,
    trace_hash: u64,
    episodes: u64,
    reach: Reach,
    rights: RightsUsed,
    plan: Option<FaultPlan>,
    /// The indices of the waivers that some run has needed.
    used_waivers: BTreeSet<usize>,
}

/// One run that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// Its seed.
    pub seed: u64,
    /// What went wrong.
    pub violation: Violation,
    /// The command that makes this run again. An episode has none, and is replayed by its [plan](Report::plan).
    pub replay: String,
    /// Whether it is an episode, and not a whole run.
    pub is_episode: bool,
}

impl Report {
    pub(crate) fn new(sim: &Sim) -> Self {
        Self {
            scenario: sim.name.clone(),
            failures: Vec::new(),
            deterministic: !sim.is_in_real_time(),
            is_in_real_time: sim.is_in_real_time(),
            slow_to_recover: 0,
            #[expect(clippy::disallowed_methods, reason = "it has no effect on any run")]
            started: Instant::now(),
            wall_time: Duration::ZERO,
            first_failure: None,
            story: Story::default(),
            runs: 0,
            virtual_time: Duration::ZERO,
            trace_hash: 0,
            episodes: 0,
            reach: Reach::new(sim),
            rights: RightsUsed::default(),
            plan: None,
            used_waivers: BTreeSet::new(),
        }
    }

    pub(crate) fn note_reach(&mut self, outcome: &Outcome) {
        self.reach.add(outcome);
        self.rights.absorb(&outcome.rights);
        self.used_waivers.extend(&outcome.waivers.used);
    }

    pub(crate) fn add(&mut self, plan: &Plan, outcome: &Outcome, replay: String) {
        let is_episode = plan.from.is_some();
        *if is_episode { &mut self.episodes } else { &mut self.runs } += 1;
        self.slow_to_recover += u64::from(outcome.needed_a_restart);
        self.virtual_time += outcome.ended.since(outcome.began);
        self.trace_hash =
            xxhash_rust::xxh3::xxh3_64_with_seed(&outcome.hash.to_le_bytes(), self.trace_hash);
        self.note_reach(outcome);
        self.failures.extend(outcome.violation.clone().map(|violation| Failure {
            seed: plan.seed,
            violation,
            replay,
            is_episode,
        }));
    }

    /// Makes the run without faults the story. If even that one fails, so does the search.
    pub(crate) fn tell(&mut self, sim: &Sim, plan: Plan, outcome: Outcome, replay: String) {
        if outcome.violation.is_some() {
            self.add(&plan, &outcome, replay);
        }
        self.keep(sim, plan, outcome);
    }

    /// Makes a run the story.
    pub(crate) fn keep(&mut self, sim: &Sim, plan: Plan, outcome: Outcome) {
        self.plan = outcome
            .violation
            .as_ref()
            .map(|it| FaultPlan::of(&sim.name, sim.nodes, plan, it.to_string()));
        self.story = Story::of(outcome);
    }

    /// Fails the search for something that no one run has done.
    pub(crate) fn fail(&mut self, invariant: &str, message: String) {
        let violation = Violation {
            invariant: invariant.into(),
            subject: String::new(),
            message,
            at: Moment::START,
        };
        self.failures.push(Failure {
            seed: 0,
            violation,
            replay: String::new(),
            is_episode: false,
        });
    }

    pub(crate) fn idle_waiver<'a>(&self, sim: &'a Sim) -> Option<&'a Waiver> {
        sim.waivers
            .iter()
            .enumerate()
            .find(|(index, _)| !self.used_waivers.contains(index))
            .map(|it| it.1)
    }

    /// The first failure, shrunk, as a plan to keep.
    pub fn plan(&self) -> Option<&FaultPlan> {
        self.plan.as_ref()
    }

    /// Whether every run passed.
    pub fn passed(&self) -> bool {
        self.failures.is_empty()
    }

    /// The runs that failed, in the order of the search.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// How often each kind of fault struck, by name.
    pub fn faults(&self) -> &BTreeMap<&'static str, u64> {
        &self.reach.faults
    }

    /// The labels given to [`Sim::covers`] that no run reached.
    pub fn unreached(&self) -> impl Iterator<Item = &str> {
        self.reach.unreached.iter().map(String::as_str)
    }

    /// What the processes that [run as a user](Sim::runs_as) have done with their rights, in all runs together.
    pub fn rights(&self) -> &RightsUsed {
        &self.rights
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
        let failures =
            self.failures.iter().map(|Failure { seed, violation, replay, is_episode }| {
                json!({
                    "seed": seed, "invariant": violation.invariant, "subject": violation.subject,
                    "at": violation.at.to_string(), "message": violation.message, "replay": replay,
                    "episode": is_episode,
                })
            });
        let seconds = |it: Duration| it.as_millis() as f64 / 1000.0;
        json!({
            "scenario": self.scenario,
            "seeds": self.runs,
            "failed": self.failures.len(),
            "wallSeconds": seconds(self.wall_time),
            "firstFailureSeconds": self.first_failure.map(seconds),
            "traceHash": format!("{:016x}", self.trace_hash),
            "episodes": self.episodes,
            "faults": self.reach.faults,
            "reached": self.reach.to_json(),
            "rights": self.rights.to_json(),
            "plan": self.plan,
            "failures": failures.collect::<Vec<_>>(),
            "deterministic": self.deterministic,
            "unreached": self.reach.unreached,
            "realTime": self.is_in_real_time,
            "neededARestart": self.slow_to_recover,
            "log": self.story.log().map(|(entry, line)| json!({"at": entry.at.to_string(), "process": entry.lane, "line": line})).collect::<Vec<_>>(),
        })
        .to_string()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OTHER_FAILURES: usize = 6;
        let (name, wall) = (&self.scenario, self.wall_time.as_secs_f64());
        let runs = match (self.runs, self.episodes) {
            (runs, 0) => format!("{runs} run(s)"),
            (0, episodes) => format!("{episodes} episode(s)"),
            (runs, episodes) => format!("{runs} run(s) and {episodes} episode(s)"),
        };
        let label = |it: &Failure| {
            format!("{} {}", if it.is_episode { "episode" } else { "seed" }, it.seed)
        };
        let faults = self.story.faults;
        match self.failures.first() {
            None => {
                let how = if faults == 0 {
                    "without faults".into()
                } else {
                    format!("with {faults} fault(s)")
                };
                write!(f, "{name}, {how}:\n{}\n", self.story)?;
                self.reach.write(f, self.runs + self.episodes <= 1)?;
                f.write_str(&self.rights.summary())?;
                if self.slow_to_recover > 0 {
                    let count = self.slow_to_recover;
                    writeln!(
                        f,
                        "In {count} run(s) it caught up only once restarted: it backs off for long, or misses an event."
                    )?;
                }
                let span = match self.is_in_real_time {
                    true => "in real time, side by side".into(),
                    false => {
                        format!("{:.1} simulated hours", self.virtual_time.as_secs_f64() / 3600.0)
                    }
                };
                writeln!(f, "PASS {name}: {runs}, {span} in {wall:.1} s")?;
            }
            Some(first) => {
                if self.story.violation.is_some() {
                    write!(
                        f,
                        "{name}, {}, shrunk to {faults} fault(s):\n{}",
                        label(first),
                        self.story
                    )?;
                }
                let violation = self.story.violation.as_ref().unwrap_or(&first.violation);
                writeln!(f, "{}", violation.to_string().replace(char::is_control, " "))?;
                if !first.replay.is_empty() {
                    writeln!(f, "Replay: {}", first.replay)?;
                }
                if self.is_in_real_time {
                    writeln!(
                        f,
                        "This ran in real time: a replay repeats the faults, not every instruction."
                    )?;
                }
                let others = self.failures.iter().skip(1).take(OTHER_FAILURES);
                write_wrapped(
                    f,
                    "Next to fail:",
                    others.map(|it| format!("{} ({})", label(it), it.violation.invariant)),
                )?;
                writeln!(
                    f,
                    "FAIL {name}: {} of {runs} failed in {wall:.1} s",
                    self.failures.len()
                )?;
            }
        }
        if !self.deterministic && !self.is_in_real_time {
            writeln!(
                f,
                "Not deterministic: one seed went two ways, so a replay may differ. Look for hash-map \
                 order, the wall clock, unseeded randomness or an unbiased select!."
            )?;
        }
        Ok(())
    }
}
