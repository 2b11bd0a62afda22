//! The flags that choose a search and its reports, and acting on them.

use std::{
    fs,
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{Failure, print, remark};
use crate::{
    FaultPlan, Report, Search, Sim, Span, scenario::MAX_SEEDS, world::SCENARIO_RUNS, yaml,
};

#[derive(Args)]
pub(super) struct Flags {
    /// How many seeds to run [default: the scenario's own number, or 1 with --seed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=MAX_SEEDS))]
    seeds: Option<u64>,
    /// Use this many nodes instead of the scenario's
    #[arg(long, value_name = "N")]
    nodes: Option<usize>,
    /// End the search soon after its first failure
    #[arg(long)]
    fail_fast: bool,
    /// Begin no more runs after this long
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| text.duration())]
    time_limit: Option<Duration>,
    /// Write the first failure, shrunk, as a fault plan
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Make the one run of a fault plan, and fail if one of its faults never strikes
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seeds", "seed", "nodes", "crash_every_write", "shard"])]
    replay: Option<String>,
    /// The seed to replay, or with --seeds the one to start from
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// How many runs to make at once [default: one for each core, or 24 in real time]
    #[arg(long, value_name = "J")]
    jobs: Option<NonZero<usize>>,
    /// Instead of random faults, crash once before and once after each write
    #[arg(long, conflicts_with = "seeds")]
    crash_every_write: bool,
    /// Make only this share of the runs; I counts from 0
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(u64, NonZero<u64>)>,
    /// Print one line of JSON per scenario
    #[arg(long)]
    json: bool,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write an HTML timeline of the first failure, or else of one run
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

fn shard(text: &str) -> Result<(u64, NonZero<u64>), String> {
    let parts = text.split_once('/').and_then(|(index, count)| {
        Some((index.parse().ok()?, count.parse::<NonZero<u64>>().ok()?))
    });
    parts
        .filter(|(index, count)| *index < count.get())
        .ok_or("write it as I/N with I from 0 to N-1, as in 0/4".into())
}

/// A simulation, as the command line has named it.
pub(super) struct Named {
    pub(super) name: String,
    pub(super) sim: Sim,
    /// What comes before and after these flags in a command that makes one of its runs again.
    pub(super) replay: (String, String),
}

impl Flags {
    pub(super) fn plan(&self) -> Result<Option<FaultPlan>, String> {
        let load = |name: &String| {
            let text = yaml::read(Path::new(name)).map_err(|error| format!("{name}: {error}"))?;
            text.parse().map_err(|error| format!("{name}: {error}"))
        };
        self.replay.as_ref().map(load).transpose()
    }

    pub(super) fn execute(
        &self,
        all: Vec<Named>,
        plan: Option<FaultPlan>,
        episodes: Option<u64>,
    ) -> Result<ExitCode, Failure> {
        let save = |path: &Option<PathBuf>, text: &dyn Fn() -> String| {
            path.iter().try_for_each(|path| {
                fs::write(path, text()).map_err(|error| format!("{}: {error}", path.display()))
            })
        };
        // They show at once whether the files can be written, and are what an interrupted search leaves.
        save(&self.junit, &Report::junit_of_an_unfinished_search)?;
        save(&self.html, &|| {
            "<!DOCTYPE html><title>Reconvoy</title><p>The search has not finished.\n".into()
        })?;

        let mut reports = Vec::new();
        for Named { name, sim, replay } in all {
            let sim = self.nodes.into_iter().fold(sim, Sim::nodes);
            let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {eta}");
            let bar = ProgressBar::no_length()
                .with_message(sim.name.clone())
                .with_style(style.map_err(|it| it.to_string())?);
            bar.tick();
            let shown = bar.clone();
            let search = self.search(&replay, &sim, episodes).on_progress(move |done, total| {
                shown.set_length(total as u64);
                shown.set_position(done as u64);
            });
            let report = plan.as_ref().map_or_else(|| search.run(&sim), |plan| sim.replay(plan));
            bar.finish_and_clear();
            if let Some(broken) =
                report.failures().iter().find(|it| it.violation.invariant == SCENARIO_RUNS)
            {
                return Err(format!("{name}: {}", broken.violation.message).into());
            }
            let gap = if reports.is_empty() { "" } else { "\n" };
            print(&if self.json { report.to_json() + "\n" } else { format!("{gap}{report}") })?;
            reports.push(report);
        }
        match (reports.iter().find_map(Report::plan), &self.save) {
            (Some(found), Some(_)) => save(&self.save, &|| found.to_string())?,
            (Some(_), None) if plan.is_none() && !self.json => {
                remark("To keep this failure as a file for --replay, add --save FILE.")
            }
            _ => {}
        }
        save(&self.junit, &|| Report::junit(&reports))?;
        save(&self.html, &|| Report::html(&reports))?;
        Ok(if reports.iter().all(Report::passed) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn search(
        &self,
        (before, after): &(String, String),
        sim: &Sim,
        episodes: Option<u64>,
    ) -> Search {
        let mode = if self.crash_every_write { " --crash-every-write" } else { "" };
        let nodes = self.nodes.map(|it| format!(" --nodes {it}")).unwrap_or_default();
        let is_default = self.seed.is_none() && self.seeds.is_none();
        let mut search = Search::new()
            .replay_with(&format!("{before}{nodes} --seed {{seed}}{mode}{after}"))
            .episodes(episodes.unwrap_or(if is_default { 2 * sim.seeds } else { 0 }));
        search = if self.fail_fast { search.stop_at_failure() } else { search };
        search =
            self.seed.into_iter().fold(search, |search, seed| search.first_seed(seed).seeds(1));
        search = self.seeds.into_iter().fold(search, Search::seeds);
        search = self.time_limit.into_iter().fold(search, Search::time_limit);
        search = self.jobs.into_iter().fold(search, Search::jobs);
        search = self
            .shard
            .into_iter()
            .fold(search, |search, (index, count)| search.shard(index, count));
        if self.crash_every_write { search.crash_every_write() } else { search }
    }
}
