//! One stored version of one object.

use std::{
    fmt, ops,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use serde::{Serialize, Serializer, de::DeserializeOwned, ser::SerializeMap};
use serde_json::{Value, value::RawValue};

use super::fields::Managers;
use crate::json::{self, Json};

const USUAL_BYTES: usize = 8192;

/// One version of an API object. Index it like JSON: `pod["spec"]["nodeName"]`.
#[derive(Clone)]
pub struct Object {
    base: Arc<Base>,
    /// Most writes change only these two, and so share the rest with the version before.
    metadata: Option<Value>,
    status: Option<Value>,
    whole: OnceLock<Value>,
    /// `managedFields` is kept parsed, and only printed on demand.
    pub(crate) managers: Managers,
    /// The edition of its CRD under which this was pruned and defaulted.
    pub(crate) edition: u64,
    /// Empty metadata fields that an apply left in a custom resource. No reader sees them, but the
    /// next write removes them, and so is not a no-op.
    pub(crate) residue: Vec<(String, Value)>,
    encoded: OnceLock<Bytes>,
}

#[derive(Clone)]
struct Base {
    body: Value,
    name: Box<str>,
    namespace: Box<str>,
    uid: Box<str>,
    encoded_spec: OnceLock<Option<Box<RawValue>>>,
}

impl Object {
    pub(crate) fn new(body: Value, managers: Managers, edition: u64) -> Self {
        let [name, namespace, uid] =
            ["name", "namespace", "uid"].map(|field| body["metadata"][field].text().into());
        let base = Arc::new(Base { body, name, namespace, uid, encoded_spec: OnceLock::new() });
        let (metadata, status, whole, residue, encoded) = Default::default();
        Self { base, metadata, status, whole, managers, edition, residue, encoded }
    }

    /// Another version with the same name and spec.
    pub(crate) fn revised(&self, status: Option<Value>, managers: Managers) -> Self {
        let (whole, residue, encoded) = Default::default();
        Self {
            base: self.base.clone(),
            metadata: Some(self["metadata"].clone()),
            status: status.or_else(|| self.status.clone()),
            whole,
            managers,
            edition: self.edition,
            residue,
            encoded,
        }
    }

    /// Sets a field of the metadata that is no part of the object's identity.
    pub(crate) fn stamp(&mut self, field: &str, value: String) {
        (self.whole, self.encoded) = Default::default();
        match &mut self.metadata {
            Some(metadata) => metadata.set(field, value),
            None => Arc::make_mut(&mut self.base).body.field("metadata").set(field, value),
        }
    }

    /// The object's name.
    pub fn name(&self) -> &str {
        &self.base.name
    }

    /// Its namespace; empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.base.namespace
    }

    /// Its UID.
    pub fn uid(&self) -> &str {
        &self.base.uid
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    /// Whether its deletion has begun.
    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// Whether the condition of this type is `True`.
    pub fn has_condition(&self, kind: &str) -> bool {
        let conditions = self["status"]["conditions"].items();
        conditions.iter().any(|it| it["type"] == kind && it["status"] == "True")
    }

    /// The object as JSON, without `managedFields`.
    pub fn json(&self) -> &Value {
        match self.metadata {
            Some(_) => self.whole.get_or_init(|| self.to_json()),
            None => &self.base.body,
        }
    }

    /// The object as a typed resource, without `managedFields`.
    ///
    /// # Errors
    /// If it does not have the shape of a `K`.
    pub fn parse<K: DeserializeOwned>(&self) -> Result<K, serde_json::Error> {
        K::deserialize(self.json())
    }

    pub(crate) fn to_json(&self) -> Value {
        self.fields().map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// JSON that says which object this is, and may be out of date in everything else.
    pub(crate) fn header(&self) -> &Value {
        &self.base.body
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.base.body.entries().map(|(name, value)| (name, self.revision(name).unwrap_or(value)))
    }

    pub(crate) fn pointer(&self, pointer: &str) -> Option<&Value> {
        let Some(path) = pointer.strip_prefix('/') else { return self.json().pointer(pointer) };
        let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        match self.revision(first) {
            Some(value) => json::pointed(value, rest),
            None => json::pointed(&self.base.body, pointer),
        }
    }

    /// The value at a dotted path such as `spec.nodeName` or `.spec.replicas`.
    pub(crate) fn dotted(&self, path: &str) -> &Value {
        let mut steps = path.split('.').filter(|step| !step.is_empty());
        let first = &self[steps.next().unwrap_or_default()];
        steps.fold(first, |value, step| &value[step])
    }

    fn revision(&self, field: &str) -> Option<&Value> {
        match field {
            "metadata" => self.metadata.as_ref(),
            "status" => self.status.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn key(&self) -> String {
        key(self.namespace(), self.name())
    }

    pub(crate) fn version(&self) -> &str {
        self["metadata"]["resourceVersion"].text()
    }

    pub(crate) fn owners(&self) -> &[Value] {
        self["metadata"]["ownerReferences"].items()
    }

    pub(crate) fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    /// The JSON that clients get, printed once however many of them ask.
    pub(crate) fn encoded(&self) -> Bytes {
        let encode = || {
            let mut bytes = Vec::with_capacity(USUAL_BYTES);
            serde_json::to_writer(&mut bytes, self).ok();
            Bytes::copy_from_slice(&bytes)
        };
        self.encoded.get_or_init(encode).clone()
    }

    pub(crate) fn metadata(&self) -> impl Serialize {
        Metadata(self)
    }

    /// The JSON that a patch acts on.
    pub(crate) fn with_managed_fields(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    pub(crate) fn at_version(&self, version: u64) -> Self {
        let mut object = self.revised(None, self.managers.clone());
        object.stamp("resourceVersion", version.to_string());
        object
    }
}

/// How an object is named within its resource. Keys sort as they do in etcd.
pub(crate) fn key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { [namespace, name].join("/") }
}

impl ops::Index<&str> for Object {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        self.revision(field).unwrap_or_else(|| &self.base.body[field])
    }
}

// Only the identity, so that a Secret's data cannot reach a failed assertion's output.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}@{}", self["kind"].text(), self.key(), self.version())
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.fields() {
            match name.as_str() {
                "metadata" => map.serialize_entry(name, &Metadata(self))?,
                "spec" => {
                    let encode = || serde_json::value::to_raw_value(value).ok();
                    map.serialize_entry(name, self.base.encoded_spec.get_or_init(encode))?
                }
                _ => map.serialize_entry(name, value)?,
            }
        }
        map.end()
    }
}

struct Metadata<'a>(&'a Object);

impl Serialize for Metadata<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.0["metadata"].entries() {
            map.serialize_entry(name, value)?;
        }
        if !self.0.managers.is_empty() {
            map.serialize_entry("managedFields", &self.0.managers)?;
        }
        map.end()
    }
}
