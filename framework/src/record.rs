//! The stored form of a record.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Outcome, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    version: u32,
    value: Value,
}

pub(crate) fn encode(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&Envelope { version: VERSION, value: serde_json::to_value(value)? })?)
}

pub(crate) fn decode<T: Serialize + DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    let envelope = serde_json::from_str::<Envelope>(text).ok().filter(|it| it.version == VERSION);
    let understood = envelope.and_then(|Envelope { value, .. }| {
        let decoded = T::deserialize(&value).ok()?;
        unknown_field(&value, &serde_json::to_value(&decoded).ok()?).is_none().then_some(decoded)
    });
    understood.ok_or_else(|| {
        let message = format!(
            "the record {name:?} is not understood; it is kept until a release that knows it runs"
        );
        Outcome::blocked("UnknownState", message).into()
    })
}

/// A field that decoding dropped, and that writing the value back would lose.
pub(crate) fn unknown_field<'a>(stored: &'a Value, kept: &Value) -> Option<&'a str> {
    match stored {
        Value::Object(fields) => fields.iter().find_map(|(name, value)| match kept.get(name) {
            Some(kept) => unknown_field(value, kept),
            None => (!value.is_null()).then_some(name.as_str()),
        }),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, it)| unknown_field(it, &kept[index]))
        }
        _ => None,
    }
}
