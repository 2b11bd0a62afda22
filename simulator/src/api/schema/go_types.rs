//! What becomes of JSON on its way through the Go struct of a built-in kind.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
};
use serde_json::{Map, Value, json};

use super::{BUILTIN, Fields, Scalar, Schema, Shape, quantity};
use crate::{
    api::problems::At,
    json::{Json, is_hollow},
};

/// The paths of the fields that a request had and its kind does not.
pub(crate) type Unknown = Vec<String>;

impl Schema {
    /// Drops unknown fields and omitted zero values, and fills in constant defaults.
    pub(crate) fn round_trip(
        &self,
        value: &mut Value,
        at: &At,
        unknown: &mut Unknown,
    ) -> Result<(), String> {
        if value.is_null() {
            *value = self.zero();
        }
        match (&self.shape, value) {
            // In some places a Boolean or a list may stand for a schema.
            (_, value @ (Value::Object(_) | Value::String(_) | Value::Number(_)))
                if self.holds_keywords =>
            {
                BUILTIN.keywords.round_trip(value, at, unknown)
            }
            (Shape::Any, _) | (_, Value::Null) => Ok(()),
            (Shape::Map(fields), Value::Object(map)) => round_trip_map(fields, map, at, unknown),
            (Shape::List(list), Value::Array(items)) => (items.iter_mut().enumerate())
                .try_for_each(|(index, item)| {
                    list.item.round_trip(item, &at.index(index), unknown)
                }),
            (Shape::Scalar(scalar), value) if scalar.accepts(value) => {
                canonical(*scalar, value).map_err(|what| format!("{at}: {what}"))
            }
            (shape, _) => Err(format!("{at}: must be of type {}", shape.name())),
        }
    }

    /// The value of a Go variable of this type that was never assigned.
    pub(crate) fn zero(&self) -> Value {
        match &self.shape {
            Shape::Map(fields) => (fields.implied.iter())
                .filter_map(|(name, _)| {
                    let field = fields.named.get(name)?;
                    let required =
                        field.when_absent == Some(Value::Null) || fields.required.contains(name);
                    let always = field.default.is_some() && !field.omit_zero;
                    match (always, required) {
                        (true, _) => Some((name.clone(), field.zero())),
                        (false, true) => Some((name.clone(), Value::Null)),
                        (false, false) => None,
                    }
                })
                .collect::<Map<_, _>>()
                .into(),
            Shape::Scalar(Scalar::String | Scalar::Bytes) => json!(""),
            Shape::Scalar(Scalar::Quantity) => json!("0"),
            Shape::Scalar(Scalar::Boolean) => json!(false),
            Shape::Scalar(Scalar::Time | Scalar::MicroTime) | Shape::List(_) | Shape::Any => {
                Value::Null
            }
            Shape::Scalar(_) => json!(0),
        }
    }

    fn omits(&self, value: &Value) -> bool {
        match &self.shape {
            Shape::List(_) => is_hollow(value),
            Shape::Map(fields) => fields.named.is_empty() && is_hollow(value),
            _ => self.omit_zero && (*value == "" || *value == 0 || *value == false),
        }
    }
}

fn round_trip_map(
    fields: &Fields,
    map: &mut Map<String, Value>,
    at: &At,
    unknown: &mut Unknown,
) -> Result<(), String> {
    let mut outcome = Ok(());
    map.retain(|name, value| {
        let at = at.field(name);
        let schema = match (fields.named.get(name), &fields.other) {
            (Some(_), _) if value.is_null() => return false,
            (Some(field), _) if field.omits(value) => return false,
            (Some(schema), _) | (None, Some(schema)) => schema,
            (None, None) => {
                unknown.push(at.to_string());
                return false;
            }
        };
        if let Err(problem) = schema.round_trip(value, &at, unknown) {
            outcome = Err(problem);
        }
        if fields.other.is_some() && matches!(schema.shape, Shape::Scalar(Scalar::Quantity)) {
            *value = quantity::in_thousandths(value.text()).unwrap_or_default().into();
        }
        true
    });
    for (name, value) in &fields.implied {
        if !map.contains_key(name) {
            map.insert(name.clone(), value.clone());
        }
    }
    outcome
}

pub(super) fn implied(fields: &Fields) -> Vec<(String, Value)> {
    let value_of = |name: &String, field: &Schema| match (&field.when_absent, &field.default) {
        (Some(value), _) => Some(value.clone()),
        (None, Some(Value::Object(_))) => {
            let mut value = json!({});
            field.round_trip(&mut value, &At::Root, &mut Vec::new()).ok().map(|()| value)
        }
        (None, Some(value)) => (!field.omit_zero).then(|| value.clone()),
        (None, None) => (fields.required.contains(name) && !field.omit_zero).then_some(Value::Null),
    };
    (fields.named.iter())
        .filter_map(|(name, field)| Some((name.clone(), value_of(name, field)?)))
        .collect()
}

fn canonical(scalar: Scalar, value: &mut Value) -> Result<(), &'static str> {
    let time =
        |value: &Value| crate::time::parse_rfc3339(value.text()).ok_or("must be an RFC 3339 time");
    match scalar {
        Scalar::Time => *value = format!("{:.0}", time(value)?).into(),
        Scalar::MicroTime => {
            let fraction = value.text().split_once('.').map_or("", |it| it.1);
            if fraction.bytes().take_while(u8::is_ascii_digit).count() != 6 {
                return Err("must be an RFC 3339 time with six digits of a second");
            }
            *value = format!("{:.6}", time(value)?).into();
        }
        Scalar::Quantity => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            *value =
                quantity::canonical(&text).ok_or("must be a quantity such as 100m or 1Gi")?.into();
        }
        Scalar::Bytes => {
            let text = value.as_str().unwrap_or_default().replace(['\r', '\n'], "");
            let lenient =
                GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
            *value =
                lenient.encode(lenient.decode(&text).map_err(|_| "illegal base64 data")?).into();
        }
        Scalar::Int32 | Scalar::IntOrString if value.is_number() => {
            value.as_i64().and_then(|it| i32::try_from(it).ok()).ok_or("must fit in an int32")?;
        }
        Scalar::Int64 => drop(value.as_i64().ok_or("must fit in an int64")?),
        _ => {}
    }
    Ok(())
}
