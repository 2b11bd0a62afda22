//! The built-in kinds, as `tools/generate_schema.py` read them from a real API server.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde_json::Value;

use super::{Scalar, Schema, Shape};
use crate::json::Json;

pub(crate) const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";

const KEYWORDS: &str = "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaProps";

pub(crate) static BUILTIN: LazyLock<Builtin> = LazyLock::new(|| {
    let table: Value =
        serde_json::from_str(include_str!("../generated/kinds.json")).unwrap_or_default();
    let mut schemas = BTreeMap::new();
    for (name, _) in table["types"].entries() {
        build(name, &table["types"], &mut schemas);
    }
    let keywords = Schema::parse(&table["types"][KEYWORDS], &mut |name| {
        build(name, &table["types"], &mut schemas)
    });
    Builtin { table, schemas, keywords }
});

pub(crate) struct Builtin {
    pub(crate) table: Value,
    schemas: BTreeMap<String, Schema>,
    /// One level of a CRD's schema.
    pub(super) keywords: Schema,
}

impl Builtin {
    pub(crate) fn schema(&self, name: &str) -> Schema {
        self.schemas.get(name).cloned().unwrap_or_default()
    }

    pub(crate) fn type_count(&self) -> usize {
        self.schemas.len()
    }

    pub(crate) fn type_index(&self, name: &str) -> Option<usize> {
        match &self.schemas.get(name)?.shape {
            Shape::Map(fields) => fields.type_index,
            _ => None,
        }
    }

    pub(crate) fn object_meta(&self) -> &Schema {
        self.schemas.get(OBJECT_META).unwrap_or(&super::ANY)
    }
}

fn build(name: &str, types: &Value, built: &mut BTreeMap<String, Schema>) -> Schema {
    if let Some(schema) = built.get(name) {
        return schema.clone();
    }
    let source = &types[name];
    let shaped = |shape| Schema { shape, ..Schema::default() };
    let mut schema = match name.rsplit('.').next().unwrap_or_default() {
        "Quantity" => shaped(Shape::Scalar(Scalar::Quantity)),
        "IntOrString" => shaped(Shape::Scalar(Scalar::IntOrString)),
        "Time" => shaped(Shape::Scalar(Scalar::Time)),
        "MicroTime" => shaped(Shape::Scalar(Scalar::MicroTime)),
        "RawExtension" => Schema { atomic: true, ..shaped(Shape::Any) },
        it if it.starts_with("JSONSchemaProps") => {
            Schema { holds_keywords: true, ..shaped(Shape::Any) }
        }
        _ if source["properties"].is_null() => shaped(Shape::Any),
        _ => Schema::parse(source, &mut |name| build(name, types, built)),
    };
    if let Shape::Map(fields) = &mut schema.shape {
        Arc::make_mut(fields).type_index = Some(built.len());
    }
    built.insert(name.to_owned(), schema.clone());
    schema
}
