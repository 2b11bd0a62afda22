//! Carrying an edit of a typed object over to the JSON that it was decoded from.
//!
//! A type drops the fields that it does not know, as those of a newer Kubernetes, and they must stay.

use serde_json::Value;

/// `sent`, changed as `before` was to give `after`.
pub(super) fn rebase(sent: &Value, before: &Value, after: &Value) -> Value {
    match (sent, before, after) {
        _ if before == after => sent.clone(),
        (Value::Object(sent_fields), Value::Object(old), Value::Object(new)) => {
            let mut fields = sent_fields.clone();
            fields.retain(|name, _| new.contains_key(name) || !old.contains_key(name));
            for (name, value) in new.iter().filter(|(name, it)| before[name] != **it) {
                match rebase(&sent[name], &before[name], value) {
                    Value::Null => fields.remove(name),
                    value => fields.insert(name.clone(), value),
                };
            }
            fields.into()
        }
        (Value::Array(sent), Value::Array(old), Value::Array(new)) if sent.len() == old.len() => {
            let item = |(position, item): (usize, &Value)| match origin(old, new, position) {
                Some(index) => rebase(&sent[index], &old[index], item),
                None => item.clone(),
            };
            new.iter().enumerate().map(item).collect()
        }
        _ => after.clone(),
    }
}

/// Where an item of a list was before: in the same state, under the same name, or in the same place.
fn origin(old: &[Value], new: &[Value], position: usize) -> Option<usize> {
    let (item, name) = (&new[position], &new[position]["name"]);
    let in_place = old.get(position).is_some_and(|it| it == item).then_some(position);
    in_place.or_else(|| old.iter().position(|it| it == item)).or_else(|| match name {
        Value::Null => (old.len() == new.len()).then_some(position),
        name => old.iter().position(|it| it["name"] == *name),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::rebase;

    #[test]
    fn what_the_type_does_not_know_stays_with_its_item() {
        let sent = json!({"new": 1, "gone": 2, "list": [{"name": "a", "new": 3}, {"name": "b", "new": 4}]});
        let before = json!({"gone": 2, "unset": null, "list": [{"name": "a"}, {"name": "b"}]});
        let after = json!({"unset": null, "set": 5, "list": [{"name": "c"}, {"name": "a", "x": 6}, {"name": "b"}]});
        let list = json!([{"name": "c"}, {"name": "a", "new": 3, "x": 6}, {"name": "b", "new": 4}]);
        assert_eq!(rebase(&sent, &before, &after), json!({"new": 1, "set": 5, "list": list}));
    }

    #[test]
    fn a_parent_that_only_the_type_has_is_made() {
        let (before, after) = (json!({"spec": {"a": null}}), json!({"spec": {"a": 1}}));
        assert_eq!(rebase(&json!({}), &before, &after), after);
    }
}
