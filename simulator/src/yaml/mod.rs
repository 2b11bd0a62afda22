//! Reading YAML as kubectl does, within limits.

mod file;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::de::DeserializeOwned;
use serde_json::Value;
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

/// The objects in these documents, of which any may be a `List`.
pub(crate) fn objects(documents: Vec<Value>) -> Vec<Value> {
    let unpacked = |document: Value| match (document["kind"].as_str(), &document["items"]) {
        (Some(kind), Value::Array(items)) if kind.ends_with("List") => items.clone(),
        _ => vec![document],
    };
    documents.into_iter().flat_map(unpacked).collect()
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

/// The text of a file, or for `-` of standard input.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    const MOST_BYTES: u64 = 64 << 20;
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(io::Error::other("the limit for a file is 64 MiB"));
    }
    String::from_utf8(bytes)
        .map_err(|_| io::Error::other("this is not UTF-8; save it in that encoding"))
}
