//! An object as the server sent it, with just enough parsed to file it.

use std::{borrow::Cow, fmt, sync::Arc};

use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::Key;

/// Any JSON object decodes as this, so one odd object cannot end a watch.
#[derive(Clone)]
pub(crate) struct Raw {
    json: Box<RawValue>,
    /// Only the name, namespace, UID and version are filled in.
    meta: ObjectMeta,
    /// The managers that applied to the object itself.
    pub(super) appliers: Vec<String>,
    /// Its deletion has begun and nothing holds it up.
    pub(super) expired: bool,
    pub(super) is_status: bool,
}

#[derive(Deserialize)]
struct Header<'a> {
    #[serde(borrow, default)]
    kind: Cow<'a, str>,
    #[serde(borrow, default)]
    metadata: Metadata<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    deletion_grace_period_seconds: Option<i64>,
    finalizers: Option<Vec<serde::de::IgnoredAny>>,
    #[serde(borrow)]
    managed_fields: Option<Vec<Manager<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager<'a> {
    #[serde(borrow)]
    manager: Cow<'a, str>,
    #[serde(borrow)]
    operation: Cow<'a, str>,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Header { kind, metadata } =
            serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        let Metadata { name, namespace, uid, resource_version, .. } = metadata;
        let appliers =
            metadata.managed_fields.into_iter().flatten().filter(|it| it.operation == "Apply");
        Ok(Self {
            meta: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() },
            appliers: appliers.map(|entry| entry.manager.into_owned()).collect(),
            expired: metadata.deletion_grace_period_seconds == Some(0)
                && metadata.finalizers.is_none_or(|all| all.is_empty())
                && kind != "Namespace",
            is_status: kind == "Status",
            json,
        })
    }
}

impl Raw {
    pub(crate) fn json(&self) -> &str {
        self.json.get()
    }

    pub(crate) fn key(&self) -> Key {
        Key::of(self)
    }

    pub(super) fn uid(&self) -> &str {
        self.meta.uid.as_deref().unwrap_or_default()
    }

    pub(super) fn version(&self) -> Version {
        Version::new(self.meta.resource_version.as_deref().unwrap_or_default())
    }
}

/// A resourceVersion. Within one resource they are rising integers, and so can be compared.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version {
    pub(crate) text: Arc<str>,
    /// Zero if an aggregated server makes versions of another form.
    pub(super) order: u64,
}

impl Version {
    fn new(text: &str) -> Self {
        Self { text: text.into(), order: text.parse().unwrap_or(0) }
    }

    pub(super) fn is_before(&self, other: &Self) -> bool {
        self.order < other.order
    }
}

// The content may be a Secret's.
impl fmt::Debug for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(f)
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
