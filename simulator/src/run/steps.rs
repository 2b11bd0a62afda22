//! Taking a scenario's steps, each when its time or its condition has come.

use std::time::Duration;

use super::{Run, wording::Words};
use crate::{
    Moment, Step,
    faults::Sort,
    json::Json,
    oracles::{self},
    process::Role,
    step::{Action, When, WorldChange},
    world::SCENARIO_RUNS,
    world::journal::Event,
};

/// How long the cluster must have been still for a workload's restart to be blamed on a process's.
const STILL: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(50);

impl<'a> Run<'a> {
    pub(super) fn step_times(&self) -> impl Iterator<Item = (usize, Moment)> + use<'a> {
        self.sim.steps.iter().enumerate().filter_map(|(index, (when, _))| match when {
            When::At(time) => Some((index, Moment::START + *time)),
            _ => None,
        })
    }

    pub(super) fn schedule_steps(&mut self) {
        for (index, time) in self.step_times() {
            self.at(time, move |run| run.take_step(index));
        }
    }

    /// Takes the step of this name, or else the next, without waiting. Returns what it is called.
    pub(super) fn hasten_step(&mut self, name: Option<&str>) -> Option<&'a str> {
        let is_named =
            |it: &usize| !self.taken[*it] && Some(&*self.sim.steps[*it].1.description) == name;
        let index = match name {
            Some(_) => (0..self.taken.len()).find(is_named)?,
            None => self.next_steps().next()?.0,
        };
        self.after(Duration::ZERO, move |run| run.take_step(index));
        Some(&self.sim.steps[index].1.description)
    }

    /// The steps that have no time, and whose turn has come.
    fn next_steps(&self) -> impl Iterator<Item = (usize, &'a When)> {
        // One that may have been taken out of turn does not let the next one go.
        let keeps_order = |index: &usize| !matches!(self.sim.steps[*index].0, When::EveryWrite);
        let is_next = move |index: usize| {
            let first = (0..index).rfind(keeps_order).unwrap_or(0);
            self.held.is_empty() && !self.taken[index] && !self.taken[first..index].contains(&false)
        };
        let steps = self.sim.steps.iter().map(|it| &it.0).enumerate();
        steps.filter(move |(index, when)| is_next(*index) && !matches!(when, When::At(_)))
    }

    pub(super) fn take_due_steps(&mut self) {
        self.take_held_steps();
        loop {
            let due = self
                .next_steps()
                .find(|(_, when)| matches!(when, When::Holds(holds) if holds(&self.world)));
            let Some((index, _)) = due else { return };
            self.take_step(index);
        }
    }

    /// Returns whether there was one.
    pub(super) fn take_step_at_rest(&mut self) -> bool {
        let Some((index, when)) = self.next_steps().next() else { return false };
        if matches!(when, When::Holds(_)) && self.plan.faults.is_empty() && self.plan.from.is_none()
        {
            let step = &self.sim.steps[index].1.description;
            self.world.violate(SCENARIO_RUNS, "", format!("the cluster comes to rest, and what the step {step:?} waits for has not happened"));
        }
        self.take_step(index);
        true
    }

    fn take_step(&mut self, index: usize) {
        if !self.taken[index] && !self.held.contains(&index) {
            self.held.push_back(index);
            self.take_held_steps();
        }
    }

    /// What the steps that are due wait for.
    pub(super) fn obstacle(&self) -> Option<String> {
        let step = &self.sim.steps[*self.held.front()?].1;
        let object = step.obstacle(&self.world)?;
        Some(format!(
            "the step {:?} still waits for {} {} to go",
            step.description,
            object["kind"].text(),
            object.key()
        ))
    }

    fn take_held_steps(&mut self) {
        while self.steps_under_way == 0
            && self.obstacle().is_none()
            && let Some(index) = self.held.pop_front()
        {
            self.take_step_now(index);
        }
    }

    fn take_step_now(&mut self, index: usize) {
        self.taken[index] = true;
        let step = &self.sim.steps[index].1;
        self.stay_busy(Duration::ZERO);
        // A fault at this beat may be aimed at the step itself, so it comes first.
        self.beat(Sort::Step(index), Words::plain(step.description.clone()));
        let is_about_processes = !matches!(step.action, Action::World(_));
        let is_still =
            self.world.now().since(self.world.journal.last_change) >= STILL / self.world.haste;
        let is_judged = self.plan.faults.is_empty()
            && self.plan.from.is_none()
            && !self.plan.busy_steps.contains(&index);
        if is_about_processes && is_still && is_judged {
            self.watch_for_restarts(index);
        }
        self.world.record("", Event::Step(step.description.clone()));
        let busy_until = std::mem::take(&mut self.busy_until);
        if self.plan.omitted_step != Some(index) {
            self.perform(step);
        }
        if is_about_processes {
            self.staff_settles = self.busy_until + Duration::from_secs(60);
        }
        self.busy_until = self.busy_until.max(busy_until);
        self.renew_backup();
        self.undoable.extend(step.undo.is_some().then_some(index));
    }

    /// Blames a step for what is restarted before the next one.
    fn watch_for_restarts(&mut self, index: usize) {
        let (first, taken) = (self.world.journal.count, self.taken.clone());
        if let Some(real_time) = &mut self.real_time {
            return real_time.suspect = Some((index, first));
        }
        let times = self
            .step_times()
            .map(|(_, time)| time.since(self.world.now()))
            .filter(|it| !it.is_zero());
        let window = times.fold(self.sim.quiet(), Duration::min);
        self.after(window.saturating_sub(Duration::from_millis(1)), move |run| {
            if run.taken == taken {
                run.blame_step(index, first);
            }
        });
    }

    /// Blames a step for what has been restarted since the entry `first`.
    pub(super) fn blame_step(&mut self, index: usize, first: usize) {
        oracles::blame_restart(&mut self.world, first);
        self.blamed_step = self.failed().then_some(index);
    }

    /// Like a user, it tries again while a webhook has not answered, or is down.
    fn change_world(&mut self, step: &'a Step, changes: &'a [WorldChange], since: Moment) {
        for (index, change) in changes.iter().enumerate() {
            let Err(error) = change(&mut self.world) else { continue };
            let may_pass =
                error.is_suspension() || (error.code() == 500 && self.world.server.may_call());
            if may_pass && self.world.now() < since + self.sim.patience() {
                self.stay_busy(RETRY);
                self.steps_under_way += 1;
                return self.after(RETRY, move |run| {
                    run.steps_under_way -= 1;
                    run.change_world(step, &changes[index..], since);
                    run.renew_backup();
                    run.take_held_steps();
                });
            }
            let message = format!("the step {:?} failed: {error}", step.description);
            return self.world.violate(SCENARIO_RUNS, "", message);
        }
    }

    pub(super) fn perform(&mut self, step: &'a Step) {
        match &step.action {
            Action::World(changes) => self.change_world(step, changes, self.world.now()),
            Action::Start(group, program) => {
                let (program, user) = (program.clone(), self.sim.user_of(group));
                self.hire(Role { group: group.clone(), program, user });
            }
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
}
