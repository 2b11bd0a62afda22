//! The annotation that says which entries are ours.
//!
//! In the pod template it comes back with the entries on `kubectl rollout undo`, and survives an
//! export. On the workload itself it lists the entries that were taken over, which restarts nothing.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{local, note};

/// In place of a digest: the entry was ours until the user emptied it.
const EMPTIED: &str = "emptied";

/// A digest of each entry, by container and name. Volumes are under the container `""`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    containers: BTreeMap<String, BTreeMap<String, String>>,
}

/// The local names at the end of a `NO_PROXY` do not count, so that they restart nothing.
pub(crate) fn digest(entry: &Value) -> u32 {
    // Another crate of the build may have made serde_json keep the order of insertion.
    let mut entry = Cow::Borrowed(entry);
    if !is_sorted(&entry) {
        entry.to_mut().sort_all_objects();
    }
    if let Some(head) = entry["value"].as_str().and_then(local::head).map(Value::from) {
        entry.to_mut()["value"] = head;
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
    /// One that cannot be read is empty.
    pub(crate) fn read(text: Option<&String>) -> Self {
        text.and_then(|it| note::read(it).ok()).unwrap_or_default()
    }

    /// `None` if it is empty.
    pub(crate) fn text(&self) -> Option<String> {
        (!self.containers.is_empty()).then(|| note::write(self))
    }

    pub(crate) fn names(&self, container: &str, name: &str) -> bool {
        self.containers.get(container).is_some_and(|entries| entries.contains_key(name))
    }

    pub(crate) fn has(&self, container: &str, name: &str, digest: u32) -> bool {
        let recorded = self.containers.get(container).and_then(|entries| entries.get(name));
        recorded.is_some_and(|it| *it == format!("{digest:08x}"))
    }

    pub(crate) fn insert(&mut self, container: &str, name: &str, digest: Option<u32>) {
        let text = digest.map_or(EMPTIED.into(), |digest| format!("{digest:08x}"));
        self.containers.entry(container.into()).or_default().insert(name.into(), text);
    }
}
