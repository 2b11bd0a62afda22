//! A correct controller that makes 20 writes for each change: it keeps that many copies of a ConfigMap.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};

const COPIES: usize = 20;

async fn copy(original: Arc<ConfigMap>, maps: Arc<Api<ConfigMap>>) -> Result<Action, kube::Error> {
    for number in 1..=COPIES {
        let name = format!("{}-{number}", original.name_any());
        let owner_references = Some(original.owner_ref(&()).into_iter().collect());
        let metadata =
            ObjectMeta { name: Some(name.clone()), owner_references, ..ObjectMeta::default() };
        let copy = ConfigMap { metadata, data: original.data.clone(), ..ConfigMap::default() };
        maps.patch(&name, &PatchParams::apply("busy"), &Patch::Apply(copy)).await?;
    }
    Ok(Action::await_change())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), kube::Error> {
    let maps = Api::<ConfigMap>::default_namespaced(kube::Client::try_default().await?);
    let originals = Controller::new(maps.clone(), watcher::Config::default().labels("copied"));
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(1));
    originals.run(copy, retry, Arc::new(maps)).for_each(async |_| ()).await;
    Ok(())
}
