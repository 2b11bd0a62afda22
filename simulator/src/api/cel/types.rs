//! The types that expressions see in a schema, with the sizes that their cost depends on.

use crate::{
    api::{
        MAX_BODY_BYTES,
        schema::{BUILTIN, Scalar, Schema, Shape},
    },
    json::Json,
};

/// What a request has room for, inside the brackets or quotes of one value.
const ROOM: u64 = MAX_BODY_BYTES as u64 - 2;

#[derive(Clone)]
pub(super) enum Type<'a> {
    /// Not known before it runs, or not followed by this checker.
    Dyn,
    Bool,
    Int,
    Double,
    Text(u64),
    List(Box<Self>, u64),
    Map(Box<Self>, u64),
    Struct(&'a Schema),
}

impl<'a> Type<'a> {
    pub(super) fn of(schema: &'a Schema) -> Self {
        let most = |each: u64| schema.max_size().unwrap_or(ROOM / each);
        match &schema.shape {
            Shape::List(list) => {
                Self::List(Self::of(&list.item).into(), most(least_bytes(&list.item) + 1))
            }
            Shape::Map(fields) => match &fields.other {
                Some(entry) if !matches!(entry.shape, Shape::Any) => {
                    Self::Map(Self::of(entry).into(), most(least_bytes(entry) + 6))
                }
                _ => Self::Struct(schema),
            },
            Shape::Scalar(Scalar::Boolean) => Self::Bool,
            Shape::Scalar(Scalar::Int32 | Scalar::Int64) => Self::Int,
            Shape::Scalar(Scalar::Number) => Self::Double,
            Shape::Scalar(Scalar::String)
                if !["date", "date-time", "duration"].contains(&schema.format()) =>
            {
                let listed =
                    schema.choices.iter().flat_map(|it| it.iter()).map(|it| it.text().len() as u64);
                // A character takes up to four bytes.
                Self::Text(
                    schema
                        .max_size()
                        .map(|it| it.saturating_mul(4))
                        .or(listed.max())
                        .unwrap_or(ROOM),
                )
            }
            _ => Self::Dyn,
        }
    }

    pub(super) fn field(&self, name: &str) -> Result<Self, String> {
        match self {
            Self::Dyn => Ok(Self::Dyn),
            Self::Map(entry, _) => Ok((**entry).clone()),
            Self::Struct(schema) if schema.names(name) && !is_hidden(schema, name) => {
                Ok(Self::of(schema.entry(name)))
            }
            Self::Struct(_) => Err(format!("undefined field '{name}'")),
            other => Err(format!("type '{}' does not support field selection", other.name())),
        }
    }

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Text(size) | Self::List(_, size) | Self::Map(_, size) => *size,
            _ => 1,
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Dyn => "dyn",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Double => "double",
            Self::Text(_) => "string",
            Self::List(..) => "list",
            Self::Map(..) => "map",
            Self::Struct(_) => "object",
        }
    }

    /// Whether both could be of one type.
    pub(super) fn agrees(&self, other: &Self) -> bool {
        matches!(self, Self::Dyn) || matches!(other, Self::Dyn) || self.name() == other.name()
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Double)
    }
}

/// Of an object's metadata, rules see only its name.
fn is_hidden(schema: &Schema, field: &str) -> bool {
    let index = |schema: &Schema| match &schema.shape {
        Shape::Map(fields) => fields.type_index,
        _ => None,
    };
    index(schema) == index(BUILTIN.object_meta()) && !["name", "generateName"].contains(&field)
}

/// How often a value of this schema fits in one request.
pub(crate) fn occurrences(schema: &Schema) -> u64 {
    MAX_BODY_BYTES as u64 / (least_bytes(schema) + 1)
}

fn least_bytes(schema: &Schema) -> u64 {
    match &schema.shape {
        Shape::Map(fields) => {
            let required = fields.required.iter().filter_map(|it| fields.named.get_key_value(it));
            let written = required.filter(|(_, field)| field.default.is_none());
            2 + written.map(|(name, field)| name.len() as u64 + 4 + least_bytes(field)).sum::<u64>()
        }
        Shape::Scalar(Scalar::Boolean) => 4,
        Shape::Scalar(Scalar::String) if schema.format() == "date-time" => 21,
        Shape::List(_) | Shape::Scalar(Scalar::String | Scalar::Bytes) => 2,
        _ => 1,
    }
}
