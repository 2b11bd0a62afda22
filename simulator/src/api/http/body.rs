//! Reading a request's body, within the real server's limits.

use http::header;
use serde::Deserialize;
use serde_json::Value;

use super::{Exchange, header_text, protobuf, route::Query};
use crate::api::{
    Caller, MAX_BODY_BYTES,
    error::{ApiError, Result},
    verbs::{DeleteOptions, Patch},
};

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

fn checked<'a>(exchange: &Exchange<'a>) -> Result<(&'a str, &'a [u8])> {
    if exchange.body.len() > MAX_BODY_BYTES {
        return Err(ApiError::too_large(format!(
            "Request entity too large: limit is {MAX_BODY_BYTES}"
        )));
    }
    let media = header_text(exchange.head, header::CONTENT_TYPE).split(';').next();
    Ok((media.unwrap_or_default().trim(), exchange.body))
}

pub(super) fn object(exchange: &Exchange) -> Result<Value> {
    match checked(exchange)? {
        ("" | "application/json", bytes) => json(bytes),
        ("application/yaml", bytes) => yaml(bytes),
        (PROTOBUF, bytes) => protobuf::decode(bytes),
        (media, _) => Err(ApiError::unsupported_media(media)),
    }
}

pub(super) fn patch(exchange: &Exchange, force: bool) -> Result<Patch> {
    Ok(match checked(exchange)? {
        ("application/json-patch+json", bytes) => Patch::Json(json(bytes)?),
        ("application/merge-patch+json", bytes) => Patch::Merge(json(bytes)?),
        ("application/strategic-merge-patch+json", bytes) => Patch::Strategic(json(bytes)?),
        ("application/apply-patch+yaml", bytes) => Patch::Apply { config: yaml(bytes)?, force },
        (media, _) => return Err(ApiError::unsupported_media(media)),
    })
}

pub(super) fn delete_options(
    exchange: &Exchange,
    query: &Query,
    caller: &mut Caller,
) -> Result<DeleteOptions> {
    if exchange.body.is_empty() {
        let given = |name| Some(query.text(name)).filter(|text| !text.is_empty());
        return Ok(DeleteOptions {
            grace_period_seconds: query
                .number("gracePeriodSeconds")?
                .and_then(|it| it.try_into().ok()),
            propagation_policy: given("propagationPolicy").map(String::from),
            orphan_dependents: given("orphanDependents").map(|_| query.flag("orphanDependents")),
            ..DeleteOptions::default()
        });
    }
    let options = DeleteOptions::deserialize(object(exchange)?).map_err(|error| {
        ApiError::bad_request(format!("the body is not DeleteOptions: {error}"))
    })?;
    // With a body, the real server ignores the query.
    caller.dry_run = options.dry_run.as_ref().is_some_and(|it| !it.is_empty());
    Ok(options)
}

fn json(bytes: &[u8]) -> Result<Value> {
    serde_json::from_slice(bytes)
        .map_err(|error| ApiError::bad_request(format!("the body is not valid JSON: {error}")))
}

fn yaml(bytes: &[u8]) -> Result<Value> {
    json(bytes).or_else(|_| {
        let text =
            str::from_utf8(bytes).map_err(|_| ApiError::bad_request("the body is not UTF-8"))?;
        Ok(parse_documents(text)?.into_iter().next().unwrap_or_default())
    })
}

/// The documents of a YAML stream, without the empty ones.
pub(crate) fn parse_documents(text: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = crate::yaml::documents(text).map_err(|error| {
        ApiError::bad_request(format!("error decoding YAML: {}", crate::yaml::explain(&error)))
    })?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}
