//! The columns in which `kubectl get` shows each resource.

mod builtin;
mod cells;
mod json_path;

use jiff::Timestamp;
use serde_json::{Value, json};

use self::builtin::{Cell, Heading};
use super::resource::Resource;
use crate::json::{Json, dotted};

pub(super) struct Column<'a>(Source<'a>);

enum Source<'a> {
    BuiltIn(&'static Heading),
    /// An entry of a CRD's `additionalPrinterColumns`.
    Custom(&'a Value),
}

pub(super) fn columns(resource: &Resource) -> Vec<Column<'_>> {
    let (plural, own) = match &resource.custom {
        Some(custom) => ("", custom.definition["additionalPrinterColumns"].items()),
        None => (resource.plural.as_str(), &[][..]),
    };
    // A CRD's own columns take the place of the age.
    let usual = builtin::headings(plural).iter().take(if own.is_empty() { usize::MAX } else { 1 });
    usual.map(Source::BuiltIn).chain(own.iter().map(Source::Custom)).map(Column).collect()
}

impl Column<'_> {
    pub(super) fn definition(&self) -> Value {
        let (name, kind, format, description, priority) = match self.0 {
            Source::BuiltIn((heading, cell)) => {
                let (name, kind) = (
                    heading.trim_end_matches('+'),
                    match cell {
                        Cell::Number(_) | Cell::Size(_) => "integer",
                        Cell::Flag(_) => "boolean",
                        _ => "string",
                    },
                );
                (
                    name,
                    kind,
                    if name == "Name" { "name" } else { "" },
                    "",
                    i64::from(heading.ends_with('+')),
                )
            }
            Source::Custom(it) => (
                it["name"].text(),
                it["type"].text(),
                it["format"].text(),
                it["description"].text(),
                it["priority"].int(),
            ),
        };
        json!({"name": name, "type": kind, "format": format, "description": description, "priority": priority})
    }

    pub(super) fn cell(&self, object: &Value, now: Timestamp) -> Value {
        let at = |path: &str| dotted(object, path);
        match self.0 {
            Source::BuiltIn((_, cell)) => match *cell {
                Cell::Text(path) => cells::text(at(path)).into(),
                Cell::Or(path, otherwise) => cells::or(cells::text(at(path)), otherwise).into(),
                Cell::Number(path) => at(path).int().into(),
                Cell::Flag(path) => (at(path) == true).into(),
                Cell::Size(paths) => paths
                    .iter()
                    .map(|it| at(it).items().len() + at(it).entries().count())
                    .sum::<usize>()
                    .into(),
                Cell::Since(paths, otherwise) => paths
                    .iter()
                    .find_map(|it| cells::age(at(it), now))
                    .unwrap_or(otherwise.into())
                    .into(),
                Cell::Span(from, to) => cells::age(at(from), at(to).text().parse().unwrap_or(now))
                    .unwrap_or_default()
                    .into(),
                Cell::Made(make) => make(object).into(),
            },
            Source::Custom(column) => {
                let found = json_path::first(object, column["jsonPath"].text());
                json!(found.map(|it| match column["type"].text() {
                    "string" => json!(cells::text(it)),
                    "date" => json!(
                        it.as_str().map(|_| cells::age(it, now).unwrap_or("<invalid>".into()))
                    ),
                    "integer" => json!(it.as_i64().or(it.as_f64().map(|it| it as i64))),
                    "number" => json!(it.as_number()),
                    _ => json!(it.as_bool()),
                }))
            }
        }
    }
}
