//! What a simulation lets pass, and whether any run has needed that.

use std::{collections::BTreeSet, fmt, sync::Arc};

use super::Oracle;

#[derive(Clone)]
pub(crate) enum Waiver {
    /// An oracle, for the subjects that start like this.
    Subject(Oracle, String),
    /// An invariant, for the outside actors whose names start like this.
    Culprit(String, String),
    /// The fields of the end state with this in their path.
    Field(String),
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
    pub(crate) fn new(all: &[Waiver], skipped: &[Oracle]) -> Self {
        Self { all: all.into(), skipped: skipped.into(), used: BTreeSet::new() }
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
