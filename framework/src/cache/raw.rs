//! An object as the server sent it, with just enough parsed to file it.

use std::{borrow::Cow, fmt, sync::Arc};

use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{Key, sync::hash};

/// Any JSON object decodes as this, so one odd object cannot end a watch.
#[derive(Clone, Default)]
pub(crate) struct Raw {
    /// Without `managedFields`, which is half of a typical object and which few readers want.
    json: String,
    /// Those, and where in `json` they were.
    managed_fields: Option<(usize, Box<str>)>,
    /// Only the name, namespace, UID and version are filled in.
    meta: Box<ObjectMeta>,
    /// Of all but the kind and API version, which the items of a list may lack.
    pub(super) digest: u64,
    is_namespace: bool,
    is_past_grace: bool,
    has_finalizers: bool,
    pub(crate) is_deleting: bool,
    pub(super) is_status: bool,
}

/// Files the entries of one map of an object in one go over the text. They are not decoded.
struct Entries<'a, 'de> {
    raw: &'a mut Raw,
    /// The text that is kept, to be joined in one allocation.
    pieces: &'a mut Vec<&'de str>,
    is_metadata: bool,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (mut raw, mut pieces) = (Self::default(), Vec::with_capacity(64));
        Entries { raw: &mut raw, pieces: &mut pieces, is_metadata: false }
            .deserialize(deserializer)?;
        Ok(Self { json: pieces.concat(), ..raw })
    }
}

impl<'de> DeserializeSeed<'de> for Entries<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Entries<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { raw, pieces, is_metadata } = self;
        pieces.push("{");
        let (start, mut separator) = (pieces.iter().map(|it| it.len()).sum(), "");
        while let Some(quoted) = map.next_key::<&RawValue>()?.map(RawValue::get) {
            let name = quoted.trim_matches('"');
            if is_metadata && name == "managedFields" {
                let fields = map.next_value::<&RawValue>()?.get();
                raw.take_into_digest(name, fields);
                raw.managed_fields = Some((start, fields.into()));
                continue;
            }
            pieces.extend([std::mem::replace(&mut separator, ","), quoted, ":"]);
            if !is_metadata && name == "metadata" {
                map.next_value_seed(Entries { raw, pieces, is_metadata: true })?;
                continue;
            }
            let value = map.next_value::<&RawValue>()?.get();
            pieces.push(value);
            raw.take_into_digest(name, value);
            raw.note(is_metadata, name, value).map_err(A::Error::custom)?;
        }
        pieces.push("}");
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager<'a> {
    #[serde(borrow)]
    manager: Cow<'a, str>,
    #[serde(borrow)]
    operation: Cow<'a, str>,
}

impl Raw {
    fn take_into_digest(&mut self, name: &str, value: &str) {
        if !matches!(name, "kind" | "apiVersion") {
            self.digest ^= hash(value).wrapping_mul(hash(name) | 1);
        }
    }

    fn note(&mut self, is_metadata: bool, name: &str, value: &str) -> serde_json::Result<()> {
        match (is_metadata, name) {
            (false, "kind") => {
                (self.is_status, self.is_namespace) =
                    (value == r#""Status""#, value == r#""Namespace""#)
            }
            (true, "name") => self.meta.name = serde_json::from_str(value)?,
            (true, "namespace") => self.meta.namespace = serde_json::from_str(value)?,
            (true, "uid") => self.meta.uid = serde_json::from_str(value)?,
            (true, "resourceVersion") => self.meta.resource_version = serde_json::from_str(value)?,
            (true, "deletionTimestamp") => self.is_deleting = value != "null",
            (true, "deletionGracePeriodSeconds") => self.is_past_grace = value == "0",
            (true, "finalizers") => {
                let all: Option<Vec<IgnoredAny>> = serde_json::from_str(value)?;
                self.has_finalizers = all.is_some_and(|it| !it.is_empty());
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn json(&self) -> &str {
        &self.json
    }

    pub(super) fn json_with_managed_fields(&self) -> Cow<'_, str> {
        let Some((at, fields)) = &self.managed_fields else { return self.json().into() };
        let (before, after) = self.json.split_at(*at);
        let separator = if after.starts_with('}') { "" } else { "," };
        [before, r#""managedFields":"#, fields, separator, after].concat().into()
    }

    /// Whether any manager whose name starts like this has applied to it.
    pub(super) fn has_applier(&self, prefix: &str) -> bool {
        let text = self.managed_fields.as_ref().map_or("", |(_, text)| text);
        let applied = |it: &Manager| it.operation == "Apply" && it.manager.starts_with(prefix);
        // Most objects are ruled out without parsing: the name is part of a field's, or an updater's.
        let may_be_applier = |(at, _)| {
            let (before, after) = text.split_at(at);
            let rest = after.split_once('"').unwrap_or_default().1;
            before.ends_with('"') && !rest.starts_with(r#","operation":"Update""#)
        };
        text.contains(r#""Apply""#)
            && text.match_indices(prefix).any(may_be_applier)
            && serde_json::from_str::<Vec<Manager>>(text).is_ok_and(|all| all.iter().any(applied))
    }

    /// Its deletion has begun and nothing holds it up.
    pub(super) fn is_expired(&self) -> bool {
        self.is_past_grace && !self.has_finalizers && !self.is_namespace
    }

    pub(crate) fn key(&self) -> Key {
        Key::of(self)
    }

    pub(crate) fn uid(&self) -> &str {
        self.meta.uid.as_deref().unwrap_or_default()
    }

    pub(crate) fn version(&self) -> Version {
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
    pub(crate) fn new(text: &str) -> Self {
        Self { text: text.into(), order: text.parse().unwrap_or(0) }
    }

    pub(crate) fn is_before(&self, other: &Self) -> bool {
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn managed_fields_come_out_and_go_back_in() {
        let managers = json!([{"manager": "a.io/x", "operation": "Apply"}, {"manager": "b.io/x", "operation": "Update"}]);
        for metadata in [json!({}), json!({"annotations": {"\"": "}"}, "name": "n"})] {
            let bare = json!({"metadata": metadata, "sp\"ec": {"metadata": {"managedFields": []}}});
            let mut whole = bare.clone();
            whole["metadata"]["managedFields"] = managers.clone();
            let raw: Raw = serde_json::from_str(&format!("{whole:#}")).unwrap();
            assert_eq!(raw.json().parse::<Value>().unwrap(), bare);
            assert_eq!(raw.json_with_managed_fields().parse::<Value>().unwrap(), whole);
            for raw in [raw, serde_json::from_str(&whole.to_string()).unwrap()] {
                assert_eq!(["a.io/", "b.io/"].map(|it| raw.has_applier(it)), [true, false]);
            }
        }
    }
}
