//! The entries of `metadata.managedFields`.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use super::{owned::Owned, set::FieldSet};
use crate::json::Json;

/// Beyond this many, the oldest Update entries are folded into one.
const MAX_UPDATERS: usize = 10;
const ANCIENT: &str = "ancient-changes";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Operation {
    Apply,
    Update,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub(crate) manager: Arc<str>,
    pub(super) operation: Operation,
    pub(super) api_version: Arc<str>,
    pub(super) subresource: Arc<str>,
    pub(super) time: Option<Arc<str>>,
    pub(crate) fields: Owned,
}

impl Entry {
    fn parse(entry: &Value) -> Option<Self> {
        let fields = entry.get("fieldsV1").map_or(Some(FieldSet::default()), FieldSet::parse)?;
        (entry["fieldsType"] == "FieldsV1").then_some(Self {
            manager: entry["manager"].text().into(),
            operation: Operation::deserialize(&entry["operation"]).ok()?,
            api_version: entry["apiVersion"].as_str().filter(|it| !it.is_empty())?.into(),
            subresource: entry["subresource"].text().into(),
            time: entry["time"].as_str().map(Arc::from),
            fields: FieldSet { member: false, ..fields }.into(),
        })
    }

    /// An applier is the same in every API version; an updater is not.
    pub(super) fn is_same_manager(&self, other: &Self) -> bool {
        self.manager == other.manager
            && self.operation == other.operation
            && self.subresource == other.subresource
            && (self.operation == Operation::Apply || self.api_version == other.api_version)
    }

    pub(super) fn describe(&self) -> String {
        let mut text = format!("{:?}", self.manager);
        if !self.subresource.is_empty() {
            text += &format!(" with subresource {:?}", self.subresource);
        }
        if self.operation == Operation::Update {
            text += &format!(" using {}", self.api_version);
        }
        text
    }

    fn order(&self) -> impl Ord + '_ {
        (self.operation, &self.time, &self.manager, &self.api_version, &self.subresource)
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("manager", &self.manager)?;
        map.serialize_entry("operation", &self.operation)?;
        map.serialize_entry("apiVersion", &self.api_version)?;
        if let Some(time) = &self.time {
            map.serialize_entry("time", time)?;
        }
        map.serialize_entry("fieldsType", "FieldsV1")?;
        map.serialize_entry("fieldsV1", &self.fields)?;
        if !self.subresource.is_empty() {
            map.serialize_entry("subresource", &self.subresource)?;
        }
        map.end()
    }
}

/// The entries of one object, in the server's order and none of them empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Managers(Vec<Entry>);

impl Managers {
    /// What a request's own `managedFields` ask for; `None` leaves the live ones in place.
    pub(crate) fn requested(entries: &Value) -> Option<Self> {
        match entries.as_array()?.as_slice() {
            [] => Some(Self::default()),
            [only] if crate::json::is_hollow(only) => Some(Self::default()),
            entries => {
                let mut managers = Self::default();
                for entry in entries {
                    let entry = Entry::parse(entry)?;
                    managers.take(&entry);
                    managers.insert(entry);
                }
                Some(managers)
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter()
    }

    /// Whether only the times differ. As on the real server, another order is another value.
    pub(crate) fn owns_the_same(&self, other: &Self) -> bool {
        let timeless = |entry: &Entry| Entry { time: None, ..entry.clone() };
        self.iter().map(timeless).eq(other.iter().map(timeless))
    }

    pub(super) fn take(&mut self, like: &Entry) -> Option<Entry> {
        let index = self.0.iter().position(|entry| entry.is_same_manager(like))?;
        Some(self.0.remove(index))
    }

    pub(super) fn revise(&mut self, mut edit: impl FnMut(&mut Entry)) {
        self.0.retain_mut(|entry| {
            edit(entry);
            !entry.fields.is_empty()
        });
    }

    pub(super) fn insert(&mut self, entry: Entry) {
        if !entry.fields.is_empty() {
            self.0.push(entry);
            self.0.sort_by(|a, b| a.order().cmp(&b.order()));
            self.fold_oldest_updaters();
        }
    }

    fn fold_oldest_updaters(&mut self) {
        let first = self.0.partition_point(|entry| entry.operation == Operation::Apply);
        if self.0.len() - first <= MAX_UPDATERS {
            return;
        }
        let ancient = self.0.iter().position(|entry| &*entry.manager == ANCIENT).unwrap_or(first);
        let mut bucket = self.0.remove(ancient);
        let oldest = self.0.remove(first);
        bucket.fields.acquire(&oldest.fields);
        self.insert(Entry {
            manager: ANCIENT.into(),
            subresource: "".into(),
            time: oldest.time,
            ..bucket
        });
    }
}
