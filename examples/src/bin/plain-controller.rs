//! kube's own `Controller` and finalizer helper, unmodified, on the simulated API server.
//!
//! It keeps a copy of each ConfigMap of `default` in `kube-public`, and removes it with its source.

use std::{error::Error, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        Controller,
        controller::Action,
        finalizer::{self, Event, finalizer},
        wait::await_condition,
    },
};

async fn reconcile(
    source: Arc<ConfigMap>,
    client: Arc<Client>,
) -> Result<Action, finalizer::Error<kube::Error>> {
    let [sources, copies] =
        ["default", "kube-public"].map(|it| Api::<ConfigMap>::namespaced((*client).clone(), it));
    finalizer(&sources, "example.com/mirror", source, |event| async {
        match event {
            Event::Apply(source) => {
                let mut copy = ConfigMap { data: source.data.clone(), ..ConfigMap::default() };
                copy.metadata.name = Some(source.name_any());
                copies
                    .patch(&source.name_any(), &PatchParams::apply("mirror"), &Patch::Apply(copy))
                    .await?;
            }
            Event::Cleanup(source) => {
                drop(copies.delete(&source.name_any(), &Default::default()).await?)
            }
        }
        Ok(Action::await_change())
    })
    .await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let cluster = reconvoy_sim::Cluster::new();
    cluster
        .load("{apiVersion: v1, kind: ConfigMap, metadata: {name: motd}, data: {text: hello}}")?;
    let [sources, copies] =
        ["default", "kube-public"].map(|it| Api::<ConfigMap>::namespaced(cluster.client(), it));
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(1));
    let controller = Controller::new(sources.clone(), Default::default());
    tokio::spawn(controller.run(reconcile, retry, Arc::new(cluster.client())).count());

    let copy =
        await_condition(copies.clone(), "motd", |it: Option<&ConfigMap>| it.is_some()).await?;
    println!("copied: {:?}", copy.and_then(|it| it.data).unwrap_or_default());
    sources.delete("motd", &Default::default()).await?;
    await_condition(sources, "motd", |it: Option<&ConfigMap>| it.is_none()).await?;
    println!("copies left: {}", copies.list(&Default::default()).await?.items.len());
    Ok(())
}
