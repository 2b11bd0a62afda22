//! Which fields differ between two versions of an object.

use std::collections::BTreeMap;

use serde_json::Value;

use super::set::{FieldSet, field_step, item_step};
use crate::{
    api::schema::{List, Schema},
    json::Json,
};

#[derive(Default)]
pub(crate) struct Difference {
    /// Added or modified.
    pub(crate) written: FieldSet,
    pub(crate) removed: FieldSet,
}

impl Difference {
    pub(crate) fn between(old: Option<&Value>, new: Option<&Value>, schema: &Schema) -> Self {
        let mut found = Self::default();
        if old == new {
            return found;
        }
        found.written.member = old.is_none();
        found.removed.member = new.is_none();
        let (old, new) = (old.unwrap_or(&Value::Null), new.unwrap_or(&Value::Null));
        let has_entries = |value: &Value| value.entries().next().is_some();
        let has_items = |value: &Value| !value.items().is_empty();
        if schema.is_granular_map() && (has_entries(old) || has_entries(new)) {
            found.compare_entries(old, new, schema);
            // An untyped field that stops being a map is modified as well as emptied.
            let is_leaf = |value: &Value| !value.is_object() && !value.is_null();
            found.written.member |= is_leaf(new) || (is_leaf(old) && !found.removed.member);
        } else if let Some(list) =
            schema.granular_list().filter(|_| has_items(old) || has_items(new))
        {
            found.compare_items(old, new, list);
        } else {
            found.written.member = !found.removed.member;
        }
        found
    }

    pub(super) fn of_field(name: &str, old: &Value, new: &Value, parent: &Schema) -> Self {
        let mut found = Self::default();
        found.adopt(field_step(name), Self::between(Some(old), Some(new), parent.entry(name)));
        found
    }

    fn compare_entries(&mut self, old: &Value, new: &Value, schema: &Schema) {
        let gone = old.entries().filter(|(name, _)| new.get(name).is_none());
        for (name, _) in new.entries().chain(gone) {
            let inner = Self::between(old.get(name), new.get(name), schema.entry(name));
            if !inner.is_empty() {
                self.adopt(field_step(name), inner);
            }
        }
    }

    fn compare_items(&mut self, old: &Value, new: &Value, list: &List) {
        let mut pairs = BTreeMap::<String, [Vec<&Value>; 2]>::new();
        for (side, items) in [old, new].into_iter().enumerate() {
            for item in items.items() {
                if let Some(step) = item_step(list, item) {
                    pairs.entry(step).or_default()[side].push(item);
                }
            }
        }
        for (step, [old, new]) in pairs {
            // Items that share a key count as one opaque value.
            let single = |items: &[_]| items.len() == 1;
            let mut inner = Self::between(
                old.first().copied().filter(|_| single(&old)),
                new.first().copied().filter(|_| single(&new)),
                &list.item,
            );
            inner.written.member |= new.len() > 1 && old != new;
            inner.removed.member |= old.len() > 1 && new.len() <= 1;
            self.adopt(step, inner);
        }
    }

    fn adopt(&mut self, step: String, inner: Self) {
        if !inner.removed.is_empty() {
            self.removed.adopt(step.clone(), inner.removed);
        }
        self.written.adopt(step, inner.written);
    }

    fn is_empty(&self) -> bool {
        self.written.is_empty() && self.removed.is_empty()
    }
}
