//! The fields that one manager has applied to an object, so that an apply can be skipped.

use serde_json::{Map, Value};

/// What our own managers own in one object.
#[derive(Default, PartialEq)]
pub(crate) struct Applied {
    by_manager: Vec<(String, Value)>,
    /// The UID of the object's controller.
    pub(crate) controller: Option<String>,
    pub(crate) deleting: bool,
}

impl Applied {
    pub(super) fn of(json: &str, is_ours: impl Fn(&str) -> bool) -> Self {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        let metadata = &object["metadata"];
        let all = |field: &str| metadata[field].as_array().into_iter().flatten();
        let by_manager = all("managedFields")
            .filter(|entry| entry["operation"] == "Apply" && entry["subresource"].is_null())
            .filter_map(|entry| {
                Some((entry["manager"].as_str().filter(|it| is_ours(it))?, &entry["fieldsV1"]))
            })
            .map(|(manager, fields)| (manager.to_owned(), extract(&object, fields)))
            .collect();
        let controller = all("ownerReferences").find(|owner| owner["controller"] == true);
        Self {
            by_manager,
            controller: controller.and_then(|owner| owner["uid"].as_str()).map(String::from),
            deleting: !metadata["deletionTimestamp"].is_null(),
        }
    }

    pub(crate) fn by(&self, manager: &str) -> Option<&Value> {
        self.by_manager.iter().find(|(name, _)| name == manager).map(|(_, fields)| fields)
    }
}

/// The part of `value` that a `FieldsV1` tree names.
fn extract(value: &Value, fields: &Value) -> Value {
    let steps = || fields.as_object().into_iter().flatten().filter(|(step, _)| *step != ".");
    match value {
        _ if steps().next().is_none() => value.clone(),
        Value::Array(items) => {
            let owned = |item: &Value| {
                steps().find(|(step, _)| names(step, item)).map(|(_, it)| extract(item, it))
            };
            items.iter().filter_map(owned).collect()
        }
        _ => steps()
            .filter_map(|(step, inner)| Some((step.strip_prefix("f:")?, inner)))
            .map(|(name, inner)| (name.to_owned(), extract(&value[name], inner)))
            .collect::<Map<_, _>>()
            .into(),
    }
}

fn names(step: &str, item: &Value) -> bool {
    let Some((kind, json)) = step.split_once(':') else { return false };
    match (kind, serde_json::from_str::<Value>(json)) {
        ("k", Ok(Value::Object(keys))) => keys.iter().all(|(key, value)| item[key] == *value),
        ("v", Ok(value)) => *item == value,
        _ => false,
    }
}

/// Whether applying `wanted` would leave the `owned` fields as they are.
pub(crate) fn matches(wanted: &Value, owned: &Value) -> bool {
    let mut wanted = wanted.clone();
    if let Some(object) = wanted.as_object_mut() {
        object.retain(|name, _| !matches!(name.as_str(), "apiVersion" | "kind"));
    }
    if let Some(metadata) = wanted.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, _| {
            !matches!(name.as_str(), "name" | "namespace" | "uid" | "resourceVersion")
        });
    }
    same(&wanted, owned)
}

fn same(wanted: &Value, owned: &Value) -> bool {
    match (wanted, owned) {
        (Value::Object(wanted), Value::Object(owned)) => {
            owned.keys().all(|name| wanted.contains_key(name))
                && wanted.iter().all(|(name, value)| match owned.get(name) {
                    Some(held) => same(value, held),
                    None => is_empty(value),
                })
        }
        (Value::Array(wanted), Value::Array(owned)) => {
            wanted.len() == owned.len() && wanted.iter().zip(owned).all(|(a, b)| same(a, b))
        }
        // The server drops zero values of built-in kinds, although their manager owns the field.
        (_, Value::Null) => is_empty(wanted) || *wanted == "" || *wanted == 0 || *wanted == false,
        _ => wanted == owned,
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owned() -> Value {
        let ports = json!([{"port": 80, "protocol": "TCP"}, {"port": 81, "protocol": "TCP"}]);
        let fields = json!({"f:spec": {
            "f:paused": {},
            "f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}},
        }});
        extract(&json!({"spec": {"ports": ports, "theirs": 1}}), &fields)
    }

    #[test]
    fn defaults_and_other_managers_fields_do_not_count() {
        let wanted = json!({"kind": "X", "metadata": {"name": "a"}, "spec": {"paused": false, "ports": [{"port": 80}]}});
        assert!(matches(&wanted, &owned()));
    }

    #[test]
    fn a_field_that_is_added_changed_or_dropped_counts() {
        for spec in [
            json!({"paused": false, "ports": [{"port": 80}], "theirs": 1}),
            json!({"paused": true, "ports": [{"port": 80}]}),
            json!({"ports": [{"port": 80}]}),
            json!({"paused": false, "ports": []}),
        ] {
            assert!(!matches(&json!({"spec": spec}), &owned()), "{spec}");
        }
    }
}
