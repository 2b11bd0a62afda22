//! Going from rest to rest in real time, and judging each.
//!
//! A program that is silent may be done, or waiting out a back-off of minutes. No run can wait that
//! long, but a restart ends the wait. So only what a restart does not put right is held against it.

use std::time::Duration;

use super::Part;
use crate::{
    Moment, Oracle, Violation,
    json::Json,
    oracles::{self, Footprint, Rest},
    run::Run,
    world::journal::Event,
};

/// Each may take a program through one more wait.
const RESTARTS: usize = 3;
/// How far off a retry may be that a program has stored the time of, to be waited for.
const LONGEST_DELAY: Duration = Duration::from_secs(120);

impl Run<'_> {
    pub(in crate::run) fn go_from_rest_to_rest(&mut self) {
        while !self.failed() {
            self.wait_for_quiet();
            let is_in_flight = self.world.now() < self.in_flight_until;
            if !is_in_flight {
                self.judge_rest();
            }
            if self.failed() || self.take_step_at_rest() {
                continue;
            }
            let to_come = self.step_times().filter(|(index, _)| !self.taken[*index]).map(|it| it.1);
            let next =
                to_come.chain([self.in_flight_until]).filter(|it| *it > self.world.now()).min();
            match next {
                Some(next) => self.run_until(next),
                None if self.is_quiet() => return,
                None => {}
            }
        }
    }

    fn quiet_at(&self) -> Moment {
        let stirred = self.real_time.iter().map(|it| it.stirred);
        let idle_write = self.last_idle_write.iter().map(|it| it.0);
        let landed = Some(self.in_flight_until).filter(|it| *it <= self.world.now());
        let last = stirred
            .chain(idle_write)
            .chain(landed)
            .fold(self.world.journal.last_change, Moment::max);
        last.max(self.busy_until) + self.sim.quiet()
    }

    fn is_staffed(&self) -> bool {
        self.members.iter().all(|member| match &member.instance {
            Some(running) => running.outside().is_none_or(|it| it.is_up()),
            None => member.retired,
        })
    }

    fn is_quiet(&self) -> bool {
        self.is_staffed() && self.world.now() >= self.quiet_at()
    }

    fn tick(&mut self) {
        self.run_until(self.world.now() + self.sim.quiet() / 20);
    }

    fn wait_for_quiet(&mut self) {
        let lives = |run: &Self| run.members.iter().map(|it| it.life).max().unwrap_or(0);
        let (mut since, too_many) = (self.world.now(), lives(self) + 2 * RESTARTS);
        while !self.failed() && !self.is_quiet() {
            // A busy machine is slow to start programs, which is not their fault unless they keep exiting.
            if !self.is_staffed() && lives(self) < too_many {
                since = self.world.now();
            }
            let last = since.max(self.busy_until).max(self.world.journal.progress.last);
            if self.world.now() >= last + self.sim.patience() {
                let idle = self.last_idle_write.as_ref().map(|(_, write)| write.as_str());
                return oracles::blame_unrest(&mut self.world, self.sim.patience(), idle);
            }
            self.tick();
        }
    }

    fn judge_rest(&mut self) {
        let count = self.world.journal.count;
        let Some(real_time) = self.real_time.as_mut().filter(|it| it.rested_at != Some(count))
        else {
            return;
        };
        let (part, suspect) = (real_time.part, real_time.suspect.take());
        suspect.into_iter().for_each(|(step, first)| self.blame_step(step, first));
        // No fault is cued by what follows, which the run without faults did not have.
        let closing = std::mem::replace(&mut self.closing, true);
        // A spell of errors is counted in requests, and so outlasts a program's back-off.
        self.members.iter_mut().for_each(|it| it.link.failing = None);
        self.insist();
        self.members.iter_mut().for_each(|it| it.link.catch_up());
        if part != Part::Trial {
            self.add_to_baseline();
        }
        if part == Part::RestartedReference {
            self.learn_from_restarts();
        }
        self.closing = closing;
        self.real_time.iter_mut().for_each(|it| it.rested_at = Some(self.world.journal.count));
    }

    fn rest(&self) -> (Rest, Footprint) {
        let goal = self
            .fired
            .iter()
            .map(|it| it.planned.fault)
            .chain(self.plan.at_rest[..self.changed_at_rest].iter().copied());
        (Rest::new(&self.taken, goal), Footprint::of(&self.world, &self.world.journal, self.sim))
    }

    fn add_to_baseline(&self) {
        let (rest, footprint) = self.rest();
        if let Some(real_time) = self.real_time.as_ref().filter(|_| !self.failed()) {
            real_time.baseline.add(rest, footprint);
        }
    }

    /// A restart may find work that a timer would have found later. Only to restart a workload every time is harm.
    fn learn_from_restarts(&mut self) {
        for round in 1..=RESTARTS {
            let (first, before) = (self.world.journal.count, self.rest().1);
            self.restart_all("the cluster is at rest; every process is restarted");
            if round == RESTARTS {
                oracles::blame_restart(&mut self.world, first);
            }
            self.add_to_baseline();
            if !oracles::has_restarted(&self.world, first)
                && before.resembles(&self.rest().1, self.sim)
            {
                return;
            }
        }
    }

    fn restart_all(&mut self, why: &str) {
        self.world.record("", Event::Step(why.into()));
        (0..self.members.len()).for_each(|index| self.terminate(index));
        self.stay_busy(Duration::ZERO);
        self.wait_for_quiet();
    }

    /// Gives the processes every chance to put right what is amiss, and else fails the run.
    fn insist(&mut self) {
        let (began, a_while) = (self.world.now(), self.sim.quiet() * 2);
        if self.is_put_right_by(began + a_while) {
            return;
        }
        for _ in 0..RESTARTS {
            let before = self.rest().1;
            self.restart_all(
                "something is amiss; every process is restarted, in case it is backing off",
            );
            if self.is_put_right_by(self.world.now() + a_while) {
                return self.real_time.iter_mut().for_each(|it| it.needed_a_restart = true);
            }
            if before.resembles(&self.rest().1, self.sim) {
                break;
            }
        }
        let is_promised = self.unfinished().is_some();
        let retry = oracles::stored_delay(&self.world, LONGEST_DELAY)
            .map(|it| self.world.now() + it + a_while);
        let deadline =
            retry.into_iter().chain(is_promised.then(|| began + self.sim.patience())).max();
        if !self.is_put_right_by(deadline.unwrap_or(began)) {
            self.world.journal.violation = self.amiss();
        }
    }

    /// Also true once the run has failed.
    fn is_put_right_by(&mut self, deadline: Moment) -> bool {
        while !self.failed() {
            let Some(amiss) = self.amiss() else { return true };
            let count = self.world.journal.count;
            if amiss.invariant == Oracle::NoExtraDeletions.name() {
                self.world.journal.violation = Some(amiss);
            } else if self.world.now() >= deadline {
                return false;
            }
            while !self.failed() && self.world.now() < deadline && self.world.journal.count == count
            {
                self.tick();
            }
            self.wait_for_quiet();
        }
        true
    }

    /// The subject of what has yet to happen, and what that is.
    fn unfinished(&mut self) -> Option<(String, String)> {
        let store = &self.world.server.store;
        let all = store
            .resources()
            .flat_map(|resource| store.list(resource, "").map(move |it| (resource, it)));
        let terminating = all.filter(|(_, it)| it.is_deleting()).map(|(resource, it)| {
            let finalizers: Vec<_> =
                it["metadata"]["finalizers"].items().iter().map(Json::text).collect();
            (
                format!("{resource}/{}", it.key()),
                format!("it is still terminating, with the finalizers {finalizers:?}"),
            )
        });
        let is_last = !self.taken.contains(&false);
        let unmet = self.obstacle().or_else(|| self.unmet_expectation().filter(|_| is_last));
        let all: Vec<_> = terminating.chain(unmet.map(|why| (String::new(), why))).collect();
        all.into_iter().find(|(subject, _)| {
            !self.world.journal.waivers.waive(Oracle::Converges.name(), subject)
        })
    }

    fn amiss(&mut self) -> Option<Violation> {
        let at = self.world.now();
        if let Some((subject, message)) = self.unfinished() {
            return Some(Violation {
                invariant: Oracle::Converges.name().into(),
                subject,
                message,
                at,
            });
        }
        let (rest, footprint) = self.rest();
        let real_time = self.real_time.as_mut().filter(|it| it.part == Part::Trial)?;
        let violation = real_time.baseline.judge(
            &rest,
            &footprint,
            self.sim,
            &mut self.world.journal.waivers,
            at,
        );
        real_time.last_rest = Some((rest, footprint));
        violation
    }
}
