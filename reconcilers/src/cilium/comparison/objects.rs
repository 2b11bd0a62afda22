//! A release's objects: as a chart renders them, and as they are in the cluster.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    core::TypeMeta,
};
use reconvoy::{Error, Key, Result};
use serde_json::{Value, json};

use super::field::{Path, flatten};
use crate::{api::LiveConfig, support::paths::text};

/// The keys of a Secret that the chart generates anew each time.
const GENERATED: [&str; 4] = ["ca.crt", "ca.key", "tls.crt", "tls.key"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    pub(crate) kind: String,
    /// Empty if the chart gives none.
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Name {
    pub(crate) fn is(&self, kind: &str, name: &str) -> bool {
        self.kind == kind && self.name == name
    }

    pub(super) fn is_config(&self) -> bool {
        self.is("ConfigMap", LiveConfig::NAME)
    }

    /// Whether pods read it only when they start, and the chart does not restart them for it.
    pub(super) fn is_read_at_start(&self) -> bool {
        self.is_config() || self.is("ConfigMap", "cilium-envoy-config")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Rendering(pub(super) BTreeMap<Name, Rendered>);

#[derive(Clone)]
pub(super) struct Rendered {
    api_version: String,
    pub(super) fields: BTreeMap<Path, Value>,
}

impl Rendering {
    /// Jobs are left out, since they come and go.
    pub(crate) fn new(objects: Vec<Value>) -> Self {
        let objects =
            objects.into_iter().filter(|it| it["kind"].as_str().is_some_and(|it| it != "Job"));
        let entry = |mut object: Value| {
            let [namespace, name] = ["namespace", "name"].map(|it| text(&object["metadata"][it]));
            let name = Name { kind: text(&object["kind"]), namespace, name };
            for (key, plain) in object["stringData"].take().as_object().into_iter().flatten() {
                object["data"][key] = BASE64_STANDARD.encode(text(plain)).into();
            }
            let mut fields = flatten(&object);
            fields.retain(|path, _| match path.words()[..] {
                ["data", key] => name.kind != "Secret" || !GENERATED.contains(&key),
                // Helm sets this label itself.
                ["metadata", part, key] => {
                    part == "annotations" || key != "app.kubernetes.io/managed-by"
                }
                [first, ..] => !["apiVersion", "kind", "metadata", "status"].contains(&first),
                [] => false,
            });
            (name, Rendered { api_version: text(&object["apiVersion"]), fields })
        };
        Self(objects.map(entry).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the two differ in what pods read only when they start.
    pub(crate) fn needs_restart_for(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|all| {
            let settings = all.0.iter().filter(|(name, _)| name.is_read_at_start());
            let fields = settings.flat_map(|(_, rendered)| &rendered.fields);
            fields.filter(|(path, _)| path.words()[0] == "data").collect::<Vec<_>>()
        });
        ours != theirs
    }

    /// Null stands for the object itself.
    pub(super) fn get(&self, object: &Name, path: &Path) -> Option<&Value> {
        let rendered = self.0.get(object)?;
        if path.0.is_empty() { Some(&Value::Null) } else { rendered.fields.get(path) }
    }
}

/// The objects of some renderings that exist, with their `managedFields`.
#[derive(Default)]
pub(crate) struct Live(pub(super) BTreeMap<Name, Value>);

pub(crate) fn api(
    client: &Client,
    [version, kind]: [&str; 2],
    namespace: Option<&str>,
) -> Result<Api<DynamicObject>> {
    let header = TypeMeta { api_version: version.into(), kind: kind.into() };
    let resource = ApiResource::from_gvk(&header.try_into().map_err(Error::other)?);
    Ok(match namespace.filter(|it| !it.is_empty()) {
        None => Api::all_with(client.clone(), &resource),
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
    })
}

/// An object as the server has it now; null if there is none, or its kind is not served.
pub(crate) async fn fetch(client: &Client, kind: [&str; 2], key: &Key) -> Result<Value> {
    match api(client, kind, key.namespace())?.get(key.name()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Value::Null),
        object => Ok(json!(object?)),
    }
}

impl Live {
    /// Objects that name no namespace may be in the release's.
    pub(crate) async fn read(
        client: &Client,
        namespace: &str,
        renderings: &[&Rendering],
    ) -> Result<Self> {
        let mut live = BTreeMap::new();
        let all = BTreeMap::from_iter(renderings.iter().rev().flat_map(|it| &it.0));
        for (object, rendered) in all {
            let kind = [&*rendered.api_version, &object.kind];
            let mut found = fetch(client, kind, &Key::new(&object.namespace, &object.name)).await?;
            if found.is_null() && object.namespace.is_empty() {
                found = fetch(client, kind, &Key::new(namespace, &object.name)).await?;
            }
            live.extend(found.is_object().then(|| (object.clone(), found)));
        }
        Ok(Self(live))
    }

    pub(crate) fn daemon_set(&self, name: &str) -> &Value {
        self.0.iter().find(|it| it.0.is("DaemonSet", name)).map_or(&Value::Null, |it| it.1)
    }
}
