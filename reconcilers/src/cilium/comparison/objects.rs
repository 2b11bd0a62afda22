//! A release's objects: as a chart renders them, and as they are in the cluster.

use std::{collections::BTreeMap, fmt};

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    core::{GroupVersionKind, TypeMeta},
};
use reconvoy::{Error, Result};
use serde_json::{Value, json};

use super::field::{Path, flatten};
use crate::{cilium::live_config, stored};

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

    /// Whether pods read it only when they start, and the chart does not restart them for it.
    pub(super) fn is_read_at_start(&self) -> bool {
        self.is("ConfigMap", live_config::NAME) || self.is("ConfigMap", "cilium-envoy-config")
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
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let objects =
            objects.into_iter().filter(|it| it["kind"].as_str().is_some_and(|it| it != "Job"));
        let entry = |mut object: Value| {
            let [namespace, name] = ["namespace", "name"].map(|it| text(&object["metadata"][it]));
            let name = Name { kind: text(&object["kind"]), namespace, name };
            for (key, plain) in object["stringData"].take().as_object().into_iter().flatten() {
                object["data"][key] = stored::encode(&text(plain)).into();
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
    api_version: &str,
    kind: &str,
    namespace: &str,
) -> Result<Api<DynamicObject>> {
    let header = TypeMeta { api_version: api_version.into(), kind: kind.into() };
    let resource =
        ApiResource::from_gvk(&GroupVersionKind::try_from(header).map_err(Error::other)?);
    Ok(match namespace {
        "" => Api::all_with(client.clone(), &resource),
        _ => Api::namespaced_with(client.clone(), namespace, &resource),
    })
}

/// An object as the server has it now; `None` also if its kind is not served.
pub(crate) async fn fetch(
    client: &Client,
    [api_version, kind]: [&str; 2],
    namespace: &str,
    name: &str,
) -> Result<Option<Value>> {
    match api(client, api_version, kind, namespace)?.get(name).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        object => Ok(Some(json!(object?))),
    }
}

impl Live {
    /// Adds a rendering's objects. Those that name no namespace may be in the release's.
    pub(crate) async fn add(
        &mut self,
        client: &Client,
        namespace: &str,
        rendering: &Rendering,
    ) -> Result<()> {
        for (object, rendered) in &rendering.0 {
            let places = if object.namespace.is_empty() {
                &["", namespace][..]
            } else {
                &[&*object.namespace]
            };
            for place in places {
                if !self.0.contains_key(object) {
                    let kind = [&*rendered.api_version, &object.kind];
                    let found = fetch(client, kind, place, &object.name).await?;
                    self.0.extend(found.map(|it| (object.clone(), it)));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn workload(&self, kind: &str, name: &str) -> Option<&Value> {
        self.0.iter().find(|(object, _)| object.is(kind, name)).map(|(_, it)| it)
    }
}
