//! The form of all that the injector stores: JSON with a version.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) enum Unreadable {
    /// No release wrote it like this, so it says nothing and may be replaced.
    Damaged,
    Newer,
}

pub(crate) fn read<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    match serde_json::from_str(text) {
        Ok(Versioned { version: VERSION, content }) => Ok(content),
        _ => match serde_json::from_str::<Versioned<()>>(text) {
            Ok(it) if it.version > VERSION => Err(Unreadable::Newer),
            _ => Err(Unreadable::Damaged),
        },
    }
}

pub(crate) fn write(content: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { version: VERSION, content }).unwrap_or_default()
}
