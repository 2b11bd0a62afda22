//! Request bodies in protobuf, which is what Go clients send. Replies stay JSON, which they all read.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use prost::encoding::{WireType, decode_key, decode_varint};
use serde_json::{Value, json};

use crate::{
    api::{
        MAX_DEPTH,
        error::{ApiError, Result},
    },
    json::Json,
};

/// For each type, a field's number -> its name in JSON, its type, and `one`, `list` or `map`.
static MESSAGES: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../generated/protobuf.json")).unwrap_or_default()
});

#[derive(Clone, Copy)]
enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

type Fields<'a> = Vec<(u32, Wire<'a>)>;

pub(super) fn decode(bytes: &[u8]) -> Result<Value> {
    let malformed = || ApiError::bad_request("the body is not valid Kubernetes protobuf");
    let envelope = bytes.strip_prefix(b"k8s\0").and_then(split).ok_or_else(malformed)?;
    let header = split(bytes_at(&envelope, 1)).ok_or_else(malformed)?;
    let [api_version, kind] =
        [1, 2].map(|number| String::from_utf8_lossy(bytes_at(&header, number)));
    let name = type_name(&api_version, &kind).ok_or_else(|| {
        ApiError::new(
            415,
            "UnsupportedMediaType",
            format!("a {kind} cannot be sent as protobuf; send JSON"),
        )
    })?;
    let mut body = message(name, bytes_at(&envelope, 2), 0).ok_or_else(malformed)?;
    body.set("apiVersion", api_version);
    body.set("kind", kind);
    Ok(body)
}

/// A Go package is named after the first word of its group.
fn type_name(api_version: &str, kind: &str) -> Option<&'static str> {
    let (group, version) = api_version.split_once('/').unwrap_or(("core", api_version));
    let package = format!("{}.{version}", group.split('.').next()?);
    let end = format!(".{}.{kind}", if kind == "DeleteOptions" { "meta.v1" } else { &package });
    MESSAGES.entries().map(|(name, _)| name.as_str()).find(|it| it.ends_with(&end))
}

fn split(mut bytes: &[u8]) -> Option<Fields<'_>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        fields.push((
            number,
            match wire_type {
                WireType::Varint => Wire::Number(decode_varint(&mut bytes).ok()?),
                WireType::SixtyFourBit => {
                    Wire::Number(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
                }
                WireType::LengthDelimited => {
                    let length = usize::try_from(decode_varint(&mut bytes).ok()?).ok()?;
                    Wire::Bytes(bytes.split_off(..length)?)
                }
                _ => return None,
            },
        ));
    }
    Some(fields)
}

fn last<'a>(fields: &Fields<'a>, number: u32) -> Option<Wire<'a>> {
    fields.iter().rfind(|it| it.0 == number).map(|it| it.1)
}

fn bytes_at<'a>(fields: &Fields<'a>, number: u32) -> &'a [u8] {
    if let Some(Wire::Bytes(bytes)) = last(fields, number) { bytes } else { &[] }
}

fn value(kind: &str, wire: Wire, depth: usize) -> Option<Value> {
    Some(match (kind, wire) {
        ("int", Wire::Number(bits)) => bits.cast_signed().into(),
        ("bool", Wire::Number(bits)) => (bits != 0).into(),
        ("double", Wire::Number(bits)) => match f64::from_bits(bits) {
            whole if whole == (whole as i64) as f64 => (whole as i64).into(),
            other => other.into(),
        },
        ("string", Wire::Bytes(bytes)) => String::from_utf8_lossy(bytes).into(),
        ("bytes", Wire::Bytes(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        (_, Wire::Bytes(bytes)) => message(kind, bytes, depth + 1)?,
        _ => return None,
    })
}

fn message(name: &str, bytes: &[u8], depth: usize) -> Option<Value> {
    let (layout, mut object) = (MESSAGES.get(name).filter(|_| depth < MAX_DEPTH / 2)?, json!({}));
    for (number, wire) in split(bytes)? {
        // A newer client's fields are dropped.
        let [field, kind, count] = layout[number.to_string()].items() else { continue };
        let (field, kind) = (field.text(), kind.text());
        match (count.text(), wire) {
            ("list", _) => object.field(field).push(value(kind, wire, depth + 1)?),
            ("map", Wire::Bytes(entry)) => {
                let entry = split(entry)?;
                let inner = value(kind, last(&entry, 2).unwrap_or(Wire::Bytes(&[])), depth + 1)?;
                *object.field(field).field(&String::from_utf8_lossy(bytes_at(&entry, 1))) = inner;
            }
            _ if field.is_empty() => object.make_map().append(value(kind, wire, depth)?.make_map()),
            _ => object.set(field, value(kind, wire, depth)?),
        }
    }
    as_in_json(name.rsplit('.').next()?, object)
}

/// Some types are structs in protobuf, and something simpler in JSON.
fn as_in_json(name: &str, mut fields: Value) -> Option<Value> {
    Some(match name {
        "Time" | "MicroTime" if fields["seconds"].is_null() => Value::Null,
        "Time" | "MicroTime" => {
            let time = jiff::Timestamp::new(
                fields["seconds"].int(),
                fields["nanos"].int().try_into().ok()?,
            )
            .ok()?;
            format!("{time:.*}", if name == "Time" { 0 } else { 6 }).into()
        }
        "Quantity" => fields.unset("string"),
        "IntOrString" => fields.unset(if fields["type"] == 1 { "strVal" } else { "intVal" }),
        "ExtraValue" => fields.unset("items"),
        "RawExtension" | "FieldsV1" | "JSON" => match fields.entries().next() {
            Some((_, raw)) if raw != "" => {
                serde_json::from_slice(&BASE64_STANDARD.decode(raw.text()).ok()?).ok()?
            }
            _ => Value::Null,
        },
        _ if name.starts_with("JSONSchemaPropsOr") => {
            let other = fields.entries().map(|(_, it)| it).next().cloned();
            fields.get("schema").cloned().or(other).unwrap_or_default()
        }
        _ => fields,
    })
}
