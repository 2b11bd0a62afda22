//! Reading and editing JSON that may have any shape, without panicking.

use serde_json::{Map, Value};

pub(crate) trait Json {
    /// The string, or "" for anything else.
    fn text(&self) -> &str;
    /// The integer, or 0 for anything else.
    fn int(&self) -> i64;
    /// The items, or none for anything but a list.
    fn items(&self) -> &[Value];
    fn items_mut(&mut self) -> &mut [Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The map that this is, or becomes.
    fn make_map(&mut self) -> &mut Map<String, Value>;
    /// The named field, created as null if absent.
    fn field(&mut self, name: &str) -> &mut Value;
    /// Sets a field, or removes it when `value` is null.
    fn set(&mut self, name: &str, value: impl Into<Value>);
    /// Sets a field that is absent or null.
    fn fill(&mut self, name: &str, value: impl Into<Value>);
    fn unset(&mut self, name: &str) -> Value;
    /// [`Self::field`] for each step of a dotted path.
    fn within(&mut self, path: &str) -> &mut Value;
    fn push(&mut self, item: impl Into<Value>);
    /// Whether this list holds the string.
    fn lists(&self, text: &str) -> bool;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn int(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn items_mut(&mut self) -> &mut [Value] {
        self.as_array_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn make_map(&mut self) -> &mut Map<String, Value> {
        match self {
            Value::Object(map) => map,
            other => {
                *other = Value::Object(Map::new());
                other.make_map()
            }
        }
    }

    fn field(&mut self, name: &str) -> &mut Value {
        self.make_map().entry(name).or_insert(Value::Null)
    }

    fn set(&mut self, name: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.unset(name)),
            value => *self.field(name) = value,
        }
    }

    fn fill(&mut self, name: &str, value: impl Into<Value>) {
        if self[name].is_null() {
            self.set(name, value);
        }
    }

    fn unset(&mut self, name: &str) -> Value {
        self.as_object_mut().and_then(|map| map.remove(name)).unwrap_or_default()
    }

    fn within(&mut self, path: &str) -> &mut Value {
        path.split('.').filter(|step| !step.is_empty()).fold(self, |value, step| value.field(step))
    }

    fn push(&mut self, item: impl Into<Value>) {
        match self {
            Value::Array(items) => items.push(item.into()),
            other => *other = Value::Array(vec![item.into()]),
        }
    }

    fn lists(&self, text: &str) -> bool {
        self.items().iter().any(|item| item == text)
    }
}

/// Whether a value is an empty map or an empty list.
pub(crate) fn is_hollow(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

/// [`Value::pointer`], without its two allocations for each step that needs no unescaping.
pub(crate) fn pointed<'a>(value: &'a Value, pointer: &str) -> Option<&'a Value> {
    if pointer.contains('~') {
        return value.pointer(pointer);
    }
    pointer.split('/').skip(1).try_fold(value, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}

/// As a list, since the search for a single `char` is made for long texts and starts slowly.
const DOT: [char; 1] = ['.'];

/// The value at a path such as `spec.template`.
pub(crate) fn dotted<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split(DOT).filter(|step| !step.is_empty()).fold(value, |value, step| &value[step])
}

/// Edits whatever is at a dotted path, in every item of the lists on the way. `*` is any key.
pub(crate) fn edit_each(value: &mut Value, path: &str, edit: &mut impl FnMut(&mut Value)) {
    let (first, rest) = path.split_once(DOT).unwrap_or((path, ""));
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| edit_each(item, path, edit)),
        Value::Null => {}
        _ if path.is_empty() => edit(value),
        Value::Object(map) if first == "*" => {
            map.values_mut().for_each(|it| edit_each(it, rest, edit))
        }
        _ => value.get_mut(first).into_iter().for_each(|inner| edit_each(inner, rest, edit)),
    }
}

/// Removes the field at a dotted path, in the same way.
pub(crate) fn unset_each(value: &mut Value, path: &str) {
    let (parent, field) = path.rsplit_once('.').unwrap_or(("", path));
    edit_each(value, parent, &mut |it| drop(it.unset(field)));
}

/// Whether Go would take a value for one that was left out.
pub(crate) fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}
