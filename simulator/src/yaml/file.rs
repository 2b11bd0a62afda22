//! From a file's text to its fields, or to what is wrong with it in plain words.

use std::fmt;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_saphyr::{Error, Spanned};

use crate::{hint::suggestion, yaml};

const MAX_FILE_BYTES: usize = 4 * 1024 * 1024;

/// The parser's words for a value of the wrong type, and ours.
const REWORDINGS: [(&str, &str); 5] = [
    ("null is not allowed", "a value is missing"),
    ("invalid u8", "this must be a whole number from 0 to 255"),
    ("invalid u", "this must be a whole number, and not negative"),
    ("expected sequence start", "this must be a list, as in [a, b]"),
    ("expected mapping start", "this must be a map of fields"),
];

/// A mistake in a scenario file or a fault plan.
#[derive(Clone, Debug, thiserror::Error)]
pub struct ScenarioError {
    pub(crate) line: Option<u64>,
    pub(crate) message: String,
}

impl fmt::Display for ScenarioError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.iter().try_for_each(|line| write!(f, "line {line}: "))?;
        f.write_str(&self.message)
    }
}

/// What tells a file that is not for this release from one with a mistake.
#[derive(Deserialize)]
struct Header {
    version: Option<Spanned<u32>>,
    kind: Option<IgnoredAny>,
}

/// Reads a file that has one `what`, in version 1.
pub(crate) fn only_document<T: DeserializeOwned>(
    text: &str,
    what: &str,
    version: fn(&T) -> u32,
) -> Result<T, ScenarioError> {
    let refusal = |message: String| ScenarioError { line: None, message };
    if text.len() > MAX_FILE_BYTES {
        return Err(refusal(format!("the limit for a {what} file is 4 MiB")));
    }
    let text = text.trim_start_matches('\u{feff}');
    let misfit = || match yaml::documents::<Header>(text).ok()?.into_iter().next()? {
        Header { kind: Some(_), .. } => Some(refusal(format!(
            "this is a Kubernetes manifest, not a {what}; `show` prints a scenario to edit"
        ))),
        Header { version, .. } => version.filter(|it| it.value != 1).map(|it| other(&it)),
    };
    let mut all: Vec<T> =
        yaml::documents(text).map_err(|error| misfit().unwrap_or_else(|| explain(&error, text)))?;
    match (all.pop(), all.is_empty()) {
        (Some(only), true) => (version(&only) != 1).then(misfit).flatten().map_or(Ok(only), Err),
        (Some(_), false) => {
            Err(refusal(format!("there are several {what}s; give each its own file")))
        }
        (None, _) => Err(refusal(format!("there is no {what} in this file"))),
    }
}

fn other(version: &Spanned<u32>) -> ScenarioError {
    let message = "this release reads version 1; a newer one may read this file".into();
    ScenarioError { line: Some(version.referenced.line()), message }
}

fn explain(error: &Error, text: &str) -> ScenarioError {
    let full = yaml::explain(error);
    let said = full.rsplit_once(" at line ").map_or(&*full, |(message, _)| message);
    let unknown = said.strip_prefix("unknown field `").and_then(|it| it.split_once("`, expected "));
    let mut message = match unknown {
        Some((name, known)) => {
            let known = known.trim_start_matches("one of ").split(", ");
            format!("there is no field {name:?} here; {}", suggestion(name, known))
        }
        None => REWORDINGS.iter().find(|it| said.contains(it.0)).map_or(said, |it| it.1).into(),
    };
    if let Some(index) = text.lines().position(|it| it.contains('\u{a0}')) {
        message += &format!("; line {} has a no-break space", index + 1);
    }
    ScenarioError { line: error.location().map(|it| it.line()), message }
}
