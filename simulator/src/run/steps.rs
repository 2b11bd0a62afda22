//! Taking a scenario's steps, each when its time or its condition has come.

use std::time::Duration;

use super::{Run, wording::Words};
use crate::{
    Moment, Step,
    faults::Sort,
    json::Json,
    oracles::{self},
    step::{Action, When},
    world::SCENARIO_RUNS,
    world::journal::Event,
};

/// How long the cluster must have been still for a workload's restart to be blamed on a process's.
const STILL: Duration = Duration::from_secs(20);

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

    /// Takes the next step without waiting for its condition, and returns what it is called.
    pub(super) fn hasten_step(&mut self) -> Option<&'a str> {
        let (index, _) = self.next_steps().next()?;
        self.after(Duration::ZERO, move |run| run.take_step(index));
        Some(&self.sim.steps[index].1.description)
    }

    /// The steps that have no time, and whose turn has come.
    fn next_steps(&self) -> impl Iterator<Item = (usize, &'a When)> {
        let is_next = |index: usize| {
            self.held.is_empty()
                && !self.taken[index]
                && index.checked_sub(1).is_none_or(|it| self.taken[it])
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
        while self.obstacle().is_none()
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
        let is_still = self.world.now().since(self.world.journal.last_change) >= STILL;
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
        let times = self
            .step_times()
            .map(|(_, time)| time.since(self.world.now()))
            .filter(|it| !it.is_zero());
        let window = times.fold(self.sim.quiet, Duration::min);
        self.after(window.saturating_sub(Duration::from_millis(1)), move |run| {
            if run.taken == taken {
                oracles::blame_restart(&mut run.world, first);
                run.blamed_step = run.failed().then_some(index);
            }
        });
    }

    pub(super) fn perform(&mut self, step: &Step) {
        match &step.action {
            Action::World(change) => {
                if let Err(error) = change(&mut self.world) {
                    let message = format!("the step {:?} failed: {error}", step.description);
                    self.world.violate(SCENARIO_RUNS, "", message);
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
}
