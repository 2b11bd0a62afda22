//! The annotation that says which entries are ours.
//!
//! In the pod template it comes back with the entries on `kubectl rollout undo`, and survives an
//! export. On the workload itself it lists the entries that were taken over, which restarts nothing.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION: u32 = 1;
/// In place of a digest: the entry was ours until the user emptied it.
const EMPTIED: &str = "emptied";

/// A digest of each entry, by container and name. Volumes are under the container `""`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record(BTreeMap<String, BTreeMap<String, String>>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<T> {
    version: u32,
    containers: T,
}

pub(crate) fn digest(entry: &Value) -> u32 {
    // Another crate of the build may have made serde_json keep the order of insertion.
    let mut entry = Cow::Borrowed(entry);
    if !is_sorted(&entry) {
        entry.to_mut().sort_all_objects();
    }
    xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(&entry).unwrap_or_default()) as u32
}

fn is_sorted(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.keys().is_sorted() && map.values().all(is_sorted),
        Value::Array(items) => items.iter().all(is_sorted),
        _ => true,
    }
}

impl Record {
    /// `None` if it is a newer release's.
    pub(crate) fn read(text: Option<&String>) -> Option<Self> {
        let Some(text) = text else { return Some(Self::default()) };
        let stored: Stored<_> = serde_json::from_str(text).ok()?;
        (stored.version == VERSION).then_some(Self(stored.containers))
    }

    /// `None` if it is empty.
    pub(crate) fn text(&self) -> Option<String> {
        let stored = Stored { version: VERSION, containers: &self.0 };
        serde_json::to_string(&stored).ok().filter(|_| !self.0.is_empty())
    }

    pub(crate) fn names(&self, container: &str, name: &str) -> bool {
        self.0.get(container).is_some_and(|entries| entries.contains_key(name))
    }

    pub(crate) fn has(&self, container: &str, name: &str, digest: u32) -> bool {
        let recorded = self.0.get(container).and_then(|entries| entries.get(name));
        recorded.is_some_and(|it| *it == format!("{digest:08x}"))
    }

    pub(crate) fn insert(&mut self, container: &str, name: &str, digest: Option<u32>) {
        let text = digest.map_or(EMPTIED.into(), |digest| format!("{digest:08x}"));
        self.0.entry(container.into()).or_default().insert(name.into(), text);
    }
}
