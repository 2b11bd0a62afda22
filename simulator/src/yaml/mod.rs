//! Reading YAML as kubectl does, within limits.

mod file;

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, UserMessageFormatter};

pub use self::file::ScenarioError;
pub(crate) use self::file::only_document;

const MAX_VALUES: usize = 1_000_000;

pub(crate) fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    let options = serde_saphyr::options! {
        // A snippet could quote a Secret's data.
        with_snippet: false,
        legacy_octal_numbers: true,
        // An export of a cluster has many objects, and they may all share one anchor.
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_events: 4 * MAX_VALUES,
            max_documents: MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
}

pub(crate) fn explain(error: &Error) -> String {
    let message = error.render_with_formatter(&UserMessageFormatter);
    // The parser names a limit in terms of its own.
    if message.contains("too large or too complex") || message.contains("budget breached") {
        return "YAML is limited to 64 levels of nesting, 50,000 aliases and 1,000,000 values"
            .into();
    }
    message
}
