//! Making the one run of a fault plan.

use super::{judge::Judge, on_own_thread, real_time::RealJudge};
use crate::{
    FaultPlan, Report, Sim,
    world::{PLAN_FIRES, SCENARIO_RUNS},
};

pub(super) fn replay(sim: &Sim, file: &FaultPlan) -> Report {
    on_own_thread(sim, |report| {
        let (mut judge, plan) = match file.resolve(&sim.known_faults()) {
            Ok(plan) => (Judge::new(sim), plan),
            Err(mistake) => return report.fail(SCENARIO_RUNS, mistake),
        };
        if let Some(cue) = &plan.from {
            if !sim.is_in_real_time() {
                judge.record(Some(cue));
            }
            if judge.checkpoints.is_empty() {
                return report.fail(
                    PLAN_FIRES,
                    format!("the episode cannot start, since there is no checkpoint at {cue}"),
                );
            }
        }
        let (plan, outcome) = match sim.is_in_real_time() {
            true => RealJudge::new(sim).replay(plan),
            false => (plan.clone(), judge.run(&plan)),
        };
        report.add(&plan, &outcome, String::new());
        let missed =
            (0..plan.faults.len()).find(|index| outcome.fired.iter().all(|it| it.index != *index));
        if let Some(missed) = missed.map(|it| &plan.faults[it]).filter(|_| report.passed()) {
            report.fail(
                PLAN_FIRES,
                format!("{} never struck; it waits for {}", missed.fault.name(), missed.cue),
            );
        }
        report.keep(sim, plan, outcome);
    })
}
