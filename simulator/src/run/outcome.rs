//! Making a run, and what it leaves behind.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use super::{
    Checkpoint, Run, Strike,
    episode::Checkpoints,
    panics,
    real_time::{Holders, Part, RealTime, Secrets},
};
use crate::{
    Model, Moment, RightsUsed, Sim, Violation, World, controllers,
    faults::{Beat, Cue, Cues, Plan, Planned},
    io_driver,
    oracles::{Baseline, Environments, Footprint, Rest},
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
    InRealTime(&'a Baseline, Part),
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
    /// In real time: where it last came to rest, and how.
    pub(crate) last_rest: Option<(Rest, Footprint)>,
    /// Whether something was amiss at a rest until the processes were restarted.
    pub(crate) needed_a_restart: bool,
    /// Whether the API server has called a process.
    pub(crate) has_webhooks: bool,
    pub(crate) checkpoints: Vec<Checkpoint>,
    pub(crate) began: Moment,
    pub(crate) ended: Moment,
}

impl Outcome {
    /// The name of what it has broken.
    pub(crate) fn invariant(&self) -> Option<&str> {
        self.violation.as_ref().map(|it| it.invariant.as_str())
    }

    /// Its faults, tied to the events at which they struck.
    pub(crate) fn as_struck(&self) -> Vec<Planned> {
        self.fired.iter().map(|it| it.planned.clone()).collect()
    }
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
    let mut run = resumed.unwrap_or_else(|| begin(sim, plan, start));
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
    run.merge_log();
    let Run {
        mut world,
        beats,
        mut fired,
        blamed_step,
        is_braked,
        restores,
        checkpoints,
        real_time,
        calls,
        ..
    } = run;
    let (last_rest, needed_a_restart) =
        real_time.map(|it| (it.last_rest, it.needed_a_restart)).unwrap_or_default();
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
        last_rest,
        needed_a_restart,
        has_webhooks: calls.were_made,
        beats,
        fired,
        began,
    }
}

fn begin<'a>(sim: &'a Sim, plan: &'a Plan, start: Start<'a>) -> Run<'a> {
    let real_time = match start {
        Start::InRealTime(baseline, part) => Some(RealTime::new(baseline, part)),
        _ => None,
    };
    let built_in = controllers::manager().into_iter().filter(|it| !sim.replaced.contains(&it.0));
    let observers = real_time.iter().flat_map(|_| -> [Arc<dyn Model>; 3] {
        [Arc::new(Environments), Arc::new(Holders), Arc::new(Secrets)]
    });
    let models = observers
        .chain(built_in.map(|it| it.1))
        .chain(controllers::nodes())
        .chain(sim.models.clone());
    let epoch = real_time.as_ref().map_or(EPOCH + plan.lateness(), |it| it.epoch);
    let mut world = World::new(plan.seed, epoch, models.collect());
    world.server.store.skip_versions(u64::from(plan.is_shifted) * 111_111);
    world.haste = sim.haste();
    (world.server.calls.can_be_made, world.server.calls.is_unserved) = (true, real_time.is_none());
    Run { real_time, ..Run::new(sim, plan, world, Cues::default()) }
}
