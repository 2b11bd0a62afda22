//! The CEL rules of a CRD, `x-kubernetes-validations`.

use serde_json::{Value, json};

use super::Scope;
use crate::{
    api::{
        problems::{At, Problems},
        schema::{Identity, Schema, Shape},
    },
    json::Json,
};

/// The rules of one schema, and of those parts of it that have any.
pub(crate) struct Rules {
    own: Vec<Value>,
    fields: Vec<(String, Rules)>,
    /// For the items of a list, or the entries of a map.
    each: Option<Box<Rules>>,
    has_transitions: bool,
}

fn is_transition(rule: &Value) -> bool {
    rule["rule"].text().contains("oldSelf")
}

impl Rules {
    pub(crate) fn of(source: &Value) -> Option<Self> {
        let own = source["x-kubernetes-validations"].items().to_vec();
        let fields: Vec<_> = (source["properties"].entries())
            .filter_map(|(name, field)| Some((name.clone(), Self::of(field)?)))
            .collect();
        let each = source.get("items").or(source.get("additionalProperties"));
        let each = each.and_then(Self::of).map(Box::new);
        let mut inner = fields.iter().map(|it| &it.1).chain(each.as_deref());
        let has_transitions = own.iter().any(is_transition) || inner.any(|it| it.has_transitions);
        let has_any = !own.is_empty() || !fields.is_empty() || each.is_some();
        has_any.then_some(Self { own, fields, each, has_transitions })
    }

    /// As on the real server, a value that an update leaves alone is held only to transition rules.
    pub(crate) fn check(
        &self,
        (value, old): (&Value, Option<&Value>),
        schema: &Schema,
        at: &At,
        out: &mut Problems,
    ) {
        let (old, is_same) = (old.filter(|it| !it.is_null()), old == Some(value));
        if value.is_null() || (is_same && !self.has_transitions) {
            return;
        }
        for rule in &self.own {
            let is_due = match is_transition(rule) {
                true => old.is_some() || rule["optionalOldSelf"] == true,
                false => !is_same && !is_settled(rule, value, old, at),
            };
            if is_due {
                judge(rule, (value, old), schema, at, out);
            }
        }
        for (name, rules) in &self.fields {
            rules.check(
                (&value[name], old.map(|it| &it[name])),
                schema.entry(name),
                &at.field(name),
                out,
            );
        }
        let Some(each) = &self.each else { return };
        for (key, entry) in value.entries() {
            each.check((entry, old.map(|it| &it[key])), schema.entry(key), &At::Key(at, key), out);
        }
        for (index, item) in value.items().iter().enumerate() {
            let before = match (&schema.shape, old) {
                (Shape::List(list), Some(old)) if let Identity::Keys(keys) = &list.identity => {
                    old.items().iter().find(|it| keys.iter().all(|key| it[key] == item[key]))
                }
                _ => is_same.then_some(item),
            };
            each.check((item, before), schema.item(), &at.index(index), out);
        }
    }
}

/// Whether a rule on the whole object would see what it saw before. Most writes are to the status,
/// and evaluating is dear.
fn is_settled(rule: &Value, object: &Value, old: Option<&Value>, at: &At) -> bool {
    let (At::Root, Some(old)) = (at, old) else { return false };
    let mut names = object.entries().chain(old.entries()).map(|(name, _)| name);
    !rule["rule"].text().contains("status")
        && names.all(|name| name == "metadata" || name == "status" || object[name] == old[name])
}

fn judge(
    rule: &Value,
    (value, old): (&Value, Option<&Value>),
    schema: &Schema,
    at: &At,
    out: &mut Problems,
) {
    let (mut scope, text) = (Scope::new(), rule["rule"].text());
    scope.bind("self", value, schema);
    match old {
        _ if rule["optionalOldSelf"] == true => scope.bind_optional("oldSelf", old, schema),
        Some(old) if is_transition(rule) => scope.bind("oldSelf", old, schema),
        _ => {}
    }
    let plain =
        rule["message"].as_str().map_or_else(|| format!("failed rule: {text}"), String::from);
    let message = match scope.evaluate(text) {
        Ok(Value::Bool(true)) => return,
        Ok(_) => match rule["messageExpression"].as_str().map(|it| scope.evaluate(it)) {
            Some(Ok(Value::String(computed))) if !computed.trim().is_empty() => computed,
            _ => plain,
        },
        Err(why) => format!("{why} evaluating rule: {}", rule["message"].as_str().unwrap_or(text)),
    };
    let field = format!("{at}{}", rule["fieldPath"].text());
    let field = field.trim_start_matches('.');
    match rule["reason"].text() {
        "FieldValueForbidden" => out.forbidden(field, &message),
        "FieldValueRequired" => {
            out.add("FieldValueRequired", field, format!("Required value: {message}"))
        }
        "FieldValueDuplicate" => out.duplicate(field, &json!(schema.shape.name())),
        _ => out.invalid(field, &json!([]), &message),
    }
}
