//! Durable state machines: the stored form, its versions, and the declared transitions.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Error, Outcome, Result, record::unknown_field};

/// The states of a machine: a serde enum, with serde's default tagging.
///
/// Store the intent first, then act on what is stored, and make each effect safe to repeat. A
/// crash at any point then costs a repeat and nothing more.
///
/// ```
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// enum Resize { Steady, Draining { member: u32 }, Removing { member: u32 } }
///
/// impl reconvoy::State for Resize {
///     const NAME: &str = "resize";
///     const TRANSITIONS: &[(&str, &str)] =
///         &[("Steady", "Draining"), ("Draining", "Removing"), ("Removing", "Steady")];
///     fn initial() -> Self { Self::Steady }
/// }
/// ```
pub trait State: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    /// Names the machine, and the annotation `DOMAIN/state.NAME` that holds it.
    const NAME: &str;
    /// Every allowed move, by variant name. Staying in a variant is always allowed.
    const TRANSITIONS: &[(&str, &str)];
    /// Raise it when stored states change shape or meaning, and extend [`Self::migrate`].
    const VERSION: u32 = 1;

    /// The state while none is stored.
    fn initial() -> Self;

    /// How long this state may last; see [`Context::timed_out`](crate::Context::timed_out).
    fn timeout(&self) -> Option<Duration> {
        None
    }

    /// Turns a state of version `from` into one of version `from + 1`.
    fn migrate(from: u32, state: Value) -> Result<Value, String> {
        let _ = from;
        Ok(state)
    }

    /// The version to store this state under. Returning an older one, for a state that has not
    /// changed since, lets that release carry on after a rollback instead of holding.
    fn stored_version(&self) -> u32 {
        Self::VERSION
    }
}

/// A machine as it was read from where it is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine<S> {
    state: S,
    pub(crate) stored: Option<String>,
}

/// A move that a machine may make, or has made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transition {
    /// The machine's name.
    pub machine: &'static str,
    /// The variant that it left.
    pub from: String,
    /// The variant that it entered.
    pub to: String,
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} -> {}", self.machine, self.from, self.to)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u32,
    state: Value,
    /// For people. Timeouts do not trust wall clocks.
    #[serde(default)]
    since: String,
}

impl<S: State> Machine<S> {
    /// Reads the stored text, migrating an older version's.
    ///
    /// # Errors
    /// If it has a version, state or field that this release does not know. Passed up with `?`, the
    /// error leaves the pass Blocked and the state untouched until a release that knows it runs.
    pub fn read(stored: Option<&str>) -> Result<Self> {
        let Some(text) = stored else { return Ok(Self { state: S::initial(), stored: None }) };
        let state = decode(text).map_err(|why| {
            let message = format!(
                "the stored state of {:?} {why}; it is kept as it is until a release that knows it runs",
                S::NAME
            );
            Outcome::blocked("UnknownState", message)
        })?;
        Ok(Self { state, stored: Some(text.into()) })
    }

    /// The current state.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// Every declared transition.
    pub fn transitions() -> impl Iterator<Item = Transition> {
        S::TRANSITIONS.iter().map(|(from, to)| Transition {
            machine: S::NAME,
            from: (*from).into(),
            to: (*to).into(),
        })
    }

    /// The machine as a Mermaid state diagram.
    pub fn mermaid() -> String {
        let moves: String =
            S::TRANSITIONS.iter().map(|(from, to)| format!("    {from} --> {to}\n")).collect();
        format!("stateDiagram-v2\n    [*] --> {}\n{moves}", variant(&S::initial()))
    }

    /// The machine after a move, and that move if it leaves the variant.
    pub(crate) fn moved(
        &self,
        next: S,
        now: jiff::Timestamp,
    ) -> Result<(Self, Option<Transition>)> {
        let (from, to) = (variant(&self.state), variant(&next));
        if from != to && !S::TRANSITIONS.contains(&(&from, &to)) {
            return Err(Error::msg(format!(
                "{:?} may not move from {from} to {to}; declare it in TRANSITIONS",
                S::NAME
            )));
        }
        let stored = Stored {
            version: next.stored_version(),
            state: serde_json::to_value(&next)?,
            since: format!("{now:.0}"),
        };
        let transition = (from != to).then_some(Transition { machine: S::NAME, from, to });
        Ok((Self { state: next, stored: Some(serde_json::to_string(&stored)?) }, transition))
    }
}

fn decode<S: State>(text: &str) -> Result<S, String> {
    let Stored { version, mut state, .. } =
        serde_json::from_str(text).map_err(|error| format!("cannot be read ({error})"))?;
    if version > S::VERSION {
        return Err(format!("has version {version}, and this release knows up to {}", S::VERSION));
    }
    for from in version..S::VERSION {
        state = S::migrate(from, state)
            .map_err(|why| format!("cannot be migrated from version {from} ({why})"))?;
    }
    let decoded = S::deserialize(&state).map_err(|error| format!("is not known ({error})"))?;
    match unknown_field(&state, &serde_json::to_value(&decoded).unwrap_or_default()) {
        Some(field) => Err(format!("has the unknown field {field:?}")),
        None => Ok(decoded),
    }
}

fn variant(state: &impl Serialize) -> String {
    match serde_json::to_value(state) {
        Ok(Value::String(name)) => name,
        Ok(Value::Object(tagged)) => {
            tagged.into_iter().next().map(|(name, _)| name).unwrap_or_default()
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Door {
        Shut,
        Open { degrees: u32 },
        Locked,
    }

    impl State for Door {
        const NAME: &str = "door";
        const TRANSITIONS: &[(&str, &str)] = &[("Shut", "Open"), ("Shut", "Locked")];
        const VERSION: u32 = 2;

        fn initial() -> Self {
            Self::Shut
        }

        fn migrate(_: u32, state: Value) -> Result<Value, String> {
            Ok(if state == "Open" { json!({"Open": {"degrees": 90}}) } else { state })
        }
    }

    #[test]
    fn an_older_state_is_migrated() {
        let machine = Machine::<Door>::read(Some(r#"{"version":1,"state":"Open"}"#)).unwrap();
        assert_eq!(machine.state(), &Door::Open { degrees: 90 });
    }

    #[test]
    fn what_a_newer_release_wrote_blocks_the_pass() {
        for (stored, why) in [
            (r#"{"version":3,"state":"Shut"}"#, "has version 3"),
            (r#"{"version":2,"state":"Ajar"}"#, "unknown variant `Ajar`"),
            (r#"{"version":2,"state":{"Open":{"degrees":1,"wedge":true}}}"#, "\"wedge\""),
            (r#"{"version":2,"state":"Shut","owner":"x"}"#, "unknown field `owner`"),
        ] {
            let outcome = Machine::<Door>::read(Some(stored)).unwrap_err().into_outcome().unwrap();
            assert_eq!(outcome.reason(), "UnknownState");
            assert!(outcome.message().contains(why), "{outcome:?}");
        }
    }

    #[test]
    fn only_declared_moves_are_made() {
        let now = jiff::Timestamp::UNIX_EPOCH;
        let (open, moved) =
            Machine::<Door>::read(None).unwrap().moved(Door::Open { degrees: 5 }, now).unwrap();
        assert_eq!(moved.unwrap().to_string(), "door: Shut -> Open");
        assert_eq!(Machine::read(open.stored.as_deref()).unwrap(), open);
        assert!(
            open.moved(Door::Locked, now).unwrap_err().to_string().contains("from Open to Locked")
        );
    }
}
