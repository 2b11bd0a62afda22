//! A YAML value with the keys that kubectl and Helm give it.
//!
//! To them a bare key such as `on` or `010` is a boolean or a number, and so becomes `true` or `8`. And a
//! merge key overrides the keys before it, which the specification says it must not.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub(super) struct AsKubectl(pub(super) Value);

impl<'de> Deserialize<'de> for AsKubectl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reading).map(Self)
    }
}

struct Reading;

macro_rules! scalars {
    ($($visit:ident $kind:ty),+) => {$(
        fn $visit<E>(self, scalar: $kind) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )+};
}

impl<'de> Visitor<'de> for Reading {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|it| it.map(|AsKubectl(it)| it))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((AsKubectl(key), AsKubectl(value))) = entries.next_entry()? {
            match (key, value) {
                (Value::String(key), merged) if key == "<<" => {
                    // Of several, the first counts most.
                    for map in merged.as_array().cloned().unwrap_or(vec![merged]).into_iter().rev()
                    {
                        let Value::Object(map) = map else {
                            return Err(Error::custom("<< takes a map, or a list of maps"));
                        };
                        fields.extend(map);
                    }
                }
                (Value::String(key), value) => drop(fields.insert(key, value)),
                (Value::Number(key), value) if key.is_f64() => {
                    drop(fields.insert(key.as_f64().unwrap_or_default().to_string(), value))
                }
                (key @ (Value::Bool(_) | Value::Number(_)), value) => {
                    drop(fields.insert(key.to_string(), value))
                }
                _ => return Err(Error::custom("a key must be a string; put it in quotes")),
            }
        }
        Ok(fields.into())
    }
}
