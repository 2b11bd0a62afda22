//! What a simulation lets pass, and whether any run has needed that.

use std::{collections::BTreeSet, fmt, sync::Arc};

use super::Oracle;
use crate::{Sim, World};

#[derive(Clone)]
pub(crate) enum Waiver {
    /// An oracle, for the subjects that start like this.
    Subject(Oracle, String),
    /// An invariant, for the outside actors whose names start like this.
    Culprit(String, String),
    /// The fields of the end state with this in their path.
    Field(String),
}

impl Waiver {
    /// Whether nothing in this cluster could ever be its subject.
    pub(crate) fn names_nothing(&self, world: &World, sim: &Sim) -> bool {
        let Self::Subject(_, subject) = self else { return false };
        let resources = world.server.registry.served().map(|it| &*it.id);
        let started = sim.steps.iter().filter_map(|(_, step)| Some(step.process()?.0));
        let staff = sim.staff();
        let own = staff.iter().map(|it| &*it.0).chain(sim.end_states.iter().map(|it| &*it.0));
        !resources.chain(started).chain(own).any(|name| {
            name.starts_with(subject)
                || subject.strip_prefix(name).is_some_and(|rest| rest.starts_with(['/', '-']))
        })
    }
}

impl fmt::Display for Waiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subject(oracle, subject) => {
                write!(f, "waiving {:?} for {subject:?}", oracle.name())
            }
            Self::Culprit(invariant, culprit) => {
                write!(f, "tolerating {invariant:?} by {culprit:?}")
            }
            Self::Field(path) => write!(f, "ignoring the field {path:?}"),
        }
    }
}

/// A simulation's waivers in one run.
#[derive(Clone, Default)]
pub(crate) struct Waivers {
    all: Arc<[Waiver]>,
    skipped: Arc<[Oracle]>,
    /// The indices of those that have let something pass.
    pub(crate) used: BTreeSet<usize>,
}

impl Waivers {
    pub(crate) fn of(sim: &Sim) -> Self {
        Self {
            all: sim.waivers.clone().into(),
            skipped: sim.skipped.clone().into(),
            used: BTreeSet::new(),
        }
    }

    pub(crate) fn waive(&mut self, invariant: &str, subject: &str) -> bool {
        self.skipped.iter().any(|it| it.name() == invariant)
            || self.find(|it| matches!(it, Waiver::Subject(oracle, start) if oracle.name() == invariant && subject.starts_with(start)))
    }

    pub(crate) fn tolerate(&mut self, invariant: &str, culprit: &str) -> bool {
        self.find(|it| matches!(it, Waiver::Culprit(name, start) if name == invariant && culprit.starts_with(start)))
    }

    pub(crate) fn ignore(&mut self, field: &str) -> bool {
        self.find(|it| matches!(it, Waiver::Field(part) if field.contains(part)))
    }

    fn find(&mut self, applies: impl Fn(&Waiver) -> bool) -> bool {
        let found = self.all.iter().position(applies);
        self.used.extend(found);
        found.is_some()
    }
}
