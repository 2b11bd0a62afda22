//! Cilium's versions.

use std::{fmt, ops::RangeInclusive};

const KNOWN: RangeInclusive<u32> = 15..=20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version {
    text: String,
    pub(crate) minor: u32,
}

impl Version {
    /// Reads `1.19.4` or `v1.19.4-rc.1`. What Flux adds after a `+` is dropped.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('v').split('+').next()?;
        let (minor, patch) = text.strip_prefix("1.")?.split_once('.')?;
        let spelt = patch.starts_with(|it: char| it.is_ascii_digit())
            && patch.bytes().all(|it| it.is_ascii_alphanumeric() || b".-".contains(&it));
        spelt.then_some(Self { text: text.into(), minor: minor.parse().ok()? })
    }

    pub(crate) fn is_too_old(&self) -> bool {
        self.minor < *KNOWN.start()
    }

    pub(crate) fn is_too_new(&self) -> bool {
        self.minor > *KNOWN.end()
    }

    /// The versions that can be managed, in words.
    pub(crate) fn known() -> String {
        format!("1.{} to 1.{}", KNOWN.start(), KNOWN.end())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
