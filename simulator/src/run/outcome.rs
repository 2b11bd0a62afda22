//! Making a run, and what it leaves behind.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
};

use super::{Checkpoint, Run, Strike, episode::Checkpoints, panics};
use crate::{
    Moment, RightsUsed, Sim, Violation, World, controllers,
    faults::{Beat, Cue, Cues, Plan},
    io_driver,
    oracles::Footprint,
    time::EPOCH,
    world::journal::Entry,
    world::{SCENARIO_RUNS, Waivers},
};

#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    Afresh,
    /// Afresh, taking checkpoints all over, or only the one at a cue.
    Recording(Option<&'a Cue>),
    From(&'a Checkpoint),
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) violation: Option<Violation>,
    pub(crate) blamed_step: Option<usize>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) hash: u64,
    pub(crate) beats: Vec<Beat>,
    /// In the order of the plan.
    pub(crate) fired: Vec<Strike>,
    pub(crate) marks: BTreeSet<String>,
    pub(crate) waivers: Waivers,
    pub(crate) rights: RightsUsed,
    /// None if it has not run to its goal.
    pub(crate) footprint: Option<Footprint>,
    pub(crate) checkpoints: Vec<Checkpoint>,
    pub(crate) began: Moment,
    pub(crate) ended: Moment,
}

pub(crate) fn simulate(sim: &Sim, plan: &Plan, start: Start) -> Outcome {
    let had_driver = sim.io_driver.is_on();
    let outcome = simulate_once(sim, plan, start);
    if had_driver || !outcome.violation.as_ref().is_some_and(io_driver::was_missed) {
        return outcome;
    }
    sim.io_driver.turn_on();
    simulate_once(sim, plan, start)
}

fn simulate_once(sim: &Sim, plan: &Plan, start: Start) -> Outcome {
    panics::capture();
    // kube's own back-off draws its jitter from here.
    fastrand::seed(plan.seed);
    let resumed = match start {
        Start::From(checkpoint) => Run::resume(sim, plan, checkpoint),
        _ => None,
    };
    let is_episode = resumed.is_some();
    let mut run = resumed.unwrap_or_else(|| {
        let models = [controllers::manager(), controllers::nodes(), sim.models.clone()].concat();
        let epoch = EPOCH + jiff::SignedDuration::from_millis(plan.lateness_millis());
        let mut world = World::new(plan.seed, epoch, models);
        world.server.store.skip_versions(u64::from(plan.is_shifted) * 111_111);
        Run::new(sim, plan, world, Cues::default())
    });
    if let Start::Recording(only) = start {
        run.checkpoints = Some(Checkpoints::new(only.cloned()));
    }
    let began = run.world.now();
    if catch_unwind(AssertUnwindSafe(|| if is_episode { run.play_episode() } else { run.play() }))
        .is_err()
    {
        run.world.journal.open = true;
        let message = panics::take().unwrap_or_default();
        run.world.violate(SCENARIO_RUNS, "", format!("a model, step or check panicked: {message}"));
    }
    let Run { mut world, beats, mut fired, blamed_step, is_braked, restores, checkpoints, .. } =
        run;
    let mut journal = std::mem::take(&mut world.journal);
    // What a restore has undone is done again.
    if restores > 0 {
        journal.deletions = Default::default();
    }
    fired.sort_by_key(|it| it.index);
    Outcome {
        footprint: (!is_braked).then(|| Footprint::of(&world, &journal, sim)),
        violation: journal.violation,
        entries: journal.entries,
        hash: journal.hash,
        marks: journal.marks,
        waivers: journal.waivers,
        rights: world.server.access.usage(),
        checkpoints: checkpoints.map(|it| it.taken).unwrap_or_default(),
        ended: world.now(),
        blamed_step,
        beats,
        fired,
        began,
    }
}
