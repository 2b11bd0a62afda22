//! The course of a run: set-up, steps, coming to rest, and a last restart.

use std::time::Duration;

use super::{Beat, Run};
use crate::{Fault, Moment, Oracle, Step, oracles, step::Action, world::journal::Event};

/// How long the cluster must have been still for a workload's restart to be blamed on a process's.
const STILL: Duration = Duration::from_secs(20);

impl<'a> Run<'a> {
    pub(super) fn play(&mut self) {
        let sim = self.sim;
        self.set_up();
        for (name, program, replicas) in &sim.processes {
            (0..*replicas).for_each(|_| self.hire(name, program));
        }
        for (index, (at, _)) in sim.steps.iter().enumerate() {
            self.stay_busy(*at);
            self.after(*at, move |run| run.take_step(index));
        }
        self.come_to_rest();
        self.beat(Beat::Rest, None);
        self.come_to_rest();
        // A reference run makes the same changes, but only when nothing is under way.
        for fault in self.plan.at_rest.iter().copied() {
            self.change_at_rest(fault);
            self.come_to_rest();
        }
        self.closing = true;
        self.restart_everything();
    }

    fn set_up(&mut self) {
        let (sim, world) = (self.sim, &mut self.world);
        world.server.webhooks = sim.webhooks.clone();
        world.setting_up = true;
        world.add_nodes(sim.nodes);
        let outcome = sim.setups.iter().try_for_each(|setup| {
            world.run_until(Moment::START);
            setup(world)
        });
        world.run_until(Moment::START);
        world.setting_up = false;
        world.journal.open = true;
        world.journal.waivers = sim.waivers.clone().into();
        world.journal.tolerated = sim.tolerated.clone().into();
        if let Err(error) = outcome {
            world.violate(crate::oracles::SCENARIO_RUNS, "", format!("the set-up failed: {error}"));
        }
    }

    fn take_step(&mut self, index: usize) {
        let step = &self.sim.steps[index].1;
        // A fault at this beat may be aimed at the step itself, so it comes first.
        self.beat(Beat::Step(index), None);
        let next = self
            .sim
            .steps
            .iter()
            .map(|(at, _)| Moment::START + *at)
            .filter(|at| *at > self.world.now())
            .min();
        let still = self.world.now().since(self.world.journal.last_change) >= STILL;
        if !matches!(step.action, Action::World(_)) && still && self.plan.faults.is_empty() {
            let first = self.world.journal.count;
            let window = next
                .map_or(self.sim.quiet, |next| next.since(self.world.now()).min(self.sim.quiet));
            self.after(window.saturating_sub(Duration::from_millis(1)), move |run| {
                oracles::blame_restart(&mut run.world, first);
            });
        }
        self.world.record("", Event::Step(step.description.clone()));
        self.perform(step);
        self.undoable.extend(step.undo.is_some().then_some(index));
    }

    fn perform(&mut self, step: &Step) {
        match &step.action {
            Action::World(change) => {
                if let Err(error) = change(&mut self.world) {
                    let message = format!("the step {:?} failed: {error}", step.description);
                    self.world.violate(crate::oracles::SCENARIO_RUNS, "", message);
                }
            }
            Action::Start(group, program) => self.hire(group, program),
            Action::Stop(group) => self.serving(group).into_iter().for_each(|it| self.retire(it)),
            Action::Restart(group) => {
                self.serving(group).into_iter().for_each(|it| self.terminate(it))
            }
            Action::Roll(group, program, overlap) => {
                self.roll(self.serving(group), program.clone(), *overlap)
            }
            Action::Recreate(group, program) => {
                let old = self.serving(group);
                old.iter().for_each(|index| self.retire(*index));
                self.recreate(old, program.clone());
            }
        }
    }

    /// Takes back the first step that can be, once.
    pub(super) fn undo(&mut self) -> Option<String> {
        let index = (!self.undoable.is_empty()).then(|| self.undoable.remove(0))?;
        let undo = self.sim.steps[index].1.undo.as_deref()?;
        self.perform(undo);
        Some(format!("the change is taken back: {}", undo.description))
    }

    fn change_at_rest(&mut self, fault: Fault) {
        match fault {
            Fault::Revert => drop(self.undo()),
            _ => drop(self.change_nodes(fault)),
        }
        self.stay_busy(Duration::ZERO);
    }

    /// Runs until nothing has changed for a while and every expectation is met.
    fn come_to_rest(&mut self) {
        let quiet = self.sim.quiet;
        while !self.failed() {
            let now = self.world.now();
            let idle_write = self.last_idle_write.as_ref().map(|(at, _)| *at).unwrap_or_default();
            let quiet_at =
                self.world.journal.last_change.max(idle_write).max(self.busy_until) + quiet;
            let overdue = now >= self.busy_until + self.sim.patience;
            if now < quiet_at && overdue {
                let idle = self.last_idle_write.as_ref().map(|(_, write)| write.as_str());
                return oracles::blame_unrest(&mut self.world, quiet, idle);
            }
            if now < quiet_at {
                self.run_until(quiet_at);
                continue;
            }
            let mut unmet = self
                .sim
                .expectations
                .iter()
                .filter_map(|(name, check)| Some((name, check(&self.world).err()?)));
            match unmet.next() {
                None => return,
                Some((name, why)) if overdue => {
                    let why = if why.is_empty() { why } else { format!(": {why}") };
                    let message =
                        format!("{name:?} is still not so, long after the last fault{why}");
                    return self.world.violate(Oracle::Converges.name(), "", message);
                }
                Some(_) => self.run_until(now + quiet),
            }
        }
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
        self.run_until(self.world.now() + self.sim.quiet);
        oracles::blame_restart(&mut self.world, first);
        if self.sim.strict_silence {
            let idle = self.last_idle_write.as_ref().map(|(_, write)| write.as_str());
            oracles::blame_any_write(&mut self.world, first, idle);
        }
        self.come_to_rest();
    }
}
