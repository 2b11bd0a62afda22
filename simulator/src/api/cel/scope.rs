//! Evaluating expressions over JSON.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube_cel::{
    KubeCelExt,
    cel::{self, Context, functions, objects::OptionalValue},
};
use serde_json::Value;

use super::program;
use crate::api::schema::{Scalar, Schema, Shape};

static LIBRARY: LazyLock<Context<'static>> = LazyLock::new(|| {
    let mut library = Context::default().with_all();
    library.add_function(program::SAME, |a: cel::Value, b: cel::Value| a == b);
    library.add_function(program::OTHER, |a: cel::Value, b: cel::Value| a != b);
    library.add_function("type", |it: cel::Value| Arc::new(type_name(&it).to_owned()));
    for name in program::TYPE_NAMES.split(' ') {
        library.add_variable_from_value(name, name);
    }
    library
});

fn type_name(value: &cel::Value) -> &'static str {
    match value {
        cel::Value::Bool(_) => "bool",
        cel::Value::Bytes(_) => "bytes",
        cel::Value::Float(_) => "double",
        cel::Value::Int(_) => "int",
        cel::Value::List(_) => "list",
        cel::Value::Map(_) => "map",
        cel::Value::Null => "null_type",
        cel::Value::String(_) => "string",
        cel::Value::UInt(_) => "uint",
        _ => "other",
    }
}

pub(crate) struct Scope {
    context: Context<'static>,
    /// The variables of a policy that nothing has asked for yet, and their expressions.
    unevaluated: BTreeMap<String, String>,
}

impl Scope {
    pub(crate) fn new() -> Self {
        Self { context: LIBRARY.new_inner_scope(), unevaluated: BTreeMap::new() }
    }

    pub(crate) fn bind(&mut self, name: &str, value: &Value, schema: &Schema) {
        self.context.add_variable_from_value(name, convert(value, schema));
    }

    pub(crate) fn bind_optional(&mut self, name: &str, value: Option<&Value>, schema: &Schema) {
        let value =
            value.map_or_else(OptionalValue::none, |it| OptionalValue::of(convert(it, schema)));
        self.context.add_variable_from_value(name, cel::Value::Opaque(Arc::new(value)));
    }

    /// Adds `variables.NAME`.
    pub(crate) fn define(&mut self, name: &str, expression: &str) {
        self.unevaluated.insert(format!("variables.{name}"), expression.into());
    }

    /// The result if it is a Boolean or a string, and otherwise null.
    pub(crate) fn evaluate(&mut self, expression: &str) -> Result<Value, String> {
        Ok(match self.run(expression)? {
            cel::Value::Bool(truth) => truth.into(),
            cel::Value::String(text) => text.as_str().into(),
            _ => Value::Null,
        })
    }

    fn run(&mut self, expression: &str) -> Result<cel::Value, String> {
        let program = program::parse(expression)?;
        for name in &program.reads {
            // One that fails stays unbound, and so fails only the expressions that reach it.
            if let Some(Ok(value)) = self.unevaluated.remove(name).map(|it| self.run(&it)) {
                self.context.add_variable_from_value(name, value);
            }
        }
        // The library's other errors quote values, which may be a Secret's.
        self.context.resolve(&program.runnable).map_err(|error| match error {
            cel::ExecutionError::NoSuchKey(key) => format!("no such key: {key}"),
            cel::ExecutionError::UndeclaredReference(name) => format!("{name} has no value"),
            cel::ExecutionError::FunctionError { function, .. } => format!("{function} failed"),
            _ => "no such overload".into(),
        })
    }
}

fn convert(value: &Value, schema: &Schema) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) if !matches!(schema.shape, Shape::Scalar(Scalar::Number)) => whole.into(),
            _ => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => {
            let shared = Arc::new(text.clone());
            let typed = match schema.format() {
                "date-time" => functions::timestamp(shared.clone()).ok(),
                "date" => functions::timestamp(format!("{text}T00:00:00Z").into()).ok(),
                "duration" => functions::duration(shared.clone()).ok(),
                "byte" => BASE64_STANDARD.decode(text).ok().map(|it| cel::Value::Bytes(it.into())),
                _ => None,
            };
            typed.unwrap_or(cel::Value::String(shared))
        }
        Value::Array(items) => {
            cel::Value::List(Arc::new(items.iter().map(|it| convert(it, schema.item())).collect()))
        }
        Value::Object(map) => {
            let entries = map.iter().filter(|(_, value)| !value.is_null());
            let entries =
                entries.map(|(key, it)| (key.clone().into(), convert(it, schema.entry(key))));
            cel::Value::Map(cel::objects::Map { map: Arc::new(entries.collect()) })
        }
    }
}
