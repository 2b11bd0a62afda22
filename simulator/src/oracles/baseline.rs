//! How runs without faults stand at each of their rests.

use std::{
    collections::BTreeMap,
    sync::{PoisonError, RwLock},
};

use super::footprint::{Footprint, Reference};
use crate::{Fault, Moment, Sim, Violation, world::Waivers};

/// Runs that have been asked for the same so far are at the same rest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rest {
    taken: Vec<bool>,
    changes_of_goal: Vec<Fault>,
}

impl Rest {
    pub(crate) fn new(taken: &[bool], faults: impl Iterator<Item = Fault>) -> Self {
        Self { taken: taken.into(), changes_of_goal: Fault::changes_of_goal(faults) }
    }
}

#[derive(Default)]
pub(crate) struct Baseline(RwLock<BTreeMap<Rest, Vec<Footprint>>>);

impl Baseline {
    pub(crate) fn add(&self, rest: Rest, footprint: Footprint) {
        self.0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(rest)
            .or_default()
            .push(footprint);
    }

    pub(crate) fn judge(
        &self,
        rest: &Rest,
        run: &Footprint,
        sim: &Sim,
        waivers: &mut Waivers,
        at: Moment,
    ) -> Option<Violation> {
        let rests = self.0.read().unwrap_or_else(PoisonError::into_inner);
        Reference { runs: rests.get(rest)?.iter().collect(), shifted: None }
            .judge(run, sim, waivers, at)
    }
}
