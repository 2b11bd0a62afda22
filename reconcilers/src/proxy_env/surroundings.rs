//! What else decides a workload's entries: its namespace, and what it imports with `envFrom`.
//! None of it is watched until some workload needs it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use reconvoy::{Input, Inputs, Key, Result, Source, Watched};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    CA_NAMES, PROXY_NAMES,
    edit::Imported,
    shape::{Metadata, Texts},
    workload::Workload,
};

pub(super) struct Surroundings {
    namespaces: Watched<Texts>,
    /// The keys of ConfigMaps, and of Secrets, that could set one of our variables.
    keys: [Watched<Vec<String>>; 2],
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

impl Surroundings {
    pub(super) fn declare() -> Input<Self> {
        let inputs = (
            Watched::on_demand(
                Source::<Namespace>::all().project(|it: Labelled| it.metadata.labels),
            ),
            Watched::on_demand(Source::<ConfigMap>::all().project(relevant_keys)),
            Watched::on_demand(Source::<Secret>::all().project(relevant_keys)),
        );
        inputs.given_as(|(namespaces, config_maps, secrets)| Self {
            namespaces,
            keys: [config_maps, secrets],
        })
    }

    pub(super) async fn labels(&self, namespace: &str) -> Result<Texts> {
        let found = self.namespaces.get(namespace).await?;
        Ok(found.map(|labels| Texts::clone(&labels)).unwrap_or_default())
    }

    pub(super) async fn imported(&self, workload: &Workload, namespace: &str) -> Result<Imported> {
        let mut imported = Imported::new();
        for container in workload.containers.iter().filter(|it| workload.selects(it)) {
            for import in &container.imports {
                let keys = self.keys[usize::from(import.is_secret)]
                    .get(Key::new(namespace, &import.name))
                    .await?;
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
