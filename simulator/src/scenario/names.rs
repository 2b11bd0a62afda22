//! Looking up what a file names, and saying at which line it is wrong.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_saphyr::Spanned;

use super::file::Name;
use crate::{ScenarioError, hint::suggestion};

pub(super) fn mistake<T>(at: &Spanned<T>, message: impl Into<String>) -> ScenarioError {
    ScenarioError { line: Some(at.referenced.line()), message: message.into() }
}

pub(super) fn pick<'a, T>(
    what: &str,
    name: &Name,
    known: impl IntoIterator<Item = (&'a str, T)>,
) -> Result<T, ScenarioError> {
    let mut known: BTreeMap<_, _> = known.into_iter().collect();
    known.remove(name.value.as_str()).ok_or_else(|| {
        mistake(
            name,
            format!(
                "there is no {what} {:?}; {}",
                name.value,
                suggestion(&name.value, known.keys().copied())
            ),
        )
    })
}

pub(super) fn named<T>(all: &BTreeMap<String, T>) -> impl Iterator<Item = (&str, &T)> {
    all.iter().map(|(name, it)| (name.as_str(), it))
}

pub(super) fn names_an_object(manifest: &Value) -> bool {
    [&manifest["apiVersion"], &manifest["kind"], &manifest["metadata"]["name"]]
        .iter()
        .all(|it| it.is_string())
}

pub(super) fn naming_an_object<T>(
    at: &Spanned<T>,
    manifest: Value,
) -> Result<Value, ScenarioError> {
    match names_an_object(&manifest) {
        true => Ok(manifest),
        false => Err(mistake(at, "this needs an apiVersion, a kind and a metadata.name")),
    }
}
