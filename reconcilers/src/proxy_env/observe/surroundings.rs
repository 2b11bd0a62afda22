//! What else decides a workload's entries: its namespace, and what it imports with `envFrom`.
//! None of it is watched until some workload needs it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use reconvoy::{Key, Result, Source, Watched};
use serde::de::IgnoredAny;

use super::shape::{Metadata, Texts};
use crate::proxy_env::model::{edit::Imported, offer::*, workload::Workload};

shapes! {
    struct Labelled { metadata: Metadata }
    struct Keyed { data: BTreeMap<String, IgnoredAny> }
}

inputs! {
    pub(crate) struct Surroundings() {
        namespaces: Watched<Texts> =
            Watched::on_demand(Source::<Namespace>::all().project(|it: Labelled| it.metadata.labels)),
        maps: Watched<Vec<String>> = Watched::on_demand(Source::<ConfigMap>::all().project(keys)),
        secrets: Watched<Vec<String>> = Watched::on_demand(Source::<Secret>::all().project(keys)),
    }
}

/// The keys that could set one of our variables. A prefix may supply the start of a name.
fn keys(object: Keyed) -> Option<Vec<String>> {
    let mut keys = Vec::from_iter(object.data.into_keys());
    keys.retain(|key| {
        PROXY_NAMES.iter().chain(&CA_NAMES).any(|it| it.ends_with(&key.to_uppercase()))
    });
    (!keys.is_empty()).then_some(keys)
}

impl Surroundings {
    pub(crate) async fn labels(&self, namespace: &str) -> Result<Texts> {
        Ok(self.namespaces.get(namespace).await?.map(|it| Texts::clone(&it)).unwrap_or_default())
    }

    pub(crate) async fn imported(&self, workload: &Workload) -> Result<Imported> {
        let mut imported = Imported::new();
        for container in workload.containers.iter().filter(|it| workload.selects(it)) {
            for import in &container.imports {
                let source = if import.is_secret { &self.secrets } else { &self.maps };
                let Some(keys) = source.get(Key::new(&workload.namespace, &import.name)).await?
                else {
                    continue;
                };
                let names = keys.iter().map(|key| format!("{}{key}", import.prefix));
                imported.extend(names.map(|name| (container.name.clone(), name)));
            }
        }
        Ok(imported)
    }
}
