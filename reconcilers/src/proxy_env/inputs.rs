//! What else decides a workload's entries: its namespace, and what it imports with `envFrom`.
//! None of it is watched until some workload needs it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use reconvoy::{Context, Key, Result, Source};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    CA_NAMES, PROXY_NAMES,
    edit::Imported,
    shape::{Metadata, Texts},
    workload::Workload,
};

pub(super) struct Inputs {
    namespaces: Source<Texts>,
    /// The keys of ConfigMaps, and of Secrets, that could set one of our variables.
    keys: [Source<Vec<String>>; 2],
}

#[derive(Deserialize)]
struct Labelled {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Keyed {
    #[serde(default)]
    data: BTreeMap<String, IgnoredAny>,
}

fn relevant_keys(object: Keyed) -> Option<Vec<String>> {
    // A prefix may supply the start of a name.
    let is_relevant = |key: &String| {
        PROXY_NAMES.iter().chain(&CA_NAMES).any(|name| name.ends_with(&key.to_uppercase()))
    };
    Some(object.data.into_keys().filter(is_relevant).collect::<Vec<_>>())
        .filter(|keys| !keys.is_empty())
}

impl Inputs {
    pub(super) fn new() -> Self {
        Self {
            namespaces: Source::<Namespace>::all().project(|it: Labelled| it.metadata.labels),
            keys: [
                Source::<ConfigMap>::all().project(relevant_keys),
                Source::<Secret>::all().project(relevant_keys),
            ],
        }
    }

    /// The labels of a namespace; with `live`, as the server has them now.
    pub(super) async fn labels(
        &self,
        namespace: &str,
        live: bool,
        context: &Context,
    ) -> Result<Texts> {
        let cached = context.read(&self.namespaces).await?.get(namespace)?;
        let found = if live || cached.is_none() {
            context.fetch(&self.namespaces, namespace).await?
        } else {
            cached
        };
        Ok(found.map(|labels| Texts::clone(&labels)).unwrap_or_default())
    }

    pub(super) async fn imported(
        &self,
        workload: &Workload,
        namespace: &str,
        live: bool,
        context: &Context,
    ) -> Result<Imported> {
        let mut imported = Imported::new();
        for container in workload.containers.iter().filter(|it| workload.selects(it)) {
            for import in &container.imports {
                let (source, key) =
                    (&self.keys[usize::from(import.is_secret)], Key::new(namespace, &import.name));
                let cached = context.read(source).await?.get(&key)?;
                let keys = if live { context.fetch(source, key).await? } else { cached };
                let names = keys
                    .iter()
                    .flat_map(|keys| keys.iter())
                    .map(|key| format!("{}{key}", import.prefix));
                imported.extend(names.map(|name| (container.name.clone(), name)));
            }
        }
        Ok(imported)
    }
}
