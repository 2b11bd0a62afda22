//! One run: a world, its processes and a plan of faults, driven from event to event.

mod fleet;
mod injection;
mod instance;
mod network;
pub(crate) mod panics;
pub(crate) mod process;
mod script;

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use self::{
    fleet::{End, Member},
    instance::Exited,
    process::Message,
};
use crate::{
    Moment, Oracle, Sim, Violation, World, controllers,
    faults::{Plan, Planned},
    oracles::{Footprint, RequestRates},
    time::EPOCH,
    world::journal::Entry,
};

/// With several processes, how far one may run ahead of the others. It can see what they do that
/// much later, as if over a slow network.
const LOOKAHEAD: Duration = Duration::from_millis(500);

type Task<'a> = Box<dyn FnOnce(&mut Run<'a>) + 'a>;

pub(crate) struct Run<'a> {
    sim: &'a Sim,
    plan: &'a Plan,
    world: World,
    members: Vec<Member>,
    tasks: BTreeMap<(Moment, u64), Task<'a>>,
    scheduled: u64,
    /// Faults are placed by counting beats: steps, and writes by processes.
    beats: Vec<Beat>,
    has_rested: bool,
    /// The member that wrote last, and so the one worth disturbing.
    leader: usize,
    /// Until then a step or a fault is still to come or under way.
    busy_until: Moment,
    /// Whether the faults are over, and only the oracles' own probing is left.
    closing: bool,
    /// The store's version just before each beat: the pasts that a controller might act on again.
    pasts: Vec<u64>,
    /// Steps that can be undone, and whose turn has come.
    undoable: Vec<usize>,
    last_idle_write: Option<(Moment, String)>,
    rates: RequestRates,
    fired: Vec<Planned>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Beat {
    Write,
    /// The index of a step.
    Step(usize),
    /// The cluster has come to rest for the first time.
    Rest,
}

/// What a run leaves behind.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) violation: Option<Violation>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) hash: u64,
    pub(crate) beats: Vec<Beat>,
    pub(crate) fired: Vec<Planned>,
    pub(crate) marks: Vec<String>,
    pub(crate) footprint: Footprint,
    pub(crate) ended: Moment,
}

pub(crate) fn simulate(sim: &Sim, plan: &Plan) -> Outcome {
    panics::capture();
    // kube's own back-off draws its jitter from here.
    fastrand::seed(plan.seed);
    let models = [controllers::manager(), controllers::nodes(), sim.models.clone()].concat();
    let mut run = Run {
        sim,
        plan,
        world: World::new(plan.seed, EPOCH, models),
        members: Vec::new(),
        tasks: BTreeMap::new(),
        scheduled: 0,
        beats: Vec::new(),
        has_rested: false,
        leader: 0,
        busy_until: Moment::START,
        closing: false,
        pasts: Vec::new(),
        undoable: Vec::new(),
        last_idle_write: None,
        rates: RequestRates::default(),
        fired: Vec::new(),
    };
    if catch_unwind(AssertUnwindSafe(|| run.play())).is_err() {
        run.world.journal.open = true;
        let message = panics::take().unwrap_or_default();
        run.world.violate(
            crate::oracles::SCENARIO_RUNS,
            "",
            format!("a model, step or check panicked: {message}"),
        );
    }
    let Run { mut world, beats, fired, .. } = run;
    let journal = std::mem::take(&mut world.journal);
    Outcome {
        footprint: Footprint::of(&world, &journal, sim),
        violation: journal.violation,
        entries: journal.entries,
        hash: journal.hash,
        marks: journal.marks.into_iter().collect(),
        beats,
        fired,
        ended: world.now(),
    }
}

impl<'a> Run<'a> {
    fn failed(&self) -> bool {
        self.world.journal.violation.is_some()
    }

    fn at(&mut self, moment: Moment, task: impl FnOnce(&mut Self) + 'a) {
        self.scheduled += 1;
        self.tasks.insert((moment, self.scheduled), Box::new(task));
    }

    fn after(&mut self, delay: Duration, task: impl FnOnce(&mut Self) + 'a) {
        self.at(self.world.now() + delay, task);
    }

    fn stay_busy(&mut self, span: Duration) {
        self.busy_until = self.busy_until.max(self.world.now() + span);
    }

    fn next_due(&self) -> Option<Moment> {
        let task = self.tasks.first_key_value().map(|((at, _), _)| *at);
        task.into_iter().chain(self.world.next_due()).min()
    }

    fn run_until(&mut self, limit: Moment) {
        while !self.failed() {
            let mut horizon = self.next_due().map_or(limit, |due| due.min(limit));
            if self.members.iter().filter(|member| member.is_running()).count() > 1 {
                horizon = horizon.min(self.world.now() + LOOKAHEAD);
            }
            // A process that sends something brings the next event forward: look again.
            if (0..self.members.len()).any(|index| self.catch_up(index, horizon)) {
                continue;
            }
            if self.world.step(horizon) {
                continue;
            }
            match self.tasks.first_entry().filter(|first| first.key().0 <= horizon) {
                Some(first) => first.remove()(self),
                None if horizon == limit => return,
                None => {}
            }
        }
    }

    /// Runs a member towards `horizon`, and returns whether it did something on the way.
    fn catch_up(&mut self, index: usize, horizon: Moment) -> bool {
        let member = &mut self.members[index];
        let behind = member.instance.as_mut().filter(|it| !member.paused && it.local < horizon);
        let Some(instance) = behind else { return false };
        let exited = instance.run_until(horizon);
        let (sent, local) = (std::mem::take(&mut *instance.port.outbox()), instance.local);
        let acted = exited.is_some() || !sent.is_empty();
        let (name, life) = (member.name.clone(), member.life);
        if let Some(message) = panics::take() {
            self.world.violate(Oracle::NoPanic.name(), &name, message);
        }
        for (at, message) in sent {
            match message {
                Message::Request(request) => self.carry(index, at, *request),
                Message::Call(call) => self.at(at + Duration::from_millis(1), move |run| {
                    if run.members[index].was_alive(life, at) {
                        call(&mut run.world);
                    }
                }),
                Message::Effect(what, call) => self.at(at + Duration::from_millis(1), move |run| {
                    if run.members[index].was_alive(life, at) {
                        run.effect(index, &what, call);
                    }
                }),
            }
        }
        match exited {
            Some(Exited::Returned(failure)) => self.end(index, local, End::Exit(failure)),
            Some(Exited::Spinning) => {
                self.world.violate(
                    Oracle::NoHotLoop.name(),
                    &name,
                    "it keeps running without ever waiting",
                );
                self.end(index, local, End::Killed("is killed"));
            }
            None => {}
        }
        acted
    }

    fn name_of(&self, index: usize) -> Arc<str> {
        self.members[index].name.clone()
    }
}
