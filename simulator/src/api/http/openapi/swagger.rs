//! OpenAPI v2 of the built-in kinds, in protobuf. kubectl checks a `kind: List` against it.

use std::sync::LazyLock;

use bytes::Bytes;
use http::{HeaderValue, Response, header};
use prost::encoding::bytes::encode;
use serde_json::{Value, json};

use crate::{
    api::{
        error::{ApiError, Result},
        schema::BUILTIN,
    },
    json::Json,
};

const MEDIA: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

pub(in crate::api::http) fn response(accepted: &str) -> Result<Response<Bytes>> {
    static DOCUMENT: LazyLock<Bytes> = LazyLock::new(|| document().into());
    if !accepted.contains("protobuf") {
        return Err(ApiError::not_modelled("OpenAPI v2 as JSON; use v3"));
    }
    let mut response = Response::new(DOCUMENT.clone());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(MEDIA));
    Ok(response)
}

/// Every field that is needed here is a string or a message. The numbers are those of gnostic.
fn message(fields: impl IntoIterator<Item = (u32, Vec<u8>)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    fields.into_iter().for_each(|(number, value)| encode(number, &value, &mut bytes));
    bytes
}

fn named(name: &str, value: Vec<u8>) -> Vec<u8> {
    message([(1, name.into()), (2, value)])
}

fn document() -> Vec<u8> {
    let definitions = BUILTIN.table["types"].entries().map(|(name, source)| {
        let resources =
            BUILTIN.table["resources"].items().iter().filter(|it| it["schema"] == *name);
        let kinds: Value = resources
            .map(|it| json!({"group": it["group"], "version": it["version"], "kind": it["kind"]}))
            .collect();
        let extension =
            named("x-kubernetes-group-version-kind", message([(2, kinds.to_string().into())]));
        (1, named(name, [schema(source), message([(31, extension)])].concat()))
    });
    let info = message([(1, "Kubernetes".into()), (2, BUILTIN.table["version"].text().into())]);
    message([(1, "2.0".into()), (2, info), (8, Vec::new()), (9, message(definitions))])
}

fn schema(source: &Value) -> Vec<u8> {
    let mut fields = Vec::new();
    for (keyword, value) in source.entries() {
        match keyword.as_str() {
            "$ref" => fields.push((1, format!("#/definitions/{}", value.text()).into())),
            "format" => fields.push((2, value.text().into())),
            "required" => fields.extend(value.items().iter().map(|it| (19, it.text().into()))),
            "additionalProperties" => fields.push((21, message([(1, schema(value))]))),
            "type" => fields.push((22, message([(1, value.text().into())]))),
            // A quantity, or a number or a name.
            "oneOf" => fields.push((22, message([(1, "string".into())]))),
            "items" => fields.push((23, message([(1, schema(value))]))),
            "properties" => fields.push((
                25,
                message(value.entries().map(|(name, it)| (1, named(name, schema(it))))),
            )),
            patch if patch.starts_with("x-kubernetes-patch-") => {
                fields.push((31, named(patch, message([(2, value.text().into())]))));
            }
            _ => {}
        }
    }
    message(fields)
}
