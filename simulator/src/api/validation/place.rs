//! A place in an object that is being validated, and what can be demanded of it.

use std::{cell::RefCell, collections::BTreeSet, ops::Deref};

use serde_json::{Value, json};

use crate::{
    api::{
        formats::{Format, LABEL_VALUE, PORT_NAME, QUALIFIED, percentage},
        problems::{At, Problems},
        schema::quantity,
    },
    json::{Json, dotted, is_blank},
};

/// It derefs to the value there, which is null for a field that is absent.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) value: &'a Value,
    /// What an update replaces here.
    pub(crate) old: &'a Value,
    /// The whole object.
    pub(crate) object: &'a Value,
    pub(crate) is_update: bool,
    pub(crate) path: At<'a>,
    problems: &'a RefCell<Problems>,
}

impl Deref for Place<'_> {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.value
    }
}

/// Runs checks on an object, and adds what they find.
pub(crate) fn inspect(
    object: &Value,
    old: Option<&Value>,
    out: &mut Problems,
    checks: impl FnOnce(&Place),
) {
    let problems = RefCell::new(std::mem::take(out));
    let (is_update, old) = (old.is_some(), old.unwrap_or(&Value::Null));
    checks(&Place { value: object, old, object, is_update, path: At::Root, problems: &problems });
    *out = problems.into_inner();
}

impl<'a> Place<'a> {
    /// The place at a dotted path below this one.
    pub(crate) fn at(&'a self, path: &'a str) -> Self {
        self.found_at(path, dotted(self.value, path))
    }

    /// The same, for one who has already found its value.
    pub(super) fn found_at(&'a self, path: &'a str, value: &'a Value) -> Self {
        let old = if self.old.is_null() { self.old } else { dotted(self.old, path) };
        Self { value, old, path: self.path.field(path), ..*self }
    }

