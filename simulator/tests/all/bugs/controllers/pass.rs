//! A minimal level-triggered controller on kube's `watcher`, with a cache like client-go's: it may
//! start from any version, and it lists in no particular order.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod},
};
use kube::{
    Api, CustomResource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, Preconditions},
    runtime::watcher::{self, Event},
};
use serde_json::{Value, json};

#[derive(
    CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[kube(group = "example.com", version = "v1", kind = "Db", namespaced)]
pub(crate) struct Spec {
    size: Option<u32>,
    setting: Option<String>,
}

fn kinds() -> [ApiResource; 6] {
    use ApiResource as Kind;
    [
        Kind::erase::<Db>(&()),
        Kind::erase::<StatefulSet>(&()),
        Kind::erase::<Deployment>(&()),
        Kind::erase::<Pod>(&()),
        Kind::erase::<PersistentVolumeClaim>(&()),
        Kind::erase::<ConfigMap>(&()),
    ]
}

pub(crate) struct Pass {
    pub(crate) fixed: bool,
    client: kube::Client,
    seed: u64,
    cache: BTreeMap<String, BTreeMap<String, Value>>,
}

impl Pass {
    pub(crate) fn cached(&self, kind: &str, name: &str) -> Option<&Value> {
        self.cache[kind].get(name)
    }

    pub(crate) fn unordered(&self, kind: &str) -> Vec<&Value> {
        let mut all: Vec<_> = self.cache[kind].values().collect();
        fastrand::Rng::with_seed(self.seed).shuffle(&mut all);
        all
    }

    fn api(&self, kind: &str) -> Api<DynamicObject> {
        Api::default_namespaced_with(
            self.client.clone(),
            kinds().iter().find(|it| it.kind == kind).unwrap(),
        )
    }

    pub(crate) async fn live(&self, kind: &str, name: &str) -> kube::Result<Option<Value>> {
        Ok(self.api(kind).get_opt(name).await?.map(|object| json!(object)))
    }

    pub(crate) async fn create(&self, object: Value) -> kube::Result<()> {
        self.api(object["kind"].as_str().unwrap())
            .create(&Default::default(), &serde_json::from_value(object.clone()).unwrap())
            .await
            .map(drop)
    }

    pub(crate) async fn patch(&self, object: &Value, mut patch: Value) -> kube::Result<()> {
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        self.api(object["kind"].as_str().unwrap())
            .patch(name(object), &Default::default(), &Patch::Merge(patch))
            .await
            .map(drop)
    }

    /// Deletes exactly this object, and leaves its dependants if asked to.
    pub(crate) async fn delete(&self, object: &Value, orphan: bool) -> kube::Result<()> {
        let uid = object["metadata"]["uid"].as_str().map(String::from);
        let params = if orphan { DeleteParams::orphan() } else { DeleteParams::background() };
        let params = params.preconditions(Preconditions { uid, resource_version: None });
        self.api(object["kind"].as_str().unwrap()).delete(name(object), &params).await.map(drop)
    }
}

pub(crate) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub(crate) fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(crate) async fn control(
    client: kube::Client,
    seed: u64,
    fixed: bool,
    reconcile: impl AsyncFn(&Pass) -> kube::Result<()>,
) {
    let mut pass = Pass { fixed, client, seed, cache: BTreeMap::new() };
    // With pages, kube would ask for the latest version after all.
    let config = watcher::Config { page_size: None, ..Default::default() }.any_semantic();
    let watch = |kind: ApiResource| {
        let events = watcher::watcher(pass.api(&kind.kind), config.clone());
        let paced = events.filter_map(|event| async {
            if event.is_err() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            event.ok()
        });
        paced.map(move |event| (kind.kind.clone(), event)).boxed()
    };
    let mut events = stream::select_all(kinds().map(watch));
    let (mut listing, mut patience) = (BTreeMap::<String, BTreeMap<_, _>>::new(), Duration::MAX);
    loop {
        let mut next = tokio::time::timeout(patience, events.next()).await.ok().flatten();
        while let Some((kind, event)) = next {
            match event {
                Event::Init => drop(listing.remove(&kind)),
                Event::InitApply(object) => {
                    drop(listing.entry(kind).or_default().insert(object.name_any(), json!(object)))
                }
                Event::InitDone => {
                    drop(pass.cache.insert(kind.clone(), listing.remove(&kind).unwrap_or_default()))
                }
                Event::Apply(object) => drop(
                    pass.cache.entry(kind).or_default().insert(object.name_any(), json!(object)),
                ),
                Event::Delete(object) => {
                    drop(pass.cache.entry(kind).or_default().remove(&object.name_any()))
                }
            }
            next = events.next().now_or_never().flatten();
        }
        let failed = pass.cache.len() == kinds().len() && reconcile(&pass).await.is_err();
        patience = if failed { Duration::from_secs(1) } else { Duration::MAX };
    }
}
