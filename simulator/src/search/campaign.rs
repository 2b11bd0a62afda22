//! The runs and episodes of one search: which comes next, and what each has shown.

use std::{ops::Range, time::Duration};

use super::{Search, aim::Aim, pool::Planner};
use crate::{
    Report, Sim,
    faults::{Drawn, Plan, Shot, Survey},
    run::Outcome,
    step::When,
};

pub(super) struct Campaign<'a> {
    search: &'a Search,
    pub(super) report: &'a mut Report,
    pub(super) survey: &'a Survey,
    /// The runs that come before the random ones.
    systematic: Vec<Plan>,
    /// The beats after which there is a checkpoint.
    checkpoints: Vec<usize>,
    /// The numbers of those that are still to be planned.
    pub(super) runs: Range<u64>,
    pub(super) episodes: Range<u64>,
    aim: Aim,
    /// The first that failed, or else the first of all: its plan and its outcome.
    pub(super) witness: Option<(Plan, Outcome)>,
}

impl<'a> Campaign<'a> {
    pub(super) fn new(
        search: &'a Search,
        sim: &Sim,
        report: &'a mut Report,
        survey: &'a Survey,
        checkpoints: Vec<usize>,
    ) -> Self {
        let seed = search.first_seed.unwrap_or(1);
        let everywhere =
            sim.steps.iter().enumerate().filter(|(_, (when, _))| matches!(when, When::EveryWrite));
        let early = everywhere.flat_map(|(index, (_, step))| {
            Plan::early_steps(seed, &survey.beats, index, &step.description)
        });
        let (systematic, seeds) = match (search.crash_every_write, search.first_seed) {
            (true, _) => (Plan::crashes(seed, &survey.beats), 0),
            (false, Some(_)) => (Vec::new(), search.seeds.unwrap_or(sim.seeds)),
            (false, None) => (early.collect(), search.seeds.unwrap_or(sim.seeds)),
        };
        let runs = systematic.len() as u64 + seeds;
        let episodes = if checkpoints.is_empty() { 0 } else { search.episodes };
        Self {
            search,
            report,
            survey,
            systematic,
            checkpoints,
            runs: 0..search.share_of(runs),
            episodes: 0..search.share_of(episodes),
            aim: Aim::default(),
            witness: None,
        }
    }
}

impl Planner for Campaign<'_> {
    type Job = (Plan, Vec<Shot>);
    /// With the real time at which it ended.
    type Result = (Outcome, Duration);

    fn plan(&mut self) -> Option<Self::Job> {
        let is_late = self.search.time_limit.is_some_and(|it| self.report.started.elapsed() > it);
        if is_late || (self.search.stops_early && !self.report.passed()) {
            return None;
        }
        // They take turns, so that both kinds have had their share whenever the search ends.
        let share = |it: &Range<u64>| it.start as f64 / it.end as f64;
        let is_episode = !self.episodes.is_empty()
            && (self.runs.is_empty() || share(&self.episodes) < share(&self.runs));
        let number = if is_episode { &mut self.episodes } else { &mut self.runs }.next()?;
        let (offset, stride) =
            self.search.shard.map_or((0, 1), |(index, count)| (index, count.get()));
        let number = offset + number * stride;
        let seed = |number| self.search.first_seed.unwrap_or(1).wrapping_add(number);
        let Drawn { plan, aims } = match number.checked_sub(self.systematic.len() as u64) {
            _ if is_episode => {
                self.aim.choose(seed(number), |seed| self.survey.episode(seed, &self.checkpoints))
            }
            Some(number) => self.aim.choose(seed(number), |seed| self.survey.run(seed)),
            None => return Some((self.systematic[number as usize].clone(), Vec::new())),
        };
        Some((plan, aims))
    }

    fn absorb(&mut self, (plan, aims): Self::Job, (outcome, ended): Self::Result) {
        self.aim.learn(&aims, &outcome);
        let is_first_failure = self.report.passed() && outcome.violation.is_some();
        self.report.add(&plan, &outcome, self.search.replay_command(&plan));
        self.report.first_failure = self.report.first_failure.or(is_first_failure.then_some(ended));
        if is_first_failure || self.witness.is_none() {
            self.witness = Some((plan, outcome));
        }
    }
}
