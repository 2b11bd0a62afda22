//! One run: a world, its processes and a plan of faults, driven from event to event.

mod beats;
mod calls;
mod episode;
mod fleet;
mod injection;
mod instance;
mod network;
mod outcome;
pub(crate) mod panics;
mod real_time;
mod restore;
mod running;
mod script;
mod steps;
pub(crate) mod turns;
mod wording;
mod write_faults;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

pub(crate) use self::{
    beats::Strike,
    episode::Checkpoint,
    outcome::{Outcome, Start, simulate},
    real_time::Part,
};
use self::{
    calls::Calls,
    episode::Checkpoints,
    fleet::{End, Member},
    instance::Exited,
    network::{Flight, Landed},
    real_time::RealTime,
    running::Running,
    wording::Words,
};
use crate::{
    Moment, Oracle, Sim, World,
    api::ApiServer,
    faults::{Beat, Countdown, Cues, Plan, Sort},
    oracles::RequestRates,
    process::Message,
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
    /// How often a process has been run.
    turns: u64,
    cues: Cues,
    beats: Vec<Beat>,
    /// The plan's faults that are not due yet, by index.
    waiting: Vec<(usize, Countdown)>,
    fired: Vec<Strike>,
    /// Whether each step has been taken.
    taken: Vec<bool>,
    /// The steps that are due, but wait for the first of them to be possible.
    held: VecDeque<usize>,
    /// How many steps wait for a webhook. No other begins meanwhile.
    steps_under_way: u32,
    /// Steps that can be undone, and whose turn has come.
    undoable: Vec<usize>,
    /// A step after which a process restarted a workload.
    blamed_step: Option<usize>,
    has_rested: bool,
    /// How many of the plan's changes at rest have been made.
    changed_at_rest: usize,
    /// Whether an episode has been cut short.
    is_braked: bool,
    /// Whether the faults are over, and only the oracles' own probing is left.
    closing: bool,
    /// The member that wrote last, and so the one worth disturbing.
    leader: usize,
    /// Until then a step or a fault is under way.
    busy_until: Moment,
    /// Until then a write or a fault is on its way. Steps go on meanwhile, since nobody can know of it.
    in_flight_until: Moment,
    /// Until then a step is replacing processes.
    staff_settles: Moment,
    /// Added to the number in each identity.
    earlier_lives: usize,
    /// The store's version just before each beat: the pasts that a controller might act on again.
    pasts: Vec<u64>,
    /// Set once clocks are unequal, for processes that are added later.
    clock_dice: Option<fastrand::Rng>,
    backup: Option<ApiServer>,
    restores: u32,
    last_idle_write: Option<(Moment, String)>,
    rates: RequestRates,
    calls: Calls,
    /// The requests that wait for a webhook.
    suspended: Vec<(Flight, Landed)>,
    checkpoints: Option<Checkpoints>,
    real_time: Option<RealTime<'a>>,
    /// How many requests have been sent.
    requests: u64,
}

impl<'a> Run<'a> {
    fn new(sim: &'a Sim, plan: &'a Plan, world: World, cues: Cues) -> Self {
        Self {
            waiting: plan
                .faults
                .iter()
                .map(|it| cues.countdown(&it.cue, it.later_by))
                .enumerate()
                .collect(),
            taken: vec![false; sim.steps.len()],
            sim,
            plan,
            world,
            cues,
            members: Vec::new(),
            tasks: BTreeMap::new(),
            scheduled: 0,
            turns: 0,
            beats: Vec::new(),
            fired: Vec::new(),
            held: VecDeque::new(),
            steps_under_way: 0,
            undoable: Vec::new(),
            blamed_step: None,
            has_rested: false,
            changed_at_rest: 0,
            is_braked: false,
            closing: false,
            leader: 0,
            busy_until: Moment::START,
            in_flight_until: Moment::START,
            staff_settles: Moment::START,
            earlier_lives: 0,
            pasts: Vec::new(),
            clock_dice: None,
            backup: None,
            restores: 0,
            last_idle_write: None,
            rates: RequestRates::default(),
            calls: Calls::default(),
            suspended: Vec::new(),
            checkpoints: None,
            real_time: None,
            requests: 0,
        }
    }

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
        self.world.journal.progress.start_again();
    }

    fn next_due(&self) -> Option<Moment> {
        let task = self.tasks.first_key_value().map(|((at, _), _)| *at);
        task.into_iter().chain(self.world.next_due()).min()
    }

    fn run_until(&mut self, limit: Moment) {
        let mut seen = None;
        while !self.failed() {
            if seen.replace(self.world.journal.count) != Some(self.world.journal.count) {
                self.take_due_steps();
                self.consider_checkpoint();
            }
            self.make_calls();
            let mut horizon = self.next_due().map_or(limit, |due| due.min(limit));
            if self.members.iter().filter(|member| member.is_running()).count() > 1 {
                horizon = horizon.min(self.world.now() + LOOKAHEAD);
            }
            // A process that sends something brings the next event forward: look again.
            if (0..self.members.len()).any(|index| self.catch_up(index, horizon))
                || self.wait_for_news(horizon)
            {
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
        let behind = member
            .instance
            .as_mut()
            .and_then(Running::inside)
            .filter(|it| !member.paused && it.local < horizon);
        let Some(instance) = behind else { return false };
        if self.plan.fatal_turn == Some(self.turns) {
            let message = "it calls process::exit, which ends the whole simulation; return an error from its main instead";
            self.world.violate(Oracle::NoPanic.name(), &member.name, message);
            return true;
        }
        let exited = turns::take(self.turns, || instance.run_until(horizon));
        self.turns += 1;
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
                Message::Serves => self.world.server.calls.is_unserved = false,
                Message::Answer(call, reply) => {
                    self.at(at + Duration::from_millis(1), move |run| {
                        if run.members[index].was_alive(life, at) {
                            run.note_reply(&call, reply);
                        }
                    })
                }
                Message::Mark(label) => self.at(at + Duration::from_millis(1), move |run| {
                    if run.members[index].was_alive(life, at) {
                        run.world.journal.marks.insert(label.clone());
                        run.beat(Sort::Mark, Words::plain(label));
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
