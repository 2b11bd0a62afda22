//! One stored version of one object, and the change from one version to the next.

use std::{
    fmt, ops,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use serde::{Serialize, Serializer, de::DeserializeOwned, ser::SerializeMap};
use serde_json::Value;

use super::fields::Managers;
use crate::{Moment, json::Json};

/// One version of an API object. Index it like JSON: `pod["spec"]["nodeName"]`.
#[derive(Clone)]
pub struct Object {
    /// Everything but `managedFields`, which is kept parsed and only printed on demand.
    pub(crate) body: Value,
    pub(crate) managers: Managers,
    /// The edition of its CRD under which this was pruned and defaulted.
    pub(crate) edition: u64,
    /// Empty metadata fields that an apply left in a custom resource. No reader sees them, but the
    /// next write removes them, and so is not a no-op.
    pub(crate) residue: Vec<(String, Value)>,
    encoded: OnceLock<Bytes>,
}

impl Object {
    pub(crate) fn new(body: Value, managers: Managers, edition: u64) -> Self {
        Self { body, managers, edition, residue: Vec::new(), encoded: OnceLock::new() }
    }

    /// The object's name.
    pub fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    /// Its namespace; empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    /// Its UID.
    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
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
        &self.body
    }

    /// The object as a typed resource, without `managedFields`.
    ///
    /// # Errors
    /// If it does not have the shape of a `K`.
    pub fn parse<K: DeserializeOwned>(&self) -> Result<K, serde_json::Error> {
        K::deserialize(&self.body)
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
        self.encoded.get_or_init(|| serde_json::to_vec(self).unwrap_or_default().into()).clone()
    }

    pub(crate) fn metadata(&self) -> impl Serialize {
        Metadata(self)
    }

    /// The JSON that a patch acts on.
    pub(crate) fn with_managed_fields(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    pub(crate) fn at_version(&self, version: u64) -> Self {
        let mut body = self.body.clone();
        body.field("metadata").set("resourceVersion", version.to_string());
        Self::new(body, self.managers.clone(), self.edition)
    }
}

/// How an object is named within its resource. Keys sort as they do in etcd.
pub(crate) fn key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { [namespace, name].join("/") }
}

impl ops::Index<&str> for Object {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.body[field]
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
        for (name, value) in self.body.entries() {
            match name.as_str() {
                "metadata" => map.serialize_entry(name, &Metadata(self))?,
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

/// Who made a change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Actor {
    /// A simulated process, or a program that it ran: the code under test.
    Process(Arc<str>),
    /// Part of the environment: a built-in controller, a model, or a step of the scenario.
    Environment(&'static str),
}

impl Actor {
    /// The process's name, or the environment's field manager.
    pub fn name(&self) -> &str {
        match self {
            Self::Process(name) => name,
            Self::Environment(name) => name,
        }
    }

    /// Whether this is the code under test.
    pub fn is_process(&self) -> bool {
        matches!(self, Self::Process(_))
    }
}

/// One write that changed the cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The resource as kubectl names it: `pods`, `daemonsets.apps`.
    pub resource: Arc<str>,
    /// The object before; `None` if it was created.
    pub before: Option<Arc<Object>>,
    /// The object afterwards; `None` if it is gone.
    pub after: Option<Arc<Object>>,
    /// Who wrote.
    pub actor: Actor,
    /// When.
    pub at: Moment,
    pub(crate) version: u64,
    pub(crate) latest: Arc<Object>,
}

impl Change {
    /// The object afterwards, or as it last was if it is gone.
    pub fn object(&self) -> &Arc<Object> {
        &self.latest
    }

    /// Whether this is a change to the named resource.
    pub fn is(&self, resource: &str) -> bool {
        *self.resource == *resource
    }

    /// Whether this change began the object's deletion, with or without finishing it.
    pub fn begins_deletion(&self) -> bool {
        self.before.as_ref().is_some_and(|before| !before.is_deleting())
            && self.after.as_ref().is_none_or(|after| after.is_deleting())
    }

    /// Whether the value at a JSON pointer differs; an object that is absent has none.
    pub fn alters(&self, pointer: &str) -> bool {
        let [before, after] = [&self.before, &self.after]
            .map(|it| it.as_ref().and_then(|it| it.body.pointer(pointer)));
        before != after
    }
}