    /// An entry of a map whose keys users choose.
    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self {
            value: &self.value[key],
            old: &self.old[key],
            path: At::Key(&self.path, key),
            ..*self
        }
    }

    /// The items of a list.
    pub(crate) fn each(&'a self) -> impl Iterator<Item = Self> + Clone {
        self.value.items().iter().enumerate().map(|(index, value)| Self {
            value,
            old: &self.old[index],
            path: self.path.index(index),
            ..*self
        })
    }

    /// The entries of a map, with their keys.
    pub(crate) fn keyed(&'a self) -> impl Iterator<Item = (&'a str, Self)> {
        self.value.entries().map(|(key, _)| (key.as_str(), self.key(key)))
    }

    /// The items of a list, or else this place unless it is absent.
    pub(crate) fn values(&'a self) -> impl Iterator<Item = Self> {
        self.each().chain((!self.is_null() && !self.is_array()).then_some(*self))
    }

    /// This place, as if it held another value.
    pub(crate) fn holding(&self, value: &'a Value) -> Self {
        Self { value, ..*self }
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.is_null() && !self.as_array().is_some_and(Vec::is_empty)
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.is_update && self.value != self.old
    }

    /// A quantity in billionths.
    pub(crate) fn amount(&self) -> Option<i128> {
        quantity::nanos(self.as_str()?)
    }

    pub(crate) fn report(&self, report: impl FnOnce(&mut Problems, &At)) {
        report(&mut self.problems.borrow_mut(), &self.path);
    }

    pub(crate) fn has_problems(&self) -> bool {
        !self.problems.borrow().is_empty()
    }

    pub(crate) fn invalid(&self, why: &str) {
        self.report(|out, at| out.invalid(at, self.value, why));
    }

    pub(crate) fn forbidden(&self, why: &str) {
        self.report(|out, at| out.forbidden(at, why));
    }

    pub(crate) fn missing(&self) {
        self.report(|out, at| out.required(at));
    }

    pub(crate) fn warn(&self, text: &str) {
        self.report(|out, at| out.warnings.push(format!("{at}: {text}")));
    }

    pub(crate) fn not_modelled(&self, what: &str) {
        self.report(|out, at| out.unmodelled = Some(format!("{what}, as in {at}")));
    }

    pub(crate) fn must(&self, holds: bool, why: &str) {
        if !holds {
            self.invalid(why);
        }
    }

    pub(crate) fn need(&self) {
        if is_blank(self) {
            self.missing();
        }
    }

    /// Refuses any value here.
    pub(crate) fn ban(&self, why: &str) {
        if self.is_set() {
            self.forbidden(why);
        }
    }

    pub(crate) fn fixed(&self) {
        self.must(!self.has_changed(), "field is immutable");
    }

    pub(crate) fn is(&self, format: Format) {
        self.values().for_each(|it| it.must(format.allows(it.text()), format.1));
    }

    pub(crate) fn keys_are(&self, format: Format) {
        for (key, _) in self.entries().filter(|(key, _)| !format.allows(key)) {
            self.holding(&json!(key)).invalid(format.1);
        }
    }

    pub(crate) fn is_labels(&self) {
        self.keys_are(QUALIFIED);
        self.entries().for_each(|(_, value)| self.holding(value).is(LABEL_VALUE));
    }

    pub(crate) fn among(&self, allowed: &[&str]) {
        self.values().for_each(|it| it.report(|out, at| out.one_of(at, it.value, allowed)));
    }

    /// Bounds numbers and quantities.
    pub(crate) fn between(&self, least: i64, most: i64) {
        for it in self.values() {
            let scaled = |it: i64| i128::from(it) * quantity::NANOS;
            let amount = it.as_i64().map(scaled).or_else(|| it.amount());
            if amount.is_some_and(|it| it < scaled(least) || it > scaled(most)) {
                it.invalid(&match most {
                    i64::MAX => format!("must be greater than or equal to {least}"),
                    _ => format!("must be between {least} and {most}, inclusive"),
                });
            }
        }
    }

    pub(crate) fn at_least(&self, least: i64) {
        self.between(least, i64::MAX);
    }

    /// Bounds the bytes of a string, or the entries of a list or a map.
    pub(crate) fn longest(&self, most: usize) {
        let (reason, size, unit) = match self.value {
            Value::String(text) => ("FieldValueTooLong", text.len(), "bytes"),
            other => ("FieldValueTooMany", other.items().len() + other.entries().count(), "items"),
        };
        if size > most {
            let message = format!("Too long: may not be more than {most} {unit}");
            self.report(|out, at| out.add(reason, at, message));
        }
    }

    /// A port's number, or its name.
    pub(crate) fn is_port(&self) {
        if self.is_string() { self.is(PORT_NAME) } else { self.between(1, 65535) }
    }

    /// A count, or a percentage of at most `most`.
    pub(crate) fn is_share(&self, most: i64) {
        match self.as_str().map(percentage) {
            None => self.at_least(0),
            Some(None) => self.invalid("must be a number or a percentage such as 25%"),
            Some(Some(share)) => self.must(share <= most, "must not be greater than 100%"),
        }
    }

    /// No two items agree in all of these fields, or are equal if there are none.
    pub(crate) fn unique(&self, fields: &[&str]) {
        if self.items().len() < 2 {
            return;
        }
        let mut seen = BTreeSet::new();
        for item in self.each() {
            match fields {
                [field] => item.at(field).differs_from(&mut seen),
                [] => item.differs_from(&mut seen),
                _ => {
                    let identity = fields.iter().map(|it| (*it, item[it].clone())).collect();
                    item.holding(&identity).differs_from(&mut seen);
                }
            }
        }
    }

    /// Refuses a value that has been seen.
    pub(crate) fn differs_from(&self, seen: &mut BTreeSet<String>) {
        if !self.is_null() && !seen.insert(self.value.to_string()) {
            self.report(|out, at| out.duplicate(at, self.value));
        }
    }

    /// The `name` of one of these items.
    pub(crate) fn names_one_of<'b>(&self, items: impl IntoIterator<Item = &'b Value>) {
        if self.is_set() && !items.into_iter().any(|it| it["name"] == *self.value) {
            let message = format!("Not found: {}", self.value);
            self.report(|out, at| out.add("FieldValueNotFound", at, message));
        }
    }
}
