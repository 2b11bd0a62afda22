//! The course of a run: set-up, steps, coming to rest, and a last restart.

use std::time::Duration;

use super::{Run, wording::Words};
use crate::{
    Fault, Moment, Oracle,
    faults::Sort,
    oracles::{self},
    world::journal::Event,
    world::{SCENARIO_RUNS, Waivers},
};

/// An episode waits no longer than this for a fault's cue.
const EPISODE: Duration = Duration::from_secs(150);

impl Run<'_> {
    pub(super) fn play(&mut self) {
        self.set_up();
        for (role, replicas) in self.sim.staff() {
            (0..replicas).for_each(|_| self.hire(role.clone()));
        }
        self.schedule_steps();
        self.finish();
        if self.plan.faults.is_empty() {
            let idle = self.sim.waivers.iter().find(|it| self.sim.names_nothing(it, &self.world));
            idle.into_iter().for_each(|it| {
                self.world.violate(SCENARIO_RUNS, "", format!("{it} names nothing; a subject starts with a resource, as in pods/default/web-"))
            });
        }
        if let Some(complaint) = self.world.server.calls.complaint() {
            self.world.violate(SCENARIO_RUNS, "", complaint);
        }
        self.closing = true;
        match self.real_time {
            Some(_) => self.check_for_work(),
            None => self.restart_everything(),
        }
    }

    pub(super) fn play_episode(&mut self) {
        self.schedule_steps();
        let Some(brake) = &self.sim.brake else { return self.finish() };
        let given_up = self.world.now() + EPISODE;
        while !self.failed()
            && self.world.now()
                < self.busy_until.max(self.in_flight_until).max(if self.waiting.is_empty() {
                    Moment::START
                } else {
                    given_up
                })
        {
            self.run_until(self.world.now() + Duration::from_secs(5));
        }
        // What the last fault has set off gets its chance.
        self.run_until(self.world.now() + Duration::from_secs(20));
        (self.is_braked, self.closing) = (true, true);
        self.taken.fill(true);
        self.held.clear();
        self.world.record("", Event::Step(brake.description.clone()));
        self.perform(brake);
        self.stay_busy(Duration::ZERO);
        self.come_to_rest();
    }

    fn finish(&mut self) {
        self.come_to_rest();
        self.has_rested = true;
        self.beat(Sort::Rest, Words::plain("the cluster is at rest".into()));
        self.come_to_rest();
        // A reference run makes the same changes, but only when nothing is under way.
        for fault in self.plan.at_rest.iter().copied() {
            self.change_at_rest(fault);
            self.come_to_rest();
        }
    }

    fn set_up(&mut self) {
        let (sim, world) = (self.sim, &mut self.world);
        world.server.webhooks = sim.webhooks.clone();
        world.setting_up = true;
        crate::controllers::start(world);
        world.add_nodes(sim.nodes);
        let outcome = sim.setups.iter().try_for_each(|setup| {
            world.run_until(Moment::START);
            setup(world)
        });
        world.run_until(Moment::START);
        world.setting_up = false;
        world.journal.open = true;
        world.journal.waivers = Waivers::new(&sim.waivers, &sim.skipped);
        if let Err(error) = outcome {
            world.violate(SCENARIO_RUNS, "", format!("the set-up failed: {error}"));
        }
    }

    fn change_at_rest(&mut self, fault: Fault) {
        match fault {
            Fault::Revert => drop(self.undo()),
            _ => drop(self.change_nodes(fault)),
        }
        self.changed_at_rest += 1;
        self.stay_busy(Duration::ZERO);
    }

    /// When the last step or fault that is known of will be over.
    fn last_event(&self) -> Moment {
        let to_come =
            self.step_times().filter(|(index, _)| !self.taken[*index]).map(|(_, time)| time);
        to_come.fold(self.busy_until.max(self.in_flight_until), Moment::max)
    }

    /// Runs until every step is taken, nothing has changed for a while, and every expectation is met.
    fn come_to_rest(&mut self) {
        if self.real_time.is_some() {
            return self.go_from_rest_to_rest();
        }
        let quiet = self.sim.quiet();
        while !self.failed() {
            let now = self.world.now();
            let idle_write = self.last_idle_write.as_ref().map(|(at, _)| *at).unwrap_or_default();
            let still_at =
                self.world.journal.last_change.max(idle_write).max(self.busy_until) + quiet;
            // A step does not wait for pods that keep crashing, since it may be their cure.
            let step_at = still_at
                .min(self.world.journal.progress.last_write.max(self.busy_until) + quiet * 4);
            if now >= step_at && self.take_step_at_rest() {
                continue;
            }
            let last_event = self.last_event();
            let quiet_at = still_at.max(last_event + quiet);
            let overdue =
                now >= last_event.max(self.world.journal.progress.last) + self.sim.patience();
            if now < quiet_at && overdue {
                let idle = self.last_idle_write.as_ref().map(|(_, write)| write.as_str());
                return oracles::blame_unrest(&mut self.world, quiet, idle);
            }
            if now < quiet_at {
                self.run_until(quiet_at.min(if now < step_at { step_at } else { now + quiet }));
                continue;
            }
            match self.obstacle().or_else(|| self.unmet_expectation()) {
                None => return,
                Some(why) if overdue => {
                    return self.world.violate(Oracle::Converges.name(), "", why);
                }
                Some(_) => self.run_until(now + quiet),
            }
        }
    }

    pub(super) fn unmet_expectation(&self) -> Option<String> {
        let mut all = self.sim.expectations.iter().filter(|_| !self.is_braked);
        let (name, why) = all.find_map(|(name, check)| Some((name, check(&self.world).err()?)))?;
        let why = if why.is_empty() { why } else { format!(": {why}") };
        Some(format!("{name:?} is still not so, long after the last fault{why}"))
    }

    /// A settled cluster must not care that its controllers restart.
    fn restart_everything(&mut self) {
        if self.failed() {
            return;
        }
        let first = self.world.journal.count;
        self.world
            .record("", Event::Life("the cluster is at rest; every process is restarted".into()));
        (0..self.members.len()).for_each(|index| self.terminate(index));
        self.last_idle_write = None;
        self.run_until(self.world.now() + self.sim.quiet());
        oracles::blame_restart(&mut self.world, first);
        if self.sim.strict_silence {
            let idle = self.last_idle_write.as_ref().map(|(_, write)| write.as_str());
            oracles::blame_any_write(&mut self.world, first, idle);
        }
        self.come_to_rest();
    }
}
