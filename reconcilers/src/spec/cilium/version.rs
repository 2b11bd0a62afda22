//! Cilium's versions.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version(semver::Version);

impl Version {
    /// The versions that can be managed.
    pub(crate) const KNOWN: &str = "1.15 to 1.20";

    /// Reads `1.19.4` or `v1.19.4-rc.1`. What Flux adds after a `+` is dropped.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let version = text.trim().trim_start_matches('v').split('+').next()?.parse().ok();
        version.filter(|it: &semver::Version| it.major == 1).map(Self)
    }

    pub(crate) fn minor(&self) -> u32 {
        self.0.minor.try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn is_too_old(&self) -> bool {
        self.minor() < 15
    }

    pub(crate) fn is_too_new(&self) -> bool {
        self.minor() > 20
    }

    /// Why it cannot follow this minor version, if it cannot.
    pub(crate) fn skips(&self, running: u32) -> Option<String> {
        let rule = "Cilium moves one minor version at a time";
        (running.abs_diff(self.minor()) > 1)
            .then(|| format!("spec.cilium.version: 1.{running} runs, and {rule}"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
