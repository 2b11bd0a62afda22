//! A search in real time. Its runs mostly wait, so many go side by side, and no two go quite alike.

use std::{
    collections::BTreeMap,
    num::NonZero,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use super::{
    Search,
    campaign::Campaign,
    cores,
    judge::{SURVEY_SEED, simulate_fairly},
    pool::{Order, side_by_side},
    survey_of,
};
use crate::{
    Fault, Oracle, Report, Sim,
    faults::Plan,
    oracles::Baseline,
    report::Story,
    run::{Outcome, Part, Start},
    world::SCENARIO_RUNS,
};

const RUNS_A_CORE: usize = 24;
/// The first shows where faults can be placed.
const REFERENCES: [Part; 3] = [Part::Reference, Part::Reference, Part::RestartedReference];
/// Made only once a run seems to differ. They come later, and so also show what copies the time.
const SECOND_OPINIONS: [Part; 4] = [Part::Reference; 4];
const SHRINKING_ROUNDS: usize = 3;
const REPLAYS: usize = 4;

impl Search {
    pub(super) fn search_in_real_time(&self, sim: &Sim, report: &mut Report) {
        let judge = RealJudge::new(sim);
        let (calm_plan, mut calm) = judge.survey();
        report.note_reach(&calm);
        let replay = self.replay_command(&Plan::fault_free(self.first_seed.unwrap_or(1)));
        if calm.violation.is_some() {
            return report.tell(sim, calm_plan, calm, replay);
        }
        let survey = survey_of(sim, &mut calm).in_real_time(sim.haste());
        let mut campaign = Campaign::new(self, sim, report, &survey, Vec::new());
        let (runs, threads) =
            (campaign.runs.end, self.jobs.map_or(cores() * RUNS_A_CORE, NonZero::get));
        self.spread(&mut campaign, threads, Order::AsDone, |plan| judge.run(plan));
        match campaign.witness {
            Some((plan, outcome)) if outcome.violation.is_some() => {
                let (plan, outcome) = judge.shrink(plan, outcome);
                report.keep(sim, plan, outcome);
            }
            Some((_, outcome)) if runs == 1 => report.story = Story::of(outcome),
            _ => report.tell(sim, calm_plan, calm, replay),
        }
    }
}

#[derive(Default)]
struct Made {
    references: OnceLock<()>,
    second_opinions: OnceLock<()>,
}

pub(super) struct RealJudge<'a> {
    sim: &'a Sim,
    baseline: Baseline,
    /// What the baseline has, by the changes of goal.
    made: Mutex<BTreeMap<Vec<Fault>, Arc<Made>>>,
}

impl<'a> RealJudge<'a> {
    pub(super) fn new(sim: &'a Sim) -> Self {
        Self { sim, baseline: Baseline::default(), made: Mutex::default() }
    }

    fn made(&self, changes_of_goal: &[Fault]) -> Arc<Made> {
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        made.entry(changes_of_goal.into()).or_default().clone()
    }

    fn simulate(&self, plan: &Plan, part: Part) -> Outcome {
        simulate_fairly(self.sim, plan, Start::InRealTime(&self.baseline, part))
    }

    /// Adds runs without faults to the baseline. Their seeds count down, and so are nobody else's.
    fn refer(&self, first_seed: u64, parts: &[Part], at_rest: &[Fault]) -> Vec<(Plan, Outcome)> {
        let plan = |index| Plan {
            at_rest: at_rest.into(),
            ..Plan::fault_free(first_seed.wrapping_sub(index))
        };
        let jobs: Vec<_> = (0..).map(plan).zip(parts).collect();
        side_by_side(&jobs, |(plan, part)| (plan.clone(), self.simulate(plan, **part)))
    }

    /// A run without faults: one that has failed, if any has.
    fn survey(&self) -> (Plan, Outcome) {
        let calm = self.refer(SURVEY_SEED, &REFERENCES, &[]);
        self.made(&[]).references.set(()).ok();
        calm.into_iter().min_by_key(|(_, outcome)| outcome.violation.is_none()).unwrap_or_default()
    }

    fn run(&self, plan: &Plan) -> Outcome {
        let goal = Fault::changes_of_goal(plan.faults.iter().map(|it| it.fault));
        let made = self.made(&goal);
        made.references.get_or_init(|| drop(self.refer(SURVEY_SEED, &REFERENCES, &goal)));
        let mut outcome = self.simulate(plan, Part::Trial);
        let comparisons =
            [Oracle::SameEndState, Oracle::NoExtraDeletions].map(|it| Some(it.name()));
        let differs = comparisons.contains(&outcome.invariant());
        let Some((rest, footprint)) = outcome.last_rest.take().filter(|_| differs) else {
            return outcome;
        };
        let first_seed = SURVEY_SEED.wrapping_sub(REFERENCES.len() as u64);
        made.second_opinions.get_or_init(|| drop(self.refer(first_seed, &SECOND_OPINIONS, &goal)));
        match self.baseline.judge(&rest, &footprint, self.sim, &mut outcome.waivers, outcome.ended)
        {
            Some(violation) => Outcome { violation: Some(violation), ..outcome },
            None => self.simulate(plan, Part::Trial),
        }
    }

    /// Tries no fault, each alone, and all but each, side by side. It goes on with the fewest that break the same.
    fn shrink(&self, mut plan: Plan, mut outcome: Outcome) -> (Plan, Outcome) {
        plan.faults = outcome.as_struck();
        for _ in 0..SHRINKING_ROUNDS {
            let count = plan.faults.len();
            if count <= 1 || outcome.invariant() == Some(SCENARIO_RUNS) {
                break;
            }
            let alone = plan.faults.chunks(1).map(Vec::from);
            let without = |it| [&plan.faults[..it], &plan.faults[it + 1..]].concat();
            let fewer = [Vec::new()]
                .into_iter()
                .chain(alone)
                .chain((0..count).filter(|_| count > 2).map(without));
            let plans: Vec<_> = fewer.map(|faults| Plan { faults, ..plan.clone() }).collect();
            let attempts = side_by_side(&plans, |it| self.run(it)).into_iter();
            let alike = attempts.filter(|it| it.invariant() == outcome.invariant());
            let Some(smallest) = alike.min_by_key(|it| it.fired.len()) else { break };
            (plan.faults, outcome) = (smallest.as_struck(), smallest);
        }
        (plan, outcome)
    }

    /// Of several tries, one that fails, or else the one in which most of the faults strike.
    pub(super) fn replay(&self, plan: Plan) -> (Plan, Outcome) {
        let (calm_plan, calm) = self.survey();
        if calm.violation.is_some() {
            return (calm_plan, calm);
        }
        let tries = side_by_side(&[&plan; REPLAYS], |it| self.run(it)).into_iter();
        let best = tries.max_by_key(|it| (it.violation.is_some(), it.fired.len()));
        (plan, best.unwrap_or_default())
    }
}
