//! Pruning, defaulting and validation of custom resources.

use std::sync::Arc;

use serde_json::Value;

use super::{BUILTIN, Identity, List, Schema, Shape, Unknown};
use crate::{
    api::error::{At, Problems},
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

    /// A schema inside `anyOf` or its kin, where types are implied by what is constrained.
    pub(super) fn of_alternative(source: &Value) -> Self {
        let mut source = source.clone();
        if !source["properties"].is_null() || !source["required"].is_null() {
            source.fill("type", "object");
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
        if let Some(constraints) = &self.constraints {
            constraints.check(value, at, out);
        }
        match &self.shape {
            Shape::Map(fields) => {
                for name in fields.required.iter().filter(|name| value.get(name).is_none()) {
                    out.required(at.field(name));
                }
                // The object's own metadata has rules of its own.
                let is_root = matches!(at, At::Root);
                for (name, entry) in
                    value.entries().filter(|(name, _)| !is_root || *name != "metadata")
                {
                    let old = old.and_then(|old| old.get(name));
                    self.entry(name).validate(entry, old, &at.field(name), out);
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

/// Checks that a CRD's schema is structural, as the real server demands.
pub(crate) fn check_structural(source: &Value, at: &At, out: &mut Problems) {
    let untyped = ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"];
    if source["type"].is_null() {
        if !untyped.iter().any(|marker| source[marker] == true) {
            out.required(at.field("type"));
        }
    } else {
        let types = ["array", "boolean", "integer", "number", "object", "string"];
        out.one_of(at.field("type"), &source["type"], &types);
    }
    for unsupported in ["$ref", "definitions", "patternProperties", "dependencies"] {
        if !source[unsupported].is_null() {
            out.forbidden(at.field(unsupported), "is not supported");
        }
    }
    if source["uniqueItems"] == true {
        out.forbidden(at.field("uniqueItems"), "cannot be true; use x-kubernetes-list-type: set");
    }
    if source["pattern"].as_str().is_some_and(|it| regex::Regex::new(it).is_err()) {
        out.invalid(at.field("pattern"), &source["pattern"], "must be a regular expression");
    }
    if source["type"] == "array" && source["items"].is_null() {
        out.required(at.field("items"));
    }
    check_list_keys(source, at, out);
    let others = &source["additionalProperties"];
    if source["properties"].entries().next().is_some() && !others.is_null() && *others != true {
        out.forbidden(at.field("additionalProperties"), "excludes properties");
    }
    for (name, property) in source["properties"].entries() {
        check_structural(property, &at.field("properties").field(name), out);
    }
    for nested in ["items", "additionalProperties"].into_iter().filter(|it| source[it].is_object())
    {
        check_structural(&source[nested], &at.field(nested), out);
    }
    if let Some(default) = source.get("default") {
        let schema = Schema::parse(source, &mut |name| BUILTIN.schema(name));
        schema.validate(default, None, &at.field("default"), out);
    }
}

fn check_list_keys(source: &Value, at: &At, out: &mut Problems) {
    let (keys, item) = (source["x-kubernetes-list-map-keys"].items(), &source["items"]);
    if source["x-kubernetes-list-type"] == "map" && keys.is_empty() {
        out.required(at.field("x-kubernetes-list-map-keys"));
    }
    for key in keys {
        if !item["required"].lists(key.text())
            && item["properties"][key.text()]["default"].is_null()
        {
            let why = "a list's key must be a required property or have a default";
            out.invalid(at.field("x-kubernetes-list-map-keys"), key, why);
        }
    }
}
