//! `reconvoy check`.

use std::path::PathBuf;

use crate::{Failure, input, print};

#[derive(clap::Args)]
pub(crate) struct Check {
    /// A YAML or JSON file, or - for standard input
    #[arg(short, long)]
    file: PathBuf,
    /// Print JSON instead of YAML
    #[arg(long)]
    json: bool,
}

impl Check {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let (_, end) = input::network(&self.file)?;
        print(&match self.json {
            true => serde_json::to_string(&end).map_err(Failure::runtime)? + "\n",
            false => serde_saphyr::to_string(&end).map_err(Failure::runtime)?,
        })
    }
}
