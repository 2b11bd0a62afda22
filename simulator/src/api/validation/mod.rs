//! Validation of built-in kinds: what the published schema states, and tables for the rest.

pub(crate) mod metadata;
mod place;
mod rule;

use serde_json::Value;

pub(crate) use self::{
    place::{Place, inspect},
    rule::{Rule, choice},
};
use super::schema::{BUILTIN, Fields, Schema, Shape};
use crate::json::Json;

/// The rules for types of one Go package. A row may name several types.
pub(crate) type Table = &'static [(&'static str, &'static [Rule])];

/// The rules of every built-in type, by its index.
pub(crate) struct Rulebook(Vec<Entry>);

#[derive(Clone, Default)]
struct Entry {
    rules: Vec<&'static Rule>,
    lax: Vec<&'static str>,
    opaque: Vec<&'static str>,
    entered: Vec<&'static str>,
}

static NO_RULES: Entry =
    Entry { rules: Vec::new(), lax: Vec::new(), opaque: Vec::new(), entered: Vec::new() };

impl Rulebook {
    /// From each package's name and its table.
    pub(crate) fn new(tables: impl Iterator<Item = (&'static str, Table)>) -> Self {
        let mut book = vec![Entry::default(); BUILTIN.type_count()];
        for (package, table) in tables {
            for (name, rules) in
                table.iter().flat_map(|it| it.0.split(' ').map(|name| (name, it.1)))
            {
                let index = BUILTIN.type_index(&format!("{package}.{name}"));
                let Some(entry) = index.and_then(|index| book.get_mut(index)) else { continue };
                for rule in rules {
                    match rule {
                        Rule::Lax(_) => entry.lax.extend(rule.fields()),
                        Rule::Opaque(_) => entry.opaque.extend(rule.fields()),
                        Rule::Enter(_) => entry.entered.extend(rule.fields()),
                        _ => entry.rules.push(rule),
                    }
                }
            }
        }
        Self(book)
    }

    fn entry(&self, fields: &Fields) -> &Entry {
        fields.type_index.and_then(|index| self.0.get(index)).unwrap_or(&NO_RULES)
    }

    /// Checks a value and everything in it, but for its metadata and status. What an update
    /// leaves alone has passed before.
    pub(crate) fn check(&self, it: &Place, schema: &Schema) {
        let is_free =
            matches!(schema.shape, Shape::Any | Shape::Scalar(_)) && schema.choices.is_none();
        if is_free || it.is_null() || (it.is_update && it.value == it.old) {
            return;
        }
        match &schema.shape {
            Shape::Map(fields) => self.check_struct(it, fields),
            Shape::List(list) => it.each().for_each(|item| self.check(&item, &list.item)),
            Shape::Any | Shape::Scalar(_) => {
                if let Some(choices) = &schema.choices {
                    it.report(|out, at| out.one_of::<Value>(at, it.value, choices));
                }
            }
        }
    }

    fn check_struct(&self, it: &Place, fields: &Fields) {
        if let Some(schema) = &fields.other {
            return it.keyed().for_each(|(_, entry)| self.check(&entry, schema));
        }
        let entry = self.entry(fields);
        let is_lax = |name: &str| entry.lax.contains(&name);
        fields.required.iter().filter(|name| !is_lax(name)).for_each(|name| it.at(name).need());
        entry.rules.iter().for_each(|rule| rule.check(it));
        for (name, value) in it.entries() {
            let is_skipped = match value {
                Value::Object(_) => name == "metadata" || name == "status",
                Value::Array(items) => is_lax(name) && !items.iter().any(Value::is_object),
                _ => is_lax(name),
            };
            if let Some(schema) = fields.named.get(name)
                && !is_skipped
                && !entry.opaque.contains(&name.as_str())
            {
                self.check(&it.found_at(name, value), schema);
            }
        }
    }

    /// Checks a status, of which the server demands far less than its schema states.
    pub(crate) fn check_status(&self, it: &Place, schema: &Schema) {
        match &schema.shape {
            Shape::Map(fields) if it.is_object() => {
                let entry = self.entry(fields);
                entry.rules.iter().for_each(|rule| rule.check(it));
                entry.entered.iter().for_each(|name| self.check(&it.at(name), schema.entry(name)));
            }
            _ => {}
        }
    }
}
