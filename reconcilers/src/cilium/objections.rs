//! Why a write to Cilium is refused, in words, and how an administrator overrules that.

use super::comparison::Difference;
use crate::{api::names::OVERWRITE, model::digest};

/// A condition has room for about this many.
const NAMED: usize = 6;

#[derive(Default)]
pub(crate) struct Objections {
    /// Why the release is someone else's.
    pub(super) claims: Vec<String>,
    /// The paths of the release's values that the spec lacks.
    pub(super) values: Vec<String>,
    /// What would change, although the spec does not ask for it.
    pub(crate) differences: Vec<Difference>,
    /// The revision that they are about, so that consent does not outlast it.
    pub(super) revision: u32,
}

impl Objections {
    pub(crate) fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.values.is_empty() && self.differences.is_empty()
    }

    /// Each, with the way to keep it.
    pub(crate) fn lines(&self) -> Vec<String> {
        let lost = (!self.values.is_empty()).then(|| {
            format!("the release has values that would be lost: {} (`reconvoy init` prints a spec that keeps them)", self.values.join(", "))
        });
        let difference = |it: &Difference| match it.kept_by() {
            Some(path) => format!("{it} (keep it with spec.cilium.values.{path})"),
            None => format!("{it} (keep it with the chart's value for that, if there is one)"),
        };
        let mut differences: Vec<_> = self.differences.iter().collect();
        differences.sort_by_key(|it| it.setting().is_none());
        let claims = self.claims.iter().cloned();
        claims.chain(lost).chain(differences.into_iter().map(difference)).collect()
    }

    fn digest(&self) -> String {
        digest(&format!("{} {:?}", self.revision, self.lines()))[..8].into()
    }

    /// Whether they hold, given the value of [`OVERWRITE`].
    pub(crate) fn stand(&self, consent: Option<&String>) -> bool {
        !self.is_empty() && consent != Some(&self.digest())
    }

    /// The annotation that overrules them.
    pub(crate) fn consent(&self) -> String {
        format!("{OVERWRITE}={}", self.digest())
    }

    /// For a condition. The remedy comes first, since the end may be cut off.
    pub(crate) fn summary(&self) -> String {
        let mut lines = self.lines();
        if lines.len() > NAMED {
            let more = lines.len() - NAMED;
            lines.splice(NAMED.., [format!("and {more} more, which `reconvoy plan` lists")]);
        }
        format!(
            "Cilium is left as it is until the spec keeps the following, or `kubectl annotate --overwrite clusternetwork cluster {}` gives it up: {}",
            self.consent(),
            lines.join("; ")
        )
    }
}
