//! The command line of `reconvoy sim`, for any [`Catalog`].
//!
//! ```no_run
//! # async fn run(_: reconvoy_sim::Process) {}
//! fn main() -> std::process::ExitCode {
//!     reconvoy_sim::cli::main(&reconvoy_sim::Catalog::new().program("v1", run))
//! }
//! ```

use std::{
    fs,
    io::{self, Read, Write},
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::{Args, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{Catalog, FaultPlan, Report, Search, Sim, Span, scenario::MAX_SEEDS};

/// What to do with scenarios.
#[derive(Subcommand)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "a program has one")]
pub enum Command {
    /// Run scenarios under faults; exit 1 if any run fails
    Run(Run),
    /// List the built-in scenarios
    List,
    /// Print a built-in scenario as a file to edit
    Show {
        /// The scenario's name
        name: String,
    },
    /// Print the JSON Schema of scenario files
    Schema,
}

/// The flags of `run`.
#[derive(Args)]
pub struct Run {
    /// Built-in scenarios or scenario files, or - for standard input [default: the first that `list` shows]
    #[arg(value_name = "NAME|FILE")]
    scenarios: Vec<String>,
    /// How many seeds to run [default: the scenario's own number, or 1 with --seed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=MAX_SEEDS))]
    seeds: Option<u64>,
    /// How many episodes to run beside them [default: twice as many, or none with --seed or --seeds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=MAX_SEEDS))]
    episodes: Option<u64>,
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
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seeds", "seed", "episodes", "nodes", "crash_every_write", "shard"])]
    replay: Option<String>,
    /// The seed to replay, or with --seeds the one to start from
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// How many threads to use [default: all cores]
    #[arg(long, value_name = "J")]
    jobs: Option<NonZero<usize>>,
    /// Instead of random faults, crash once before and once after each write
    #[arg(long, conflicts_with_all = ["seeds", "episodes"])]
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

/// Reads the process's arguments and acts on them. The exit status is 0 for success, 1 for a failed
/// run, and 2 for bad input.
pub fn main(catalog: &Catalog) -> ExitCode {
    #[derive(Parser)]
    struct Arguments {
        #[command(subcommand)]
        command: Command,
    }
    let program = std::env::args_os().next().unwrap_or_default();
    Arguments::parse().command.execute(catalog, &program.to_string_lossy())
}

impl Command {
    /// Acts on the command. `invoked_as` is what comes before `run` in a replay command.
    pub fn execute(self, catalog: &Catalog, invoked_as: &str) -> ExitCode {
        let outcome = match self {
            Self::Run(run) => run.execute(catalog, invoked_as),
            Self::List => {
                let width = catalog.scenarios().map(|(name, _)| name.len()).max().unwrap_or(0);
                Ok(print(
                    &catalog
                        .scenarios()
                        .map(|(name, about)| format!("{name:width$}  {about}\n"))
                        .collect::<String>(),
                ))
            }
            Self::Show { name } => {
                catalog.source(&name).map(print).map_err(|error| error.to_string())
            }
            Self::Schema => Ok(print(&Catalog::schema())),
        };
        outcome.unwrap_or_else(|message| {
            eprintln!("error: {message}");
            ExitCode::from(2)
        })
    }
}

/// A reader that has gone, as `head` does, is no failure.
fn print(text: &str) -> ExitCode {
    io::stdout().write_all(text.as_bytes()).ok();
    ExitCode::SUCCESS
}

impl Run {
    fn execute(mut self, catalog: &Catalog, invoked_as: &str) -> Result<ExitCode, String> {
        let plan = self.replay.as_deref().map(load_plan).transpose()?;
        if self.scenarios.is_empty() {
            let first = catalog.scenarios().next().map(|it| it.0);
            self.scenarios.push(
                plan.as_ref()
                    .map(FaultPlan::scenario)
                    .or(first)
                    .ok_or("name a scenario file")?
                    .into(),
            );
        }
        // Everything that can be refused is, before the first run.
        let sims: Vec<_> = self
            .scenarios
            .iter()
            .map(|name| load(catalog, name).map(|sim| self.nodes.into_iter().fold(sim, Sim::nodes)))
            .collect::<Result<_, _>>()?;
        let save = |path: &Option<PathBuf>, text: &dyn Fn() -> String| {
            path.iter().try_for_each(|path| {
                fs::write(path, text()).map_err(|error| format!("{}: {error}", path.display()))
            })
        };
        [&self.junit, &self.html].into_iter().try_for_each(|path| save(path, &String::new))?;

        let mut reports = Vec::new();
        for (name, sim) in self.scenarios.iter().zip(&sims) {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {eta}");
            let bar = ProgressBar::no_length()
                .with_message(sim.name.clone())
                .with_style(style.map_err(|it| it.to_string())?);
            let shown = bar.clone();
            let search = self.search(invoked_as, name, sim).on_progress(move |done, total| {
                shown.set_length(total as u64);
                shown.set_position(done as u64);
            });
            let report = plan.as_ref().map_or_else(|| search.run(sim), |plan| sim.replay(plan));
            bar.finish_and_clear();
            if let Some(broken) = report
                .failures()
                .iter()
                .find(|it| it.violation.invariant == crate::world::SCENARIO_RUNS)
            {
                return Err(format!("{name}: {}", broken.violation.message));
            }
            let gap = if reports.is_empty() { "" } else { "\n" };
            print(&if self.json { report.to_json() + "\n" } else { format!("{gap}{report}") });
            reports.push(report);
        }
        match (reports.iter().find_map(Report::plan), &self.save) {
            (Some(found), Some(_)) => save(&self.save, &|| found.to_string())?,
            (Some(_), None) if plan.is_none() && !self.json => {
                eprintln!("To keep this failure as a file for --replay, add --save FILE.")
            }
            _ => {}
        }
        save(&self.junit, &|| Report::junit(&reports))?;
        save(&self.html, &|| Report::html(&reports))?;
        Ok(if reports.iter().all(Report::passed) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn search(&self, invoked_as: &str, name: &str, sim: &Sim) -> Search {
        let plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it));
        let name = if plain { name.into() } else { format!("'{}'", name.replace('\'', r"'\''")) };
        let mode = if self.crash_every_write { " --crash-every-write" } else { "" };
        let nodes = self.nodes.map(|it| format!(" --nodes {it}")).unwrap_or_default();
        let is_default = self.seed.is_none() && self.seeds.is_none();
        let mut search = Search::new()
            .replay_with(&format!("{invoked_as} run {name}{nodes} --seed {{seed}}{mode}"))
            .episodes(self.episodes.unwrap_or(if is_default { 2 * sim.seeds } else { 0 }));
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

fn load(catalog: &Catalog, name: &str) -> Result<Sim, String> {
    let text = match catalog.source(name) {
        Ok(text) => text.to_owned(),
        Err(unknown) if !Path::new(name).exists() && !name.contains(['/', '.']) && name != "-" => {
            return Err(unknown.to_string());
        }
        Err(_) => read(name).map_err(|error| format!("{name}: {error}"))?,
    };
    catalog.parse(&text).map_err(|error| format!("{name}: {error}"))
}

fn load_plan(name: &str) -> Result<FaultPlan, String> {
    let text = read(name).map_err(|error| format!("{name}: {error}"))?;
    text.parse().map_err(|error| format!("{name}: {error}"))
}

fn read(name: &str) -> io::Result<String> {
    let source: Box<dyn Read> =
        if name == "-" { Box::new(io::stdin()) } else { Box::new(fs::File::open(name)?) };
    // A little over the parser's limit, so that it refuses an endless file in its own words.
    let mut bytes = Vec::new();
    source.take(5 << 20).read_to_end(&mut bytes)?;
    String::from_utf8(bytes)
        .map_err(|_| io::Error::other("this is not UTF-8; save it in that encoding"))
}
