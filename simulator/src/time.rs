//! Virtual time.

use std::{fmt, ops, time::Duration};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What the cluster's wall clock shows when a simulation starts: 2030-01-01T00:00:00Z.
pub(crate) const EPOCH: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// A moment of a run, counted in whole milliseconds from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(u64);

impl Moment {
    /// The start of a run.
    pub const START: Self = Self(0);

    /// How long after the start this is.
    pub fn elapsed(self) -> Duration {
        Duration::from_millis(self.0)
    }

    /// How long after `earlier` this is; zero if it is not later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn millis(self) -> u64 {
        self.0
    }
}

impl ops::Add<Duration> for Moment {
    type Output = Self;

    fn add(self, delay: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(delay.as_millis()).unwrap_or(u64::MAX)))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (minutes, seconds, millis) = (self.0 / 60_000, self.0 / 1000 % 60, self.0 % 1000);
        f.pad(&format!("{minutes}m{seconds:02}.{millis:03}s"))
    }
}

/// A time as Kubernetes writes it, in whole seconds.
pub(crate) fn rfc3339(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// A length of virtual time: a [`Duration`], or text such as `"90s"` or `"2m 30s"`.
pub trait Span {
    /// The duration, or why the text is not one.
    fn duration(self) -> Result<Duration, String>;
}

impl Span for Duration {
    fn duration(self) -> Result<Duration, String> {
        Ok(self)
    }
}

impl Span for &str {
    fn duration(self) -> Result<Duration, String> {
        // The parser would take "2M" for two months.
        let parsed = humantime::parse_duration(self).ok().filter(|_| !self.contains('M'));
        parsed.ok_or_else(|| {
            format!(
                "{self:?} is not a duration; write it with a unit in lower case, as in 90s or 2m"
            )
        })
    }
}

/// A duration such as 90s or 2m.
#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema)]
pub(crate) struct Time(#[schemars(with = "String")] pub(crate) Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const LONGEST: Duration = Duration::from_secs(366 * 86_400);
        let span = String::deserialize(deserializer)?.as_str().duration();
        let span =
            span.and_then(
                |it| if it <= LONGEST { Ok(it) } else { Err("the limit is one year".into()) },
            );
        span.map(Self).map_err(serde::de::Error::custom)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

/// Reads a time as Go does, which takes none of the shorter forms.
pub(crate) fn parse_rfc3339(text: &str) -> Option<jiff::Timestamp> {
    let has = |index: usize, sign: u8| text.as_bytes().get(index) == Some(&sign);
    text.parse().ok().filter(|_| has(10, b'T') && has(16, b':'))
}
