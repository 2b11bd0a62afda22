//! Running many plans on many cores.

mod aim;
mod campaign;
mod judge;
mod last_words;
mod pool;
mod real_time;
mod replay;
mod shortcuts;

use std::{
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use self::{
    campaign::Campaign,
    judge::{Judge, SURVEY_SEED},
    pool::Order,
};
use crate::{
    Report, Sim,
    faults::{Plan, Survey},
    report::Story,
    run::Outcome,
    world::SCENARIO_RUNS,
};

/// A waiver that no run has needed gets up to this many times the runs again, before it counts as idle.
const BENEFIT_OF_THE_DOUBT: u64 = 4;

/// Which runs of a [`Sim`] to make, and on how many threads.
#[derive(Clone, Default)]
#[must_use]
pub struct Search {
    seeds: Option<u64>,
    episodes: u64,
    first_seed: Option<u64>,
    stops_early: bool,
    time_limit: Option<Duration>,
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

    /// Adds episodes: short runs with faults, each from a checkpoint of the run without. Processes
    /// start afresh there, so only whole runs show what a long-lived process gets wrong. There are
    /// none unless every model [names its states](crate::Model::states).
    pub fn episodes(mut self, count: u64) -> Self {
        self.episodes = count;
        self
    }

    /// Ends the search soon after its first failure.
    pub fn stop_at_failure(mut self) -> Self {
        self.stops_early = true;
        self
    }

    /// Begins no more runs after this much real time. How many there are then depends on the machine.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = Some(limit);
        self
    }

    /// Sets the seed to start from. After the first few, the search adds a multiple of ten billion
    /// to each seed, to get the plan that best covers what it has not reached.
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
        on_own_thread(sim, |report| match sim.is_in_real_time() {
            true => self.search_in_real_time(sim, report),
            false => self.search(sim, report),
        })
    }

    fn replay_command(&self, plan: &Plan) -> String {
        let command = self.replay.replace("{seed}", &plan.seed.to_string());
        if plan.from.is_none() && (self.crash_every_write || !plan.is_systematic) {
            command
        } else {
            String::new()
        }
    }

    fn share_of(&self, total: u64) -> u64 {
        self.shard.map_or(total, |(index, count)| total.saturating_sub(index).div_ceil(count.get()))
    }

    fn search(&self, sim: &Sim, report: &mut Report) {
        let (mut judge, first) = (Judge::new(sim), self.first_seed.unwrap_or(1));
        let calm_plan = Plan::fault_free(if self.crash_every_write { first } else { SURVEY_SEED });
        let has_episodes = self.episodes > 0 && !self.crash_every_write;
        let mut calm = if has_episodes { judge.record(None) } else { judge.run(&calm_plan) };
        report.note_reach(&calm);
        let is_sound = calm.violation.is_none();
        judge.checkpoints.retain(|_| is_sound);
        let survey = survey_of(sim, &mut calm);
        let checkpoints = judge.checkpoints.iter().map(|it| it.beat).collect();
        let mut campaign = Campaign::new(self, sim, report, &survey, checkpoints);
        let runs = campaign.runs.end;
        self.work(&mut campaign, &judge);
        if is_sound && self.is_whole(sim) && !self.look_for_waivers(sim, &mut campaign, &judge) {
            return;
        }

        let witness = campaign.witness.map(|(plan, first)| {
            let again = judge.run(&plan);
            report.deterministic = again.hash == first.hash;
            (plan, again)
        });
        match witness {
            Some((plan, outcome)) if outcome.violation.is_some() => {
                let (plan, outcome) = judge.shrink(plan, outcome);
                report.keep(sim, plan, outcome);
            }
            Some(_) if !report.passed() => {}
            // Asked for one seed, show that seed; otherwise what the scenario does undisturbed.
            Some((_, outcome)) if runs == 1 && is_sound => report.story = Story::of(outcome),
            _ => report.tell(sim, calm_plan, calm, self.replay_command(&Plan::fault_free(first))),
        }
    }

    /// Whether it makes all the runs that the simulation asks for.
    fn is_whole(&self, sim: &Sim) -> bool {
        let seeds = self.seeds.unwrap_or(sim.seeds);
        self.shard.is_none()
            && self.time_limit.is_none()
            && !self.crash_every_write
            && seeds >= sim.seeds
            && (self.first_seed.is_none() || seeds > 1)
    }

    /// Makes more runs while some waiver has not been needed. If it never is, it fails the search and returns false.
    fn look_for_waivers(&self, sim: &Sim, campaign: &mut Campaign, judge: &Judge) -> bool {
        let idle = |report: &Report| report.idle_waiver(sim).filter(|_| report.passed());
        let runs = campaign.runs.end;
        for round in 1..=BENEFIT_OF_THE_DOUBT {
            if idle(campaign.report).is_some() && !campaign.survey.has_no_faults() {
                campaign.runs = round * runs..(round + 1) * runs;
                self.work(campaign, judge);
            }
        }
        let Some(waiver) = idle(campaign.report) else { return true };
        let advice = format!("no run needs {waiver}; remove that, or give the scenario more seeds");
        campaign.report.fail(SCENARIO_RUNS, advice);
        false
    }

    fn work(&self, campaign: &mut Campaign, judge: &Judge) {
        let run = |plan: &Plan| Outcome { entries: Vec::new(), ..judge.run(plan) };
        self.spread(campaign, self.jobs.map_or_else(cores, NonZero::get), Order::AsPlanned, run);
    }

    fn spread(
        &self,
        campaign: &mut Campaign,
        threads: usize,
        order: Order,
        run: impl Fn(&Plan) -> Outcome + Sync,
    ) {
        let count = campaign.runs.clone().count() + campaign.episodes.clone().count();
        let (done, started) = (AtomicUsize::new(0), campaign.report.started);
        pool::work(campaign, threads.min(count), order, |(plan, _)| {
            let outcome = run(plan);
            let done = done.fetch_add(1, Ordering::Relaxed) + 1;
            self.progress.iter().for_each(|progress| progress(done, count));
            (outcome, started.elapsed())
        });
    }
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

fn survey_of(sim: &Sim, calm: &mut Outcome) -> Survey {
    let mut kinds = sim.enabled_faults();
    kinds.retain(|it| calm.has_webhooks || !it.strikes_webhooks());
    Survey::new(std::mem::take(&mut calm.beats), kinds, |step| sim.steps[step].1.undo.is_some())
}

/// The caller's thread may be inside a tokio runtime.
fn on_own_thread(sim: &Sim, task: impl FnOnce(&mut Report) + Send) -> Report {
    let mut report = Report::new(sim);
    let trouble = sim.mistake().or_else(|| {
        thread::scope(|scope| {
            match thread::Builder::new()
                .stack_size(pool::STACK_BYTES)
                .spawn_scoped(scope, || task(&mut report))
            {
                Ok(thread) => thread.join().err().map(|_| "an end-state function panicked".into()),
                Err(error) => Some(format!("no thread could be started: {error}")),
            }
        })
    });
    trouble.into_iter().for_each(|message| report.fail(SCENARIO_RUNS, message));
    report.wall_time = report.started.elapsed();
    report
}
