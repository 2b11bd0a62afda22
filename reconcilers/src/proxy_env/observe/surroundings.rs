//! What else decides a workload's entries: its namespace, and what it imports with `envFrom`.
//! None of it is watched until some workload needs it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use reconvoy::{Found, Key, Result, Source, Watched};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    locality::{self, Addresses, Home},
    shape::{Metadata, Texts},
};
use crate::proxy_env::model::{
    edit::Imported,
    local::Locality,
    offer::*,
    workload::{Import, Workload},
};

shapes! {
    struct Labelled { metadata: Metadata }
    struct Keyed { data: BTreeMap<String, IgnoredAny> }
}

#[derive(PartialEq, Deserialize)]
#[serde(from = "Labelled")]
pub(crate) struct Labels(pub(crate) Texts);

impl From<Labelled> for Labels {
    fn from(object: Labelled) -> Self {
        Self(object.metadata.labels.unwrap_or_default())
    }
}

pub(crate) fn namespaces() -> Source<Labels> {
    Source::<Namespace>::all().decoded_as()
}

/// ConfigMaps and Secrets, with those of their keys that could set one of our variables.
pub(crate) fn importable() -> [Source<Vec<String>>; 2] {
    [Source::<ConfigMap>::all().project(keys), Source::<Secret>::all().project(keys)]
}

/// A prefix may supply the start of a name.
fn keys(object: Keyed) -> Option<Vec<String>> {
    let mut keys = Vec::from_iter(object.data.into_keys());
    keys.retain(|key| {
        PROXY_NAMES.iter().chain(&CA_NAMES).any(|it| it.ends_with(&key.to_uppercase()))
    });
    (!keys.is_empty()).then_some(keys)
}

/// What these containers import, given a way to read an object of [`importable`].
pub(crate) async fn imported<F: Future<Output = Result<Option<Found<Vec<String>>>>>>(
    workload: &Workload,
    containers: &[String],
    read: impl Fn(usize, Key) -> F,
) -> Result<Imported> {
    let mut imported = Imported::new();
    for container in &workload.containers {
        let imports =
            if containers.contains(&container.name) { &container.imports[..] } else { &[] };
        for Import { is_secret, name, prefix } in imports {
            let keys = read(usize::from(*is_secret), Key::new(&workload.namespace, name)).await?;
            let names = keys.iter().flat_map(|it| it.iter()).map(|key| format!("{prefix}{key}"));
            imported.extend(names.map(|name| (container.name.clone(), name)));
        }
    }
    Ok(imported)
}

inputs! {
    pub(crate) struct Surroundings() {
        namespaces: Watched<Labels> = Watched::on_demand(namespaces()),
        importable: Vec<Watched<Vec<String>>> = Vec::from(importable().map(Watched::on_demand)),
        services: Watched<Home> = Watched::on_demand(locality::services()),
        nodes: Watched<Addresses> = Watched::on_demand(locality::nodes()),
    }
}

impl Surroundings {
    pub(crate) async fn labels(&self, namespace: &str) -> Result<Texts> {
        Ok(self.namespaces.get(namespace).await?.map(|it| it.0.clone()).unwrap_or_default())
    }

    pub(crate) async fn imported(
        &self,
        workload: &Workload,
        containers: &[String],
    ) -> Result<Imported> {
        imported(workload, containers, |sort, key| self.importable[sort].get(key)).await
    }

    pub(crate) async fn locality(&self, namespace: &str) -> Result<Locality> {
        locality::locality(namespace, self.services.glance().await, self.nodes.glance().await)
    }
}
