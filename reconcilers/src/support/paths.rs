//! Single values in JSON, by their dotted paths. A dot in a key is written `\.`, as for `helm --set`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

fn steps(path: &str) -> impl DoubleEndedIterator<Item = String> {
    let mut steps: Vec<String> = Vec::new();
    for part in path.split('.') {
        match steps.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => {
                last.pop();
                last.extend([".", part]);
            }
            None => steps.push(part.into()),
        }
    }
    steps.into_iter()
}

/// A list's items; none for anything else.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The path of a key under `parent`, which is empty at the top.
pub(crate) fn join(parent: &str, key: &str) -> String {
    let key = key.replace('.', "\\.");
    if parent.is_empty() { key } else { format!("{parent}.{key}") }
}

pub(crate) fn at<'a>(values: &'a Value, path: &str) -> &'a Value {
    steps(path).fold(values, |value, step| &value[step])
}

/// Merges as Helm does: a null stays, since it removes the chart's default.
pub(crate) fn overlay(values: &mut Value, more: &Value) {
    match (values.as_object_mut(), more.as_object()) {
        (Some(fields), Some(more)) => more
            .iter()
            .for_each(|(name, it)| overlay(fields.entry(name).or_insert(Value::Null), it)),
        _ => *values = more.clone(),
    }
}

/// Puts a value there, even a null.
pub(crate) fn put(values: &mut Value, path: &str, value: Value) {
    let nested =
        steps(path).rev().fold(value, |inner, step| Map::from_iter([(step, inner)]).into());
    overlay(values, &nested);
}

/// Null removes it.
pub(crate) fn set(values: &mut Value, path: &str, value: Value) {
    if value.is_null() { remove(values, path) } else { put(values, path, value) }
}

/// Also removes the maps that are empty without it.
pub(crate) fn remove(values: &mut Value, path: &str) {
    /// Returns whether it has emptied the map.
    fn prune(values: &mut Value, steps: &[String]) -> bool {
        let (Some(fields), [first, rest @ ..]) = (values.as_object_mut(), steps) else {
            return false;
        };
        let goes = fields.get_mut(first).is_some_and(|inner| rest.is_empty() || prune(inner, rest));
        goes && fields.remove(first).is_some() && fields.is_empty()
    }
    prune(values, &steps(path).collect::<Vec<_>>());
}

/// Every value that is not a map. A list is one value, since Helm replaces it whole.
pub(crate) fn leaves(values: &Value) -> BTreeMap<String, &Value> {
    fn walk<'a>(value: &'a Value, path: String, out: &mut BTreeMap<String, &'a Value>) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| walk(it, join(&path, name), out))
            }
            _ if path.is_empty() => {}
            leaf => drop(out.insert(path, leaf)),
        }
    }
    let mut all = BTreeMap::new();
    walk(values, String::new(), &mut all);
    all
}

/// The leaves in a form that survives Helm, which reads every number as a float.
pub(crate) fn texts(values: &Value) -> BTreeMap<String, String> {
    leaves(values).into_iter().map(|(path, leaf)| (path, text(leaf))).collect()
}

pub(crate) fn text(value: &Value) -> String {
    fn floats(value: &Value) -> Value {
        match value {
            Value::Number(number) => number.as_f64().into(),
            Value::Array(items) => items.iter().map(floats).collect(),
            Value::Object(fields) => {
                let sorted: BTreeMap<_, _> = fields.iter().collect();
                sorted.into_iter().map(|(name, it)| (name.clone(), floats(it))).collect()
            }
            other => other.clone(),
        }
    }
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        other => floats(other).to_string(),
    }
}

/// To a template, any text but an empty one is true.
pub(crate) fn is_on(value: &Value) -> bool {
    *value == true || value.as_str().is_some_and(|it| !matches!(it, "" | "false"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_may_have_dots() {
        let mut values = json!({"a": 1});
        put(&mut values, r"nodeSelector.kubernetes\.io/os", Value::Null);
        assert_eq!(values, json!({"a": 1, "nodeSelector": {"kubernetes.io/os": null}}));
        let path = leaves(&values).into_keys().next_back().unwrap();
        remove(&mut values, &path);
        assert_eq!(values, json!({"a": 1}));
    }

    #[test]
    fn a_number_is_the_same_however_helm_spells_it() {
        let [typed, stored] =
            [json!({"qps": 10.0, "l": [{"n": 2.0}]}), json!({"qps": 10, "l": [{"n": 2}]})];
        assert_eq!(texts(&typed), texts(&stored));
        assert_ne!(texts(&typed), texts(&json!({"qps": 10.5, "l": [{"n": 2}]})));
    }
}
