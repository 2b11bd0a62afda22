//! The runs and episodes of one search: which comes next, and what each has shown.

use std::{ops::Range, time::Duration};

use super::{Search, aim::Aim, judge::Judge, pool::Planner};
use crate::{
    Report, Sim,
    faults::{Drawn, Plan, Shot, Survey},
    run::Outcome,
};

pub(super) struct Campaign<'a> {
    search: &'a Search,
    pub(super) report: &'a mut Report,
    pub(super) survey: &'a Survey,
    /// If there are any, the runs are these and not random.
    crashes: Vec<Plan>,
    /// The beats after which there is a checkpoint.
    checkpoints: Vec<usize>,
    /// The numbers of those that are still to be planned.
    pub(super) runs: Range<u64>,
    pub(super) episodes: Range<u64>,
    aim: Aim,
    /// The first that failed, or else the first of all: its plan and its hash.
    pub(super) witness: Option<(Plan, u64)>,
}

impl<'a> Campaign<'a> {
    pub(super) fn new(
        search: &'a Search,
        sim: &Sim,
        report: &'a mut Report,
        survey: &'a Survey,
        judge: &Judge,
    ) -> Self {
        let crashes = search
            .crash_every_write
            .then(|| Plan::crashes(search.first_seed.unwrap_or(1), &survey.beats));
        let runs = crashes.as_ref().map_or(search.seeds.unwrap_or(sim.seeds), |it| it.len() as u64);
        let episodes = if judge.checkpoints.is_empty() { 0 } else { search.episodes };
        Self {
            search,
            report,
            survey,
            crashes: crashes.unwrap_or_default(),
            checkpoints: judge.checkpoints.iter().map(|it| it.beat).collect(),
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
        let seed = self.search.first_seed.unwrap_or(1).wrapping_add(number);
        let Drawn { plan, aims } = match self.crashes.get(number as usize) {
            Some(crash) => return Some((crash.clone(), Vec::new())),
            None if is_episode => {
                self.aim.choose(seed, |seed| self.survey.episode(seed, &self.checkpoints))
            }
            None => self.aim.choose(seed, |seed| self.survey.run(seed)),
        };
        Some((plan, aims))
    }

    fn absorb(&mut self, (plan, aims): Self::Job, (outcome, ended): Self::Result) {
        self.aim.learn(&aims, &outcome);
        let is_first_failure = self.report.passed() && outcome.violation.is_some();
        self.report.add(&plan, &outcome, self.search.replay_command(&plan));
        self.report.first_failure = self.report.first_failure.or(is_first_failure.then_some(ended));
        if is_first_failure || self.witness.is_none() {
            self.witness = Some((plan, outcome.hash));
        }
    }
}
