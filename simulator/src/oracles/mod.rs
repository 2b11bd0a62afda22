//! Checks that need no knowledge of the controller under test.

mod footprint;
mod unrest;
mod waivers;

pub(crate) use self::{
    footprint::{Footprint, Reference, stable_name},
    unrest::{RequestRates, blame_any_write, blame_restart, blame_unrest, find_fight},
    waivers::{Waiver, Waivers},
};
use crate::{Change, Model, World};

/// A check that every run gets. Turn one off with [`Sim::waive`](crate::Sim::waive).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

impl Oracle {
    /// Every oracle.
    pub const ALL: &[Self] = &[
        Self::Converges,
        Self::Silence,
        Self::SameEndState,
        Self::NoExtraDeletions,
        Self::HarmlessRestart,
        Self::NoHotLoop,
        Self::NoFight,
        Self::NoPanic,
    ];

    /// Its name in scenario files and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Converges => "converges",
            Self::Silence => "silence",
            Self::SameEndState => "same-end-state",
            Self::NoExtraDeletions => "no-extra-deletions",
            Self::HarmlessRestart => "harmless-restart",
            Self::NoHotLoop => "no-hot-loop",
            Self::NoFight => "no-fight",
            Self::NoPanic => "no-panic",
        }
    }
}

type Check = dyn Fn(&World, &Change) -> Result<(), String> + Send + Sync;

/// A user's own invariant.
pub(crate) struct Invariant {
    pub(crate) name: String,
    pub(crate) check: Box<Check>,
}

impl Model for Invariant {
    fn invariants(&self) -> Vec<&str> {
        vec![&self.name]
    }

    fn observe(&self, world: &mut World, change: &Change) {
        if let (true, Err(why)) = (world.journal.open, (self.check)(world, change)) {
            let why = if why.is_empty() { "it does not hold after this write".into() } else { why };
            world.violate(&self.name, &subject(change), why);
        }
    }
}

pub(crate) fn subject(change: &Change) -> String {
    format!("{}/{}", change.resource, change.object().key())
}

/// What is broken when the fault lies with the scenario and not with the code under test.
pub(crate) const SCENARIO_RUNS: &str = "the scenario runs";
/// What is broken when a fault of a plan that is replayed never strikes.
pub(crate) const PLAN_FIRES: &str = "every fault strikes";
