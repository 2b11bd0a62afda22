//! The searches that a test asks for most.

use super::{Search, replay::replay};
use crate::{FaultPlan, Report, Sim};

impl Sim {
    /// Runs the seeds on all cores. `RECONVOY_SEED` in the environment picks a single one.
    pub fn run(&self) -> Report {
        let search = Search::new().replay_with("RECONVOY_SEED={seed} cargo test");
        match std::env::var("RECONVOY_SEED").ok().and_then(|seed| seed.parse().ok()) {
            Some(seed) => search.first_seed(seed).seeds(1).run(self),
            None => search.run(self),
        }
    }

    /// Runs the seeds, for a `#[test]`.
    ///
    /// # Panics
    /// If a run fails. The message tells the shrunk story and how to replay it.
    #[track_caller]
    pub fn check(&self) {
        let report = self.run();
        assert!(report.passed(), "\n{report}");
    }

    /// Makes the one run of a plan, with the number of nodes that the plan names. It also fails if
    /// one of the plan's faults never strikes.
    pub fn replay(&self, plan: &FaultPlan) -> Report {
        replay(&plan.nodes().into_iter().fold(self.clone(), Self::nodes), plan)
    }
}
