//! The command line of `reconvoy sim`, for any [`Catalog`].
//!
//! ```no_run
//! # async fn run(_: reconvoy_sim::Process) {}
//! fn main() -> std::process::ExitCode {
//!     reconvoy_sim::cli::main(&reconvoy_sim::Catalog::new().program("v1", run))
//! }
//! ```

mod flags;
mod output;
mod run;
#[cfg(feature = "external")]
mod test;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::output::{Failure, print, remark};
pub use self::run::Run;
#[cfg(feature = "external")]
pub use self::test::Test;
use crate::Catalog;

/// What to do with scenarios.
#[derive(Subcommand)]
#[non_exhaustive]
#[cfg_attr(
    not(feature = "external"),
    expect(clippy::large_enum_variant, reason = "a program has one")
)]
pub enum Command {
    /// Run scenarios under faults; exit 1 if any run fails
    Run(Run),
    /// Run a program in any language under faults, in real time; exit 1 if any run fails
    #[cfg(feature = "external")]
    Test(Test),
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
        let show = |text: &str| print(text).map(|()| ExitCode::SUCCESS);
        let outcome = match self {
            Self::Run(run) => run.execute(catalog, invoked_as),
            #[cfg(feature = "external")]
            Self::Test(test) => test.execute(catalog, invoked_as),
            Self::List => {
                let width = catalog.scenarios().map(|(name, _)| name.len()).max().unwrap_or(0);
                let lines =
                    catalog.scenarios().map(|(name, about)| format!("{name:width$}  {about}\n"));
                show(&lines.collect::<String>())
            }
            Self::Show { name } => {
                catalog.source(&name).map_err(|it| it.to_string().into()).and_then(show)
            }
            Self::Schema => show(&Catalog::schema()),
        };
        let (status, message) = match outcome {
            Ok(status) => return status,
            Err(Failure::Output(message)) => (1, message),
            Err(Failure::Input(message)) => (2, message),
        };
        remark(&format!("error: {message}"));
        ExitCode::from(status)
    }
}
