//! The few protobuf bodies that Helm and kubectl send without being asked to.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use prost::Message;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::{
    api::error::{ApiError, Result},
    json::Json,
};

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = "1")]
    header: TypeMeta,
    #[prost(bytes, tag = "2")]
    raw: Vec<u8>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "1")]
    api_version: String,
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ObjectMeta {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    generate_name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "13")]
    owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = "14")]
    finalizers: Vec<String>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct OwnerReference {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    uid: String,
    #[prost(string, tag = "5")]
    api_version: String,
    #[prost(bool, optional, tag = "6")]
    controller: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    block_owner_deletion: Option<bool>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Secret {
    #[prost(message, required, tag = "1")]
    metadata: ObjectMeta,
    #[prost(btree_map = "string, bytes", tag = "2")]
    #[serde(serialize_with = "base64_values")]
    data: BTreeMap<String, Vec<u8>>,
    #[prost(string, tag = "3")]
    r#type: String,
    #[prost(btree_map = "string, string", tag = "4")]
    string_data: BTreeMap<String, String>,
    #[prost(bool, optional, tag = "5")]
    immutable: Option<bool>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ConfigMap {
    #[prost(message, required, tag = "1")]
    metadata: ObjectMeta,
    #[prost(btree_map = "string, string", tag = "2")]
    data: BTreeMap<String, String>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    #[serde(serialize_with = "base64_values")]
    binary_data: BTreeMap<String, Vec<u8>>,
    #[prost(bool, optional, tag = "4")]
    immutable: Option<bool>,
}

#[derive(Message, Serialize)]
struct Namespace {
    #[prost(message, required, tag = "1")]
    metadata: ObjectMeta,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    #[prost(int64, optional, tag = "1")]
    grace_period_seconds: Option<i64>,
    #[prost(message, optional, tag = "2")]
    preconditions: Option<Preconditions>,
    #[prost(bool, optional, tag = "3")]
    orphan_dependents: Option<bool>,
    #[prost(string, optional, tag = "4")]
    propagation_policy: Option<String>,
    #[prost(string, repeated, tag = "5")]
    dry_run: Vec<String>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Preconditions {
    #[prost(string, optional, tag = "1")]
    uid: Option<String>,
    #[prost(string, optional, tag = "2")]
    resource_version: Option<String>,
}

fn base64_values<S: Serializer>(
    map: &BTreeMap<String, Vec<u8>>,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(map.iter().map(|(key, bytes)| (key, BASE64_STANDARD.encode(bytes))))
}

pub(super) fn decode(bytes: &[u8]) -> Result<Value> {
    fn as_json<M: Message + Default + Serialize>(raw: &[u8]) -> Option<Value> {
        serde_json::to_value(M::decode(raw).ok()?).ok()
    }
    let malformed = || ApiError::bad_request("the body is not valid Kubernetes protobuf");
    let envelope = bytes.strip_prefix(b"k8s\0").and_then(|rest| Envelope::decode(rest).ok());
    let Envelope { header, raw } = envelope.ok_or_else(malformed)?;
    let mut body = match header.kind.as_str() {
        "Secret" => as_json::<Secret>(&raw),
        "ConfigMap" => as_json::<ConfigMap>(&raw),
        "Namespace" => as_json::<Namespace>(&raw),
        "DeleteOptions" => as_json::<DeleteOptions>(&raw),
        kind => {
            let message = format!("reconvoy-sim does not model a {kind} as protobuf; send JSON");
            return Err(ApiError::new(415, "UnsupportedMediaType", message));
        }
    }
    .ok_or_else(malformed)?;
    body.set("apiVersion", header.api_version);
    body.set("kind", header.kind);
    Ok(body)
}
