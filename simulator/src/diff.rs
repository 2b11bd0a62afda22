//! What a write changed, field by field, with a Secret's content masked.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{Change, json::Json};

const BOOKKEEPING: [&str; 5] = [
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.uid",
    "metadata.creationTimestamp",
    "metadata.deletionGracePeriodSeconds",
];

#[derive(serde::Serialize)]
pub(crate) struct Field {
    pub(crate) path: String,
    pub(crate) before: Value,
    pub(crate) after: Value,
}

impl Field {
    /// For a field of a Secret. Annotations are hidden too: kubectl copies the data into one.
    pub(crate) fn masked(self) -> Self {
        let open =
            ["metadata.labels", "metadata.name", "metadata.deletion", "type", "kind", "apiVersion"];
        if open.iter().any(|prefix| self.path.starts_with(prefix)) {
            return self;
        }
        let mask = |value: Value| if value.is_null() { value } else { "***".into() };
        Self { path: self.path, before: mask(self.before), after: mask(self.after) }
    }
}

pub(crate) fn between(before: &Value, after: &Value) -> Vec<Field> {
    let mut fields = Vec::new();
    collect(before, after, String::new(), &mut fields);
    fields
}

fn collect(before: &Value, after: &Value, path: String, out: &mut Vec<Field>) {
    let both = |is: fn(&Value) -> bool| [before, after].iter().all(|it| is(it) || it.is_null());
    if before == after {
    } else if both(Value::is_object) {
        let gone = before.entries().filter(|(name, _)| after.get(name).is_none());
        for (name, _) in after.entries().chain(gone) {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            collect(&before[name], &after[name], path, out);
        }
    } else if both(Value::is_array) {
        for index in 0..before.items().len().max(after.items().len()) {
            collect(&before[index], &after[index], format!("{path}[{index}]"), out);
        }
    } else {
        out.push(Field { path, before: without_login(before), after: without_login(after) });
    }
}

fn without_login(value: &Value) -> Value {
    value.as_str().map_or_else(|| value.clone(), |text| without_logins(text).into())
}

/// A URL may hold a password wherever it is.
pub(crate) fn without_logins(text: &str) -> Cow<'_, str> {
    static LOGIN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"://[^\s"]*@"#).ok());
    match &*LOGIN {
        Some(login) if !text.contains("@sha256:") => login.replace_all(text, "://***@"),
        _ => text.into(),
    }
}

pub(crate) fn fields(change: &Change) -> Vec<Field> {
    let Some(after) = &change.after else { return Vec::new() };
    let before = change.before.as_ref().map_or(&Value::Null, |before| before.json());
    let fields = between(before, after.json())
        .into_iter()
        .filter(|it| !BOOKKEEPING.contains(&it.path.as_str()));
    fields.map(|field| if change.is("secrets") { field.masked() } else { field }).collect()
}

/// A value on one short line.
pub(crate) fn brief(value: &Value) -> String {
    const LIMIT: usize = 48;
    match value.to_string() {
        _ if value.is_null() => "unset".into(),
        text if text.len() > LIMIT => format!("{}…", &text[..text.floor_char_boundary(LIMIT)]),
        text => text,
    }
}

/// A write in a few words, as the end of a sentence that starts with its writer.
pub(crate) fn summary(change: &Change) -> String {
    let object = change.object();
    let what = format!("{} {}", object["kind"].text(), object.key());
    match (&change.before, &change.after) {
        (None, _) => format!("creates {what}"),
        _ if change.begins_deletion() => format!("deletes {what}"),
        (_, None) => format!("lets {what} go"),
        _ => match fields(change).as_slice() {
            [] => format!("claims fields of {what}"),
            [first, rest @ ..] => {
                let more =
                    if rest.is_empty() { String::new() } else { format!(" (+{})", rest.len()) };
                format!("changes {what}: {} = {}{more}", first.path, brief(&first.after))
            }
        },
    }
}
