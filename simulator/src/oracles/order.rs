//! Lists that differ only in their order. One that is built from a Go map mostly comes out the same,
//! so a few runs without faults do not show that it varies.

use serde_json::Value;

/// In these the order has a meaning.
const SEQUENCES: [&str; 4] = ["args", "command", "env", "initContainers"];

/// `value`, with the items that `model` has too in the places that they have there.
pub(super) fn aligned(value: &Value, model: &Value) -> Value {
    match (value, model) {
        _ if value == model => value.clone(),
        (Value::Object(fields), _) => {
            let field = |(name, it): (&String, &Value)| match SEQUENCES.contains(&name.as_str()) {
                true => (name.clone(), it.clone()),
                false => (name.clone(), aligned(it, &model[name])),
            };
            fields.iter().map(field).collect()
        }
        (Value::Array(items), Value::Array(models)) if items.len() == models.len() => {
            let mut rest: Vec<_> = items.iter().collect();
            let take = |model| {
                let index = rest.iter().position(|it| aligned(it, model) == *model)?;
                Some(rest.remove(index))
            };
            let matches: Vec<_> = models.iter().map(take).collect();
            let mut rest = rest.into_iter();
            let items = matches.into_iter().filter_map(|it| it.or_else(|| rest.next()));
            items.zip(models).map(|(item, model)| aligned(item, model)).collect()
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::aligned;

    #[test]
    fn only_an_order_without_meaning_is_taken_from_the_model() {
        let model = json!({"rules": [{"on": ["a", "b"]}, {"at": 1}, "c"], "args": ["-x", "1"]});
        let value = json!({"rules": ["c", {"at": 2}, {"on": ["b", "a"]}], "args": ["1", "-x"]});
        let expected = json!({"rules": [{"on": ["a", "b"]}, {"at": 2}, "c"], "args": ["1", "-x"]});
        assert_eq!(aligned(&value, &model), expected);
        assert_eq!(aligned(&json!([1, 1, 2]), &json!([2, 2, 1])), json!([2, 1, 1]));
    }
}
