//! Runs the handover's decisions through every order of events in a small cluster.
//! `docs/architecture.md` says what that shows, and what it assumes.

mod disturbances;
mod kubernetes;
// The reconcilers' own source. That it builds here shows that it needs nothing of Kubernetes.
#[path = "../../reconcilers/src/model/mod.rs"]
#[allow(dead_code, unused_imports, unreachable_pub, reason = "the reconcilers use the rest")]
mod model;
mod operator;
mod properties;
mod search;
mod world;

use std::process::ExitCode;

use clap::Parser;

use self::world::Setup;

fn main() -> ExitCode {
    match search::explore(Setup::parse()) {
        Ok(summary) => println!("PASS: {summary}"),
        Err(story) => {
            println!("FAIL: {story}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::one_node("--nodes 1 --disturbances 3")]
    #[case::someone_elses_cni("--nodes 2 --disturbances 2 --external")]
    #[case::two_at_once("--nodes 2 --budget 2 --disturbances 2")]
    #[case::three_nodes("--nodes 3 --disturbances 2")]
    fn every_order_of_events_is_safe_and_comes_to_rest(#[case] flags: &str) {
        let setup = Setup::parse_from(["model-check"].into_iter().chain(flags.split(' ')));
        if let Err(story) = search::explore(setup) {
            panic!("{story}");
        }
    }
}
