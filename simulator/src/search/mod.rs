//! Running many plans on many cores.

mod judge;

use std::{
    collections::BTreeMap,
    num::NonZero,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use self::judge::Judge;
use crate::{
    Moment, Report, Sim, Violation,
    faults::Plan,
    oracles::SCENARIO_RUNS,
    report::{Failure, Story},
    run::Outcome,
};

/// Debug builds of deeply nested futures need more than a thread's default.
const STACK_BYTES: usize = 16 * 1024 * 1024;
/// The seed of the run that shows where faults can be placed.
const SURVEY_SEED: u64 = 0;

/// Which runs of a [`Sim`] to make, and on how many threads.
#[derive(Clone, Default)]
#[must_use]
pub struct Search {
    seeds: Option<u64>,
    first_seed: Option<u64>,
    jobs: Option<NonZero<usize>>,
    crash_every_write: bool,
    shard: Option<(u64, NonZero<u64>)>,
    replay: String,
    progress: Option<Arc<dyn Fn(usize, usize) + Send + Sync>>,
}

impl Search {
    /// The simulation's own number of seeds, from seed 1, on all cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of seeds.
    pub fn seeds(mut self, count: u64) -> Self {
        self.seeds = Some(count);
        self
    }

    /// Sets the seed to start from.
    pub fn first_seed(mut self, seed: u64) -> Self {
        self.first_seed = Some(seed);
        self
    }

    /// Sets the number of threads, which has no effect on the results.
    pub fn jobs(mut self, jobs: NonZero<usize>) -> Self {
        self.jobs = Some(jobs);
        self
    }

    /// Instead of random faults, crashes once before and once after each write of the first seed.
    pub fn crash_every_write(mut self) -> Self {
        self.crash_every_write = true;
        self
    }

    /// Makes only every `count`th run, starting at `index`, which counts from 0.
    pub fn shard(mut self, index: u64, count: NonZero<u64>) -> Self {
        self.shard = Some((index, count));
        self
    }

    /// Sets the command that a failure gives for replaying it; `{seed}` stands for the seed.
    pub fn replay_with(mut self, command: &str) -> Self {
        self.replay = command.into();
        self
    }

    /// Calls `progress` with the runs done and the runs in all, after each run.
    pub fn on_progress(mut self, progress: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(progress));
        self
    }

    /// Makes the runs, and shrinks the first failure.
    pub fn run(&self, sim: &Sim) -> Report {
        #[expect(clippy::disallowed_methods, reason = "only reported")]
        let started = std::time::Instant::now();
        let mut report = Report::new(sim);
        // On a thread of its own, because the caller's may be inside a tokio runtime.
        let trouble = sim.mistake().or_else(|| {
            thread::scope(|scope| {
                let thread = thread::Builder::new().stack_size(STACK_BYTES);
                match thread.spawn_scoped(scope, || self.search(sim, &mut report)) {
                    Ok(thread) => {
                        thread.join().err().map(|_| "an end-state function panicked".into())
                    }
                    Err(error) => Some(format!("no thread could be started: {error}")),
                }
            })
        });
        if let Some(message) = trouble {
            let (invariant, subject) = (SCENARIO_RUNS.into(), String::new());
            let violation = Violation { invariant, subject, message, at: Moment::START };
            report.failures.push(Failure { seed: 0, violation, replay: String::new() });
        }
        report.wall_time = started.elapsed();
        report
    }

    fn search(&self, sim: &Sim, report: &mut Report) {
        let (judge, first) = (Judge::new(sim), self.first_seed.unwrap_or(1));
        let survey =
            judge.run(&Plan::fault_free(if self.crash_every_write { first } else { SURVEY_SEED }));
        let crashes =
            if self.crash_every_write { Plan::crashes(first, &survey.beats) } else { Vec::new() };
        let total = if self.crash_every_write {
            crashes.len() as u64
        } else {
            self.seeds.unwrap_or(sim.seeds)
        };
        let (offset, stride) = self.shard.map_or((0, 1), |(index, count)| (index, count.get()));
        let count =
            usize::try_from(total.saturating_sub(offset).div_ceil(stride)).unwrap_or(usize::MAX);
        let plan = |index: usize| {
            let number = offset + index as u64 * stride;
            let crash = crashes.get(number as usize).cloned();
            crash.unwrap_or_else(|| Plan::random(first.wrapping_add(number), sim, &survey.beats))
        };

        let (next, results) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
        let jobs =
            self.jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get);
        thread::scope(|scope| {
            let work = || {
                while let Some(index) =
                    Some(next.fetch_add(1, Ordering::Relaxed)).filter(|it| *it < count)
                {
                    let Outcome { violation, hash, fired, marks, ended, .. } =
                        judge.run(&plan(index));
                    let mut results = results.lock().unwrap_or_else(PoisonError::into_inner);
                    results.insert(
                        index,
                        Outcome { violation, hash, fired, marks, ended, ..Outcome::default() },
                    );
                    self.progress.iter().for_each(|progress| progress(results.len(), count));
                }
            };
            let helpers =
                (1..jobs.min(count)).map(|_| thread::Builder::new().stack_size(STACK_BYTES));
            helpers.for_each(|helper| drop(helper.spawn_scoped(scope, work)));
            work();
        });

        let results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        let replay = |seed: u64| self.replay.replace("{seed}", &seed.to_string());
        for (index, outcome) in &results {
            report.add(outcome, plan(*index).seed, replay);
        }
        let failed = results.iter().find(|(_, outcome)| outcome.violation.is_some());
        let Some((index, earlier)) = failed.or(results.first_key_value()) else {
            return report.tell(survey, first, replay);
        };
        let plan = plan(*index);
        let again = judge.run(&plan);
        report.deterministic = again.hash == earlier.hash;
        match failed {
            Some(_) if again.violation.is_some() => {
                report.story = Story::of(judge.shrink(plan, again))
            }
            Some(_) => {}
            // Asked for one seed, show that seed; otherwise what the scenario does undisturbed.
            None if count == 1 && survey.violation.is_none() => report.story = Story::of(again),
            None => report.tell(survey, first, replay),
        }
    }
}
