//! Pruning, defaulting and validation of custom resources.

use std::sync::Arc;

use serde_json::Value;

use super::{BUILTIN, Identity, List, Schema, Shape, Unknown};
use crate::{
    api::problems::{At, Problems},
    json::Json,
};

impl Schema {
    /// The schema of one version of a CRD.
    pub(crate) fn of_custom_resource(source: &Value) -> Self {
        let resolve = &mut |name: &str| BUILTIN.schema(name);
        let mut schema = Self::parse(source, resolve);
        if let Shape::Map(fields) = &mut schema.shape {
            Arc::make_mut(fields).add_object_header(resolve);
        }
        schema
    }

    /// The schema of a part of a custom resource.
    pub(crate) fn of_part(source: &Value) -> Self {
        Self::parse(source, &mut |name| BUILTIN.schema(name))
    }

    /// A schema inside `anyOf` or its kin, where types are implied by what is constrained.
    pub(super) fn of_alternative(source: &Value) -> Self {
        let mut source = source.clone();
        if !source["properties"].is_null() || !source["required"].is_null() {
            source.fill("type", "object");
        } else if !source["items"].is_null() {
            source.fill("type", "array");
        }
        Self::parse(&source, &mut |_| Self::default())
    }

    /// Drops what the schema does not declare, and nulls that it does not allow.
    pub(crate) fn prune(&self, value: &mut Value, at: &At, unknown: &mut Unknown) {
        match (&self.shape, value) {
            (Shape::Map(_), Value::Object(map)) => map.retain(|name, value| {
                let at = at.field(name);
                let Some(field) = self.declared(name) else {
                    unknown.push(at.to_string());
                    return false;
                };
                field.prune(value, &at, unknown);
                !value.is_null() || field.nullable || field.default.is_some()
            }),
            (Shape::List(list), Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    list.item.prune(item, &at.index(index), unknown);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn apply_defaults(&self, value: &mut Value) {
        if let (Value::Null, false, Some(default)) = (&*value, self.nullable, &self.default) {
            *value = default.clone();
        }
        match (&self.shape, value) {
            (Shape::Map(fields), Value::Object(map)) => {
                for (name, field) in &fields.named {
                    if let (Some(default), false) = (&field.default, map.contains_key(name)) {
                        map.insert(name.clone(), default.clone());
                    }
                }
                for (name, value) in map {
                    self.entry(name).apply_defaults(value);
                }
            }
            (Shape::List(list), Value::Array(items)) => {
                items.iter_mut().for_each(|item| list.item.apply_defaults(item));
            }
            _ => {}
        }
    }

    /// Checks a value. Like the real server, it lets pass whatever is unchanged from `old`.
    pub(crate) fn validate(&self, value: &Value, old: Option<&Value>, at: &At, out: &mut Problems) {
        if old == Some(value) || (value.is_null() && self.nullable) {
            return;
        }
        if !self.shape.accepts(value) {
            return out.invalid(at, value, &format!("must be of type {}", self.shape.name()));
        }
        if let Some(choices) = &self.choices {
            out.one_of::<Value>(at, value, choices);
        }
        if let Some(constraints) = &self.constraints {
            constraints.check(value, at, out);
        }
        match &self.shape {
            Shape::Map(fields) => {
                for name in fields.required.iter().filter(|name| value.get(name).is_none()) {
                    out.required(at.field(name));
                }
                for name in ["apiVersion", "kind"].into_iter().filter(|_| fields.is_embedded) {
                    if value[name].text().is_empty() {
                        out.required(at.field(name));
                    }
                }
                for (name, entry) in value.entries() {
                    let (old, at) = (old.and_then(|old| old.get(name)), at.field(name));
                    // The object's own metadata has rules of its own.
                    if !matches!(at, At::Field(At::Root, "metadata")) {
                        self.entry(name).validate(entry, old, &at, out);
                    } else if let (None, Some(own)) = (old, entry.get("name")) {
                        self.entry(name).entry("name").validate(own, None, &at.field("name"), out);
                    }
                }
            }
            Shape::List(list) => validate_items(list, value.items(), old, at, out),
            Shape::Any | Shape::Scalar(_) => {}
        }
    }
}

fn validate_items(list: &List, items: &[Value], old: Option<&Value>, at: &At, out: &mut Problems) {
    let mut seen = std::collections::BTreeSet::new();
    for (index, item) in items.iter().enumerate() {
        let (identity, previous) = match &list.identity {
            Identity::Atomic => (None, None),
            Identity::Value => (Some(item.clone()), None),
            Identity::Keys(keys) => (
                Some(keys.iter().map(|key| (key.clone(), item[key].clone())).collect()),
                old.and_then(|old| {
                    old.items().iter().find(|it| keys.iter().all(|key| it[key] == item[key]))
                }),
            ),
        };
        if let Some(identity) = identity.filter(|it| !seen.insert(it.to_string())) {
            out.duplicate(at.index(index), &identity);
        }
        list.item.validate(item, previous, &at.index(index), out);
    }
}
