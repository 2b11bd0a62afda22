//! A set of field paths, shaped like the `FieldsV1` that it is printed as.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use crate::{
    api::schema::{Identity, List, Schema},
    json::{Json, is_hollow},
};

/// A tree of steps: `f:name` for a field, `k:{…}` for a keyed item, `v:…` for a set's item.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FieldSet {
    /// Whether the path to here is itself in the set.
    pub(super) member: bool,
    pub(super) children: BTreeMap<String, FieldSet>,
}

pub(super) fn field_step(name: &str) -> String {
    ["f:", name].concat()
}

/// The step that names an item of a granular list; `None` if it has none of its keys.
pub(super) fn item_step(list: &List, item: &Value) -> Option<String> {
    let Identity::Keys(keys) = &list.identity else { return Some(format!("v:{item}")) };
    let present = keys.iter().filter_map(|key| Some(format!("\"{key}\":{}", list.key(item, key)?)));
    let pairs = present.collect::<Vec<_>>().join(",");
    (item.is_object() && !pairs.is_empty()).then(|| format!("k:{{{pairs}}}"))
}

impl FieldSet {
    pub(super) fn leaf() -> Self {
        Self { member: true, children: BTreeMap::new() }
    }

    /// The fields that applying `value` claims.
    pub(super) fn claimed_by(value: &Value, schema: &Schema) -> Self {
        let mut set = Self::default();
        match (value, schema.granular_list()) {
            (Value::Object(map), _) if schema.is_granular_map() => {
                for (name, value) in map {
                    let mut child = Self::claimed_by(value, schema.entry(name));
                    child.member |= !schema.names(name) || (value.is_object() && is_hollow(value));
                    set.adopt(field_step(name), child);
                }
            }
            (Value::Array(items), Some(list)) => {
                for (step, item) in items.iter().filter_map(|it| Some((item_step(list, it)?, it))) {
                    let child = Self { member: true, ..Self::claimed_by(item, &list.item) };
                    // Items that share a key are owned together, without their fields.
                    let duplicate = set.children.contains_key(&step);
                    set.adopt(step, if duplicate { Self::leaf() } else { child });
                }
            }
            _ => set.member = true,
        }
        set
    }

    pub(super) fn parse(fields_v1: &Value) -> Option<Self> {
        let map = fields_v1.as_object()?;
        let mut set = Self { member: map.is_empty(), children: BTreeMap::new() };
        for (step, child) in map {
            match step.split_at_checked(2) {
                None if step == "." => set.member = true,
                Some(("f:", _)) => set.adopt(step.clone(), Self::parse(child)?),
                Some((kind @ ("k:" | "v:" | "i:"), json)) => {
                    let mut identity: Value = serde_json::from_str(json).ok()?;
                    identity.sort_all_objects();
                    set.adopt(format!("{kind}{identity}"), Self::parse(child)?);
                }
                _ => return None,
            }
        }
        Some(set)
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub(super) fn adopt(&mut self, step: String, child: Self) {
        if !child.is_empty() {
            self.children.insert(step, child);
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.member |= other.member;
        for (step, theirs) in &other.children {
            match self.children.get_mut(step) {
                Some(ours) => ours.add(theirs),
                None => drop(self.children.insert(step.clone(), theirs.clone())),
            }
        }
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.member &= !other.member;
        self.children.retain(|step, ours| {
            if let Some(theirs) = other.children.get(step) {
                ours.subtract(theirs);
            }
            !ours.is_empty()
        });
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        (self.member || !other.member)
            && (other.children.iter())
                .all(|(step, theirs)| self.children.get(step).is_some_and(|it| it.covers(theirs)))
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        (self.member && other.member)
            || (other.children.iter())
                .any(|(step, theirs)| self.children.get(step).is_some_and(|it| it.overlaps(theirs)))
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let mut both = Self { member: self.member && other.member, children: BTreeMap::new() };
        for (step, theirs) in &other.children {
            if let Some(ours) = self.children.get(step) {
                both.adopt(step.clone(), ours.intersection(theirs));
            }
        }
        both
    }

    /// Removes a dotted path of fields and everything under it.
    pub(super) fn remove_tree(&mut self, path: &str) {
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        self.children.retain(|step, child| {
            if step.strip_prefix("f:") != Some(first) {
                return true;
            }
            if !rest.is_empty() {
                child.remove_tree(rest);
            }
            !rest.is_empty() && !child.is_empty()
        });
    }

    /// Removes what nobody can own: the object's identity and the server's bookkeeping.
    pub(super) fn strip_identity(&mut self) {
        const METADATA: [&str; 7] = [
            "f:name",
            "f:namespace",
            "f:creationTimestamp",
            "f:selfLink",
            "f:uid",
            "f:generation",
            "f:resourceVersion",
        ];
        self.member = false;
        if let Some(metadata) = self.children.get_mut("f:metadata") {
            metadata.member = false;
            metadata.children.retain(|step, _| !METADATA.contains(&step.as_str()));
        }
        self.children
            .retain(|step, it| !it.is_empty() && step != "f:apiVersion" && step != "f:kind");
    }

    /// Every member, spelt as in a conflict: `.spec.containers[name="a"].image`.
    pub(crate) fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for (step, child) in &self.children {
            let spelt = match step.split_at_checked(2).unwrap_or_default() {
                ("f:", name) => format!(".{name}"),
                ("k:", keys) => {
                    let keys: Value = serde_json::from_str(keys).unwrap_or_default();
                    let pairs: Vec<_> = keys.entries().map(|(k, v)| format!("{k}={v}")).collect();
                    format!("[{}]", pairs.join(","))
                }
                (_, value) => format!("[={value}]"),
            };
            if child.member {
                paths.push(spelt.clone());
            }
            paths.extend(child.paths().into_iter().map(|rest| format!("{spelt}{rest}")));
        }
        paths
    }
}

impl Serialize for FieldSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if self.member && !self.children.is_empty() {
            map.serialize_entry(".", &Self::default())?;
        }
        for (step, child) in &self.children {
            map.serialize_entry(step, child)?;
        }
        map.end()
    }
}
