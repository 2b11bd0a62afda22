//! Starting, stopping and replacing processes, as a Deployment and its kubelets would.

use std::{sync::Arc, time::Duration};

use super::{Run, instance::Instance, network::Link, running::Running};
use crate::{
    Actor, Moment,
    process::{Program, Role, clock::Flaw},
    time::EPOCH,
    world::journal::Event,
};

const TERMINATION_GRACE: Duration = Duration::from_secs(30);

/// How a process ends.
pub(super) enum End {
    /// By itself, with this failure if any.
    Exit(Option<String>),
    Killed(&'static str),
}

/// A slot that is kept filled with a running program until it is retired.
pub(super) struct Member {
    pub(super) role: Role,
    pub(super) name: Arc<str>,
    pub(super) instance: Option<Running>,
    /// Counts its starts.
    pub(super) life: usize,
    /// When each earlier life ended.
    ends: Vec<Moment>,
    pub(super) paused: bool,
    pub(super) retired: bool,
    /// How many times in a row it has failed by itself, with no fault under way.
    pub(super) failures: u32,
    pub(super) link: Link,
    pub(super) clock: Flaw,
}

impl Member {
    pub(super) fn is_running(&self) -> bool {
        self.instance.is_some() && !self.paused
    }

    pub(super) fn set_clock(&mut self, flaw: Flaw) {
        self.clock = flaw;
        self.instance.iter().for_each(|it| it.set_clock(flaw));
    }

    /// A process that ran ahead of the world did not really do what comes after its crash.
    pub(super) fn was_alive(&self, life: usize, at: Moment) -> bool {
        self.ends.get(life).is_none_or(|end| at <= *end)
    }
}

impl Run<'_> {
    pub(super) fn hire(&mut self, role: Role) {
        let group = role.group.as_str();
        let name = match self.members.iter().filter(|member| member.role.group == group).count() {
            0 => group.into(),
            earlier => format!("{group}-{}", earlier + 1).into(),
        };
        let in_step = Flaw {
            ahead_millis: self.world.server.epoch.duration_since(EPOCH).as_millis() as i64,
            gain: 0,
        };
        self.members.push(Member {
            role,
            name,
            instance: None,
            life: 0,
            ends: Vec::new(),
            paused: false,
            retired: false,
            failures: 0,
            link: Link::default(),
            clock: self.clock_dice.as_mut().map_or(in_step, Flaw::random),
        });
        self.start(self.members.len() - 1);
    }

    pub(super) fn serving(&self, group: &str) -> Vec<usize> {
        let serves = |index: &usize| {
            self.members[*index].role.group == group && !self.members[*index].retired
        };
        (0..self.members.len()).filter(serves).collect()
    }

    fn start(&mut self, index: usize) {
        let member = &mut self.members[index];
        if member.retired || member.instance.is_some() {
            return;
        }
        member.life = member.ends.len();
        let (name, Role { group, program, user }) = (member.name.clone(), member.role.clone());
        let identity = format!("{name}.{}", self.earlier_lives + member.life + 1);
        self.world.users.extend(user.clone().map(|user| (name.clone(), user)));
        let (seed, clock) = (self.world.dice.other.u64(..), (self.world.now(), member.clock));
        let started = match program {
            Program::Function(main) => self.sim.io_driver.runtime().map(|runtime| {
                let names = [group.into(), name.clone(), identity.into()];
                Running::Inside(Instance::start(runtime, &main, names, user, seed, clock))
            }),
            Program::External(launcher) => {
                self.launch(index, &*launcher, &identity).map(Running::Outside)
            }
        };
        match started {
            Ok(instance) => self.members[index].instance = Some(instance),
            Err(error) => self.world.violate(crate::world::SCENARIO_RUNS, &name, error.to_string()),
        }
        self.world.record(&name, Event::Life("starts".into()));
    }

    /// Ends a member's process as of `at`. Unless it is retired, another starts a little later.
    pub(super) fn end(&mut self, index: usize, at: Moment, how: End) {
        let by_itself = matches!(how, End::Exit(_));
        let how = Event::Life(match how {
            End::Exit(failure) => failure.map_or("exits".into(), |why| format!("exits: {why}")),
            End::Killed(text) => text.into(),
        });
        let member = &mut self.members[index];
        let Some(was_told_to) = member.instance.take().map(|it| it.was_terminated()) else {
            return;
        };
        member.ends.push(at);
        member.paused = false;
        let client = Actor::Process(member.name.clone());
        self.world.watches.retain(|open| open.client != client);
        self.world.record(client.name(), how);
        if self.real_time.is_some() {
            self.release_leases(index);
        }
        let delay = at.since(self.world.now()) + self.world.delay(1000..=10_000);
        // A process that keeps exiting must not keep putting off the deadline for coming to rest.
        if was_told_to || !by_itself {
            self.stay_busy(if self.closing { Duration::ZERO } else { delay });
        }
        self.after(delay, move |run| run.start(index));
    }

    pub(super) fn crash(&mut self, index: usize) {
        self.end(index, self.world.now(), End::Killed("is gone"));
    }

    fn grace(&self) -> Duration {
        TERMINATION_GRACE / self.world.haste
    }

    pub(super) fn terminate(&mut self, index: usize) {
        let graceful = self.members[index].instance.as_mut().is_some_and(Running::terminate);
        let (life, grace) =
            (self.members[index].life, if graceful { self.grace() } else { Duration::ZERO });
        self.after(grace, move |run| {
            if run.members[index].life == life {
                run.end(index, run.world.now(), End::Killed("is stopped"));
            }
        });
    }

    pub(super) fn retire(&mut self, index: usize) {
        self.members[index].retired = true;
        self.terminate(index);
    }

    /// Replaces members one at a time, each running beside its successor for `overlap`.
    pub(super) fn roll(&mut self, mut old: Vec<usize>, program: Program, overlap: Duration) {
        let Some(index) = old.pop() else { return };
        self.hire(Role { program: program.clone(), ..self.members[index].role.clone() });
        self.stay_busy(overlap + self.grace());
        self.after(overlap, move |run| {
            run.retire(index);
            run.roll(old, program, overlap);
        });
    }

    /// Starts the new members once every old one has ended.
    pub(super) fn recreate(&mut self, old: Vec<usize>, program: Program) {
        let poll = Duration::from_secs(1) / self.world.haste;
        self.stay_busy(poll);
        if old.iter().any(|index| self.members[*index].instance.is_some()) {
            return self.after(poll, move |run| run.recreate(old, program));
        }
        for index in old {
            self.hire(Role { program: program.clone(), ..self.members[index].role.clone() });
        }
    }
}
