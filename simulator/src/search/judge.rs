//! Running one plan to a verdict, and shrinking a plan that fails.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use crate::{
    Fault, Sim,
    faults::Plan,
    oracles::Reference,
    run::{Outcome, simulate},
};

/// Enough runs to see what a controller leaves to chance. Their seeds are nobody else's.
const REFERENCE_SEEDS: [u64; 3] = [u64::MAX, u64::MAX - 1, u64::MAX - 2];

pub(super) struct Judge<'a> {
    sim: &'a Sim,
    /// By the changes of goal that they include.
    references: Mutex<BTreeMap<Vec<Fault>, Arc<OnceLock<Reference>>>>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(sim: &'a Sim) -> Self {
        Self { sim, references: Mutex::default() }
    }

    pub(super) fn run(&self, plan: &Plan) -> Outcome {
        let mut outcome = simulate(self.sim, plan);
        if outcome.violation.is_some() || outcome.fired.is_empty() {
            return outcome;
        }
        let mut at_rest: Vec<_> =
            outcome.fired.iter().map(|it| it.fault).filter(|it| it.changes_the_goal()).collect();
        at_rest.sort();
        let mut references = self.references.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = references.entry(at_rest.clone()).or_default().clone();
        drop(references);
        let reference = slot.get_or_init(|| {
            let run = |seed| {
                simulate(self.sim, &Plan { seed, faults: Vec::new(), at_rest: at_rest.clone() })
            };
            let sound = REFERENCE_SEEDS.map(run).into_iter().filter(|it| it.violation.is_none());
            Reference(sound.map(|it| it.footprint).collect())
        });
        outcome.violation = reference.judge(&outcome.footprint, self.sim, outcome.ended);
        outcome
    }

    /// Drops faults for as long as the same invariant still breaks.
    pub(super) fn shrink(&self, mut plan: Plan, mut outcome: Outcome) -> Outcome {
        let invariant =
            |outcome: &Outcome| outcome.violation.as_ref().map(|it| it.invariant.clone());
        let mut chunk = plan.faults.len();
        while chunk > 0 {
            let before = plan.faults.len();
            let mut start = 0;
            while start < plan.faults.len() {
                let mut smaller = plan.clone();
                smaller.faults.drain(start..(start + chunk).min(plan.faults.len()));
                match self.run(&smaller) {
                    attempt if invariant(&attempt) == invariant(&outcome) => {
                        (plan, outcome) = (smaller, attempt)
                    }
                    _ => start += chunk,
                }
            }
            // One at a time is repeated until it gains nothing.
            chunk = if chunk == 1 && plan.faults.len() < before { 1 } else { chunk / 2 };
        }
        outcome
    }
}
