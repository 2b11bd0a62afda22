//! `reconvoy check`.

use std::{
    fs::File,
    io::{self, Read},
    path::PathBuf,
};

use reconvoy_reconcilers::config;

use crate::{Failure, print};

/// An API server takes no larger request.
const MAX_BYTES: u64 = 3 * 1024 * 1024;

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
        let refuse = |problems: &[String]| {
            Failure::Input(
                problems
                    .iter()
                    .map(|problem| format!("{}: {problem}\n", self.file.display()))
                    .collect(),
            )
        };
        let text = self.read().map_err(|error| refuse(&[error.to_string()]))?;
        let network = config::parse(&text).map_err(|error| refuse(&[error.to_string()]))?;
        let end = config::check(&network).map_err(|problems| refuse(&problems))?;
        print(&match self.json {
            true => serde_json::to_string(&end).map_err(Failure::runtime)? + "\n",
            false => serde_saphyr::to_string(&end).map_err(Failure::runtime)?,
        });
        Ok(())
    }

    fn read(&self) -> io::Result<String> {
        let source: Box<dyn Read> = if self.file.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.file)?)
        };
        let mut bytes = Vec::new();
        if source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other("the limit is 3 MiB"));
        }
        String::from_utf8(bytes)
            .map_err(|_| io::Error::other("this is not UTF-8; save it in that encoding"))
    }
}
