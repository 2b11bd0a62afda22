//! From a file's text to its fields, or to what is wrong with it in plain words.

use serde::{Deserialize, de::IgnoredAny};
use serde_saphyr::{Error, Spanned};

use super::{ScenarioError, file::Scenario};
use crate::{spelling::suggestion, yaml};

const MAX_FILE_BYTES: usize = 4 * 1024 * 1024;

/// The parser's words for a value of the wrong type, and ours.
const REWORDINGS: [(&str, &str); 5] = [
    ("null is not allowed", "a value is missing"),
    ("invalid u8", "this must be a whole number from 0 to 255"),
    ("invalid u", "this must be a whole number, and not negative"),
    ("expected sequence start", "this must be a list, as in [a, b]"),
    ("expected mapping start", "this must be a map of fields"),
];

/// What tells a file that is not for this release from one with a mistake.
#[derive(Deserialize)]
struct Header {
    version: Option<Spanned<u32>>,
    kind: Option<IgnoredAny>,
}

pub(super) fn read(text: &str) -> Result<Scenario, ScenarioError> {
    let refusal = |message: &str| ScenarioError { line: None, message: message.into() };
    if text.len() > MAX_FILE_BYTES {
        return Err(refusal("the limit for a scenario file is 4 MiB"));
    }
    let text = text.trim_start_matches('\u{feff}');
    let mut scenarios: Vec<Scenario> = yaml::documents(text).map_err(|error| {
        let header = yaml::documents::<Header>(text).ok().and_then(|all| all.into_iter().next());
        match header {
            Some(Header { kind: Some(_), .. }) => {
                refusal("this is a Kubernetes manifest, not a scenario; `show` prints one to edit")
            }
            Some(Header { version: Some(version), .. }) if version.value != 1 => other(&version),
            _ => explain(&error, text),
        }
    })?;
    match (scenarios.pop(), scenarios.is_empty()) {
        (Some(only), true) if only.version.value == 1 => Ok(only),
        (Some(only), true) => Err(other(&only.version)),
        (Some(_), false) => Err(refusal("there are several scenarios; give each its own file")),
        (None, _) => Err(refusal("there is no scenario in this file")),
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
