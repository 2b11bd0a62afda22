//! Running one plan to a verdict, and shrinking a plan that fails.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use super::last_words::simulate;
use crate::{
    Fault, Oracle, Sim,
    faults::{Cue, Plan},
    oracles::{Baseline, Footprint, Reference},
    run::{Checkpoint, Outcome, Part, Start},
};

/// Enough runs to see what a controller leaves to chance. Their seeds are nobody else's.
const REFERENCE_SEEDS: [u64; 3] = [u64::MAX, u64::MAX - 1, u64::MAX - 2];
/// The seed of the run that shows where faults can be placed.
pub(super) const SURVEY_SEED: u64 = 0;

/// Each is run when it is first needed. One that fails leaves no footprint.
#[derive(Default)]
struct References {
    usual: [OnceLock<Option<Footprint>>; REFERENCE_SEEDS.len()],
    shifted: OnceLock<Option<Footprint>>,
}

pub(super) struct Judge<'a> {
    sim: &'a Sim,
    /// By the changes of goal that they include.
    references: Mutex<BTreeMap<Vec<Fault>, Arc<References>>>,
    pub(super) checkpoints: Vec<Checkpoint>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(sim: &'a Sim) -> Self {
        Self { sim, references: Mutex::default(), checkpoints: Vec::new() }
    }

    /// Makes the run without faults, and keeps checkpoints of it: all over, or only the one at a cue.
    pub(super) fn record(&mut self, only: Option<&Cue>) -> Outcome {
        let mut outcome =
            simulate_fairly(self.sim, &Plan::fault_free(SURVEY_SEED), Start::Recording(only));
        self.checkpoints = std::mem::take(&mut outcome.checkpoints);
        outcome
    }

    pub(super) fn run(&self, plan: &Plan) -> Outcome {
        let checkpoint = self.checkpoints.iter().find(|it| Some(&it.cue) == plan.from.as_ref());
        let mut outcome =
            simulate_fairly(self.sim, plan, checkpoint.map_or(Start::Afresh, Start::From));
        let is_disturbed = !outcome.fired.is_empty() || checkpoint.is_some();
        let Some(footprint) =
            outcome.footprint.take().filter(|_| outcome.violation.is_none() && is_disturbed)
        else {
            return outcome;
        };
        let at_rest = Fault::changes_of_goal(outcome.fired.iter().map(|it| it.planned.fault));
        let mut references = self.references.lock().unwrap_or_else(PoisonError::into_inner);
        let slots = references.entry(at_rest.clone()).or_default().clone();
        drop(references);
        let run = |seed, is_shifted| {
            let plan = Plan { at_rest: at_rest.clone(), is_shifted, ..Plan::fault_free(seed) };
            Some(simulate_fairly(self.sim, &plan, Start::Afresh))
                .filter(|it| it.violation.is_none())?
                .footprint
        };
        let (mut reference, unwaived) = (Reference::default(), outcome.waivers.clone());
        for (slot, seed) in slots.usual.iter().zip(REFERENCE_SEEDS) {
            reference.runs.extend(slot.get_or_init(|| run(seed, false)));
            outcome.waivers = unwaived.clone();
            outcome.violation =
                reference.judge(&footprint, self.sim, &mut outcome.waivers, outcome.ended);
            // Another could only excuse more.
            if !reference.runs.is_empty()
                && outcome.violation.is_none()
                && outcome.waivers.used == unwaived.used
            {
                break;
            }
        }
        if outcome.violation.as_ref().is_some_and(|it| it.invariant == Oracle::SameEndState.name())
        {
            reference.shifted =
                slots.shifted.get_or_init(|| run(REFERENCE_SEEDS[0], true)).as_ref();
            outcome.violation =
                reference.judge(&footprint, self.sim, &mut outcome.waivers, outcome.ended);
        }
        outcome
    }

    /// Drops faults for as long as the same invariant still breaks. Those that are left are tied
    /// to the events at which they struck.
    pub(super) fn shrink(&self, mut plan: Plan, mut outcome: Outcome) -> (Plan, Outcome) {
        plan.faults = outcome.as_struck();
        let mut chunk = plan.faults.len();
        while chunk > 0 {
            let before = plan.faults.len();
            let mut start = 0;
            while start < plan.faults.len() {
                let mut smaller = plan.clone();
                smaller.faults.drain(start..(start + chunk).min(plan.faults.len()));
                match self.run(&smaller) {
                    attempt if attempt.invariant() == outcome.invariant() => {
                        (plan.faults, outcome) = (attempt.as_struck(), attempt)
                    }
                    _ => start += chunk,
                }
            }
            // One at a time is repeated until it gains nothing.
            chunk = if chunk == 1 && plan.faults.len() < before { 1 } else { chunk / 2 };
        }
        (plan, outcome)
    }
}

/// A restart is to blame only for what would not have followed without it.
pub(super) fn simulate_fairly(sim: &Sim, plan: &Plan, start: Start) -> Outcome {
    let outcome = simulate(sim, plan, start);
    let Some(step) = outcome.blamed_step else { return outcome };
    let mut plan = Plan { omitted_step: Some(step), ..plan.clone() };
    let scratch = Baseline::default();
    let afresh = if sim.is_in_real_time() {
        Start::InRealTime(&scratch, Part::Reference)
    } else {
        Start::Afresh
    };
    if simulate(sim, &plan, afresh).blamed_step != Some(step) {
        return outcome;
    }
    plan.busy_steps.extend(plan.omitted_step.take());
    simulate_fairly(sim, &plan, start)
}
