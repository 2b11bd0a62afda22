//! JSON merge patches.

use serde_json::{Map, Value};

/// The least patch that turns `old` into `new`, unless they are the same. Null is the same as absent.
pub(crate) fn difference(old: &Value, new: &Value) -> Option<Value> {
    let Some(fields) = new.as_object() else { return (old != new).then(|| new.clone()) };
    let earlier = old.as_object().into_iter().flatten();
    let removed = earlier.filter(|(name, value)| !value.is_null() && !fields.contains_key(*name));
    let changed =
        fields.iter().filter_map(|(name, it)| Some((name.clone(), difference(&old[name], it)?)));
    let patch: Map<_, _> =
        removed.map(|(name, _)| (name.clone(), Value::Null)).chain(changed).collect();
    (!patch.is_empty() || !old.is_object()).then(|| patch.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::difference;

    #[test]
    fn only_what_differs_is_named() {
        let old = json!({"a": {"same": 1, "gone": 2, "unset": 3, "never": null}, "list": [1], "text": "x"});
        let new = json!({"a": {"same": 1, "unset": null, "new": 4}, "list": [1, 2], "text": {}});
        let patch =
            json!({"a": {"gone": null, "unset": null, "new": 4}, "list": [1, 2], "text": {}});
        assert_eq!(difference(&old, &new), Some(patch));
        assert_eq!(difference(&json!({"a": {"b": null}}), &json!({"a": {}})), None);
    }
}
