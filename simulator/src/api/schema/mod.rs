//! The shape of each kind, read from OpenAPI: the generated table or a CRD.

mod builtin;
mod constraints;
mod custom;
mod go_types;
pub(crate) mod quantity;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use self::constraints::Constraints;
pub(crate) use self::{builtin::BUILTIN, go_types::Unknown};
use crate::json::Json;

#[derive(Clone, Default)]
pub(crate) struct Schema {
    pub(crate) shape: Shape,
    /// Owned and replaced as a whole, although it is a map.
    pub(crate) atomic: bool,
    pub(crate) default: Option<Value>,
    /// Whether a strategic merge patch merges this list, and by which key ("" for scalars).
    pub(crate) patch_merge_key: Option<Arc<str>>,
    /// Its `enum`.
    pub(crate) choices: Option<Arc<[Value]>>,
    /// Whether this is a schema inside a CRD, whose type refers to itself and so stands apart.
    holds_keywords: bool,
    nullable: bool,
    omit_zero: bool,
    when_absent: Option<Value>,
    constraints: Option<Arc<Constraints>>,
}

#[derive(Clone, Default)]
pub(crate) enum Shape {
    #[default]
    Any,
    Map(Arc<Fields>),
    List(Arc<List>),
    Scalar(Scalar),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scalar {
    String,
    Bytes,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    Int32,
    Int64,
    Number,
    Boolean,
}

#[derive(Clone, Default)]
pub(crate) struct Fields {
    pub(crate) named: BTreeMap<String, Schema>,
    /// The schema of every other key, where there may be others.
    pub(crate) other: Option<Schema>,
    pub(crate) required: Vec<String>,
    /// Which built-in type this is.
    pub(crate) type_index: Option<usize>,
    /// Whether this is a whole object inside a custom resource.
    is_embedded: bool,
    /// What a built-in type holds for each field that a request leaves out.
    implied: Vec<(String, Value)>,
}

pub(crate) struct List {
    pub(crate) item: Schema,
    pub(crate) identity: Identity,
}

/// What tells the items of a list apart.
#[derive(PartialEq)]
pub(crate) enum Identity {
    /// Nothing: the list is owned as a whole.
    Atomic,
    Value,
    /// These fields, in name order.
    Keys(Vec<String>),
}

static ANY: Schema = Schema {
    shape: Shape::Any,
    atomic: false,
    default: None,
    patch_merge_key: None,
    choices: None,
    holds_keywords: false,
    nullable: true,
    omit_zero: false,
    when_absent: None,
    constraints: None,
};

type Resolve<'a> = &'a mut dyn FnMut(&str) -> Schema;

impl Schema {
    fn parse(source: &Value, resolve: Resolve) -> Self {
        let mut schema = match source["$ref"].as_str() {
            Some(name) => resolve(name),
            None => Self { shape: Shape::parse(source, resolve), ..Self::default() },
        };
        if let Some(kind) = source["x-kubernetes-map-type"].as_str() {
            schema.atomic = kind == "atomic";
        }
        if source["x-kubernetes-patch-strategy"].text().contains("merge") {
            schema.patch_merge_key = Some(source["x-kubernetes-patch-merge-key"].text().into());
        }
        schema.default = source.get("default").cloned();
        schema.choices =
            source["enum"].as_array().filter(|it| !it.is_empty()).map(|it| it[..].into());
        schema.nullable = source["nullable"] == true;
        schema.omit_zero = source["x-omit-zero"] == true;
        schema.when_absent = source.get("x-when-absent").cloned();
        schema.constraints = Constraints::parse(source).map(Arc::new);
        schema
    }

    /// The schema of a map's entry, if it may have one of that name.
    pub(crate) fn declared(&self, name: &str) -> Option<&Schema> {
        match &self.shape {
            Shape::Map(fields) => fields.named.get(name).or(fields.other.as_ref()),
            Shape::Any => Some(&ANY),
            Shape::List(_) | Shape::Scalar(_) => None,
        }
    }

    pub(crate) fn entry(&self, name: &str) -> &Schema {
        self.declared(name).unwrap_or(&ANY)
    }

    pub(crate) fn item(&self) -> &Schema {
        match &self.shape {
            Shape::List(list) => &list.item,
            _ => &ANY,
        }
    }

    /// Whether this is a struct's field rather than a key that the user chose.
    pub(crate) fn names(&self, field: &str) -> bool {
        matches!(&self.shape, Shape::Map(fields) if fields.named.contains_key(field))
    }

    /// The most characters, items or entries that it allows.
    #[cfg(feature = "cel")]
    pub(crate) fn max_size(&self) -> Option<u64> {
        self.constraints.as_ref()?.max_size()
    }

    #[cfg(feature = "cel")]
    pub(crate) fn format(&self) -> &str {
        self.constraints.as_ref().and_then(|it| it.format()).unwrap_or_default()
    }

    /// Whether entries are owned one by one.
    pub(crate) fn is_granular_map(&self) -> bool {
        !self.atomic && matches!(self.shape, Shape::Map(_) | Shape::Any)
    }

