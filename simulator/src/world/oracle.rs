//! The names of the checks that every run gets.

/// A check that every run gets. Turn one off with [`Sim::waive`](crate::Sim::waive).
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Oracle {
    /// Once the faults stop, every expectation comes true.
    Converges,
    /// Once the faults stop, the changes stop too. Leases and Events do not count.
    Silence,
    /// The cluster ends as it does without faults, given the same changes of spec and nodes.
    SameEndState,
    /// No process deletes anything more often than it does without faults.
    NoExtraDeletions,
    /// Restarting or upgrading a controller in a cluster at rest restarts no workload.
    HarmlessRestart,
    /// No process sends the same request a thousand times in a minute.
    NoHotLoop,
    /// No two writers keep undoing each other.
    NoFight,
    /// No task of any process panics, even if the panic is caught.
    NoPanic,
    /// No process that [runs as a user](crate::Sim::runs_as) is refused for lack of a right.
    HasRights,
}

impl Oracle {
    /// Every oracle.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// Its name in scenario files and reports.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What is broken when the fault lies with the scenario and not with the code under test.
pub(crate) const SCENARIO_RUNS: &str = "the scenario runs";
/// What is broken when a fault of a plan that is replayed never strikes.
pub(crate) const PLAN_FIRES: &str = "every fault strikes";
