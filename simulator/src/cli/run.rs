//! `sim run`.

use std::{path::Path, process::ExitCode};

use clap::Args;

use super::{
    flags::{Flags, Named},
    output::{Failure, quoted},
};
use crate::{
    Catalog, FaultPlan, Sim,
    scenario::{MAX_SEEDS, Surroundings},
    yaml,
};

/// The flags of `run`.
#[derive(Args)]
pub struct Run {
    /// Built-in scenarios or scenario files, or - for standard input [default: the first that `list` shows]
    #[arg(value_name = "NAME|FILE")]
    scenarios: Vec<String>,
    #[command(flatten)]
    flags: Flags,
    /// How many episodes to run beside the seeds [default: twice as many, or none with --seed or --seeds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=MAX_SEEDS), conflicts_with_all = ["replay", "crash_every_write"])]
    episodes: Option<u64>,
}

impl Run {
    pub(super) fn execute(
        mut self,
        catalog: &Catalog,
        invoked_as: &str,
    ) -> Result<ExitCode, Failure> {
        let plan = self.flags.plan()?;
        if self.scenarios.is_empty() {
            let first = catalog.scenarios().next().map(|it| it.0);
            self.scenarios.push(
                plan.as_ref()
                    .map(FaultPlan::scenario)
                    .or(first)
                    .ok_or("name a scenario file".to_owned())?
                    .into(),
            );
        }
        let named = |name: String| {
            let replay = (format!("{invoked_as} run {}", quoted(&name)), String::new());
            Ok(Named { sim: load(catalog, &name)?, name, replay })
        };
        // Everything that can be refused is, before the first run.
        let all = self.scenarios.into_iter().map(named).collect::<Result<_, String>>()?;
        self.flags.execute(all, plan, self.episodes)
    }
}

fn load(catalog: &Catalog, name: &str) -> Result<Sim, String> {
    match catalog.source(name) {
        Ok(text) => catalog.parse(text).map_err(|error| format!("{name}: {error}")),
        Err(unknown) if !Path::new(name).exists() && !name.contains(['/', '.']) && name != "-" => {
            Err(unknown.to_string())
        }
        Err(_) => load_file(catalog, name, Surroundings::default()),
    }
}

pub(super) fn load_file(
    catalog: &Catalog,
    name: &str,
    mut surroundings: Surroundings,
) -> Result<Sim, String> {
    let text = yaml::read(Path::new(name)).map_err(|error| format!("{name}: {error}"))?;
    surroundings.folder = Path::new(name).parent().map(Path::to_owned).unwrap_or_default();
    catalog.parse_in(&text, &surroundings).map_err(|error| format!("{name}: {error}"))
}