    /// The list's schema, if its items are owned one by one.
    pub(crate) fn granular_list(&self) -> Option<&List> {
        match &self.shape {
            Shape::List(list) if list.identity != Identity::Atomic => Some(list),
            _ => None,
        }
    }
}

impl Shape {
    fn parse(source: &Value, resolve: Resolve) -> Self {
        if source["x-kubernetes-int-or-string"] == true {
            return Self::Scalar(Scalar::IntOrString);
        }
        Self::Scalar(match (source["type"].text(), source["format"].text()) {
            ("object", _) => return Self::Map(Arc::new(Fields::parse(source, resolve))),
            ("array", _) => return Self::List(Arc::new(List::parse(source, resolve))),
            ("string", "byte") => Scalar::Bytes,
            ("string", _) => Scalar::String,
            ("integer", "int32") => Scalar::Int32,
            ("integer", _) => Scalar::Int64,
            ("number", _) => Scalar::Number,
            ("boolean", _) => Scalar::Boolean,
            _ => return Self::Any,
        })
    }
}

impl Fields {
    fn parse(source: &Value, resolve: Resolve) -> Self {
        let named = (source["properties"].entries())
            .map(|(name, field)| (name.clone(), Schema::parse(field, resolve)))
            .collect();
        let other = match &source["additionalProperties"] {
            schema @ Value::Object(_) => Some(Schema::parse(schema, resolve)),
            allowed => (*allowed == true || source["x-kubernetes-preserve-unknown-fields"] == true)
                .then(|| ANY.clone()),
        };
        let required = source["required"].items().iter().map(|it| it.text().to_owned()).collect();
        let mut fields = Self { named, other, required, ..Self::default() };
        fields.is_embedded = source["x-kubernetes-embedded-resource"] == true;
        if fields.is_embedded {
            fields.add_object_header(resolve);
        }
        fields.implied = go_types::implied(&fields);
        fields
    }

    fn add_object_header(&mut self, resolve: Resolve) {
        for name in ["apiVersion", "kind"] {
            let text = || Schema::parse(&json!({"type": "string"}), resolve);
            self.named.entry(name.into()).or_insert_with(text);
        }
        let mut metadata = resolve(builtin::OBJECT_META);
        // A schema may narrow the spelling of names.
        if let (Shape::Map(all), Some(own)) = (&mut metadata.shape, self.named.get("metadata")) {
            for name in ["name", "generateName"].into_iter().filter(|it| own.names(it)) {
                let narrowed = Schema { omit_zero: true, ..own.entry(name).clone() };
                Arc::make_mut(all).named.insert(name.into(), narrowed);
            }
        }
        self.named.insert("metadata".into(), metadata);
    }
}

impl List {
    fn parse(source: &Value, resolve: Resolve) -> Self {
        let merge_key = source["x-kubernetes-patch-merge-key"].as_str();
        let merges = source["x-kubernetes-patch-strategy"].text().contains("merge");
        let identity = match (source["x-kubernetes-list-type"].text(), merge_key) {
            ("map", _) => {
                let keys = source["x-kubernetes-list-map-keys"].items();
                let mut keys: Vec<_> = keys.iter().map(|key| key.text().to_owned()).collect();
                keys.sort();
                Identity::Keys(keys)
            }
            ("set", _) => Identity::Value,
            ("", Some(key)) if merges => Identity::Keys(vec![key.to_owned()]),
            ("", None) if merges => Identity::Value,
            _ => Identity::Atomic,
        };
        Self { item: Schema::parse(&source["items"], resolve), identity }
    }

    /// The value of one of an item's keys, or the key's default.
    pub(crate) fn key<'a>(&'a self, item: &'a Value, key: &str) -> Option<&'a Value> {
        item.get(key).or_else(|| self.item.entry(key).default.as_ref())
    }
}

impl Scalar {
    pub(crate) fn accepts(self, value: &Value) -> bool {
        let whole = || value.is_i64() || value.as_f64().is_some_and(|it| it.fract() == 0.0);
        match self {
            Self::String | Self::Bytes | Self::Time | Self::MicroTime => value.is_string(),
            Self::Quantity => value.is_string() || value.is_number(),
            Self::IntOrString => value.is_string() || whole(),
            Self::Int32 | Self::Int64 => whole(),
            Self::Number => value.is_number(),
            Self::Boolean => value.is_boolean(),
        }
    }
}

impl Shape {
    pub(crate) fn accepts(&self, value: &Value) -> bool {
        match self {
            Self::Any => true,
            Self::Map(_) => value.is_object(),
            Self::List(_) => value.is_array(),
            Self::Scalar(scalar) => scalar.accepts(value),
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Any => "any",
            Self::Map(_) => "object",
            Self::List(_) => "array",
            Self::Scalar(Scalar::Int32 | Scalar::Int64) => "integer",
            Self::Scalar(Scalar::IntOrString) => "integer or string",
            Self::Scalar(Scalar::Number) => "number",
            Self::Scalar(Scalar::Boolean) => "boolean",
            Self::Scalar(_) => "string",
        }
    }
}
