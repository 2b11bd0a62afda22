//! The injector that one would write with kube-rs alone: a controller for each kind of workload,
//! each with its own watches and stores. It writes only what differs, and has no budget, events,
//! status or `NO_PROXY` rules.

use std::{fmt::Debug, sync::Arc, time::Duration};

use futures::{StreamExt, channel::mpsc};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{DaemonSet, Deployment, StatefulSet},
        batch::v1::CronJob,
        core::v1::{Container, PodTemplateSpec},
    },
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::{
        Controller, WatchStreamExt,
        controller::{self, Action},
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const OPT_IN: &str = "capi-operator.openshift.io/inject-proxy";
const VARIABLES: [(&str, &str); 3] =
    [("HTTP_PROXY", "httpProxy"), ("HTTPS_PROXY", "httpsProxy"), ("NO_PROXY", "noProxy")];

trait Workload:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}
impl Workload for Deployment {}
impl Workload for DaemonSet {}
impl Workload for StatefulSet {}
impl Workload for CronJob {}

struct Injector<K> {
    client: Client,
    proxies: Store<DynamicObject>,
    template: fn(&K) -> Option<&PodTemplateSpec>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> kube::Result<()> {
    // Only the kubeconfig that is named, never the default one.
    assert!(std::env::var_os("KUBECONFIG").is_some(), "set KUBECONFIG");
    let config = kube::Config::from_kubeconfig(&Default::default()).await.expect("a kubeconfig");
    let client = Client::try_from(config)?;
    tokio::join!(
        run::<Deployment>(&client, |it| Some(&it.spec.as_ref()?.template)),
        run::<DaemonSet>(&client, |it| Some(&it.spec.as_ref()?.template)),
        run::<StatefulSet>(&client, |it| Some(&it.spec.as_ref()?.template)),
        run::<CronJob>(&client, |it| Some(&it.spec.as_ref()?.job_template.spec.as_ref()?.template)),
    );
    Ok(())
}

fn proxy_kind() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("config.openshift.io", "v1", "Proxy"))
}

async fn run<K: Workload>(client: &Client, template: fn(&K) -> Option<&PodTemplateSpec>) {
    let (writer, (changed, changes)) =
        (reflector::store::Writer::new(proxy_kind()), mpsc::unbounded());
    let injector = Injector { client: client.clone(), proxies: writer.as_reader(), template };
    let proxies = watcher(Api::all_with(client.clone(), &proxy_kind()), Default::default());
    let watch = proxies
        .default_backoff()
        .reflect(writer)
        .for_each(async |_| changed.unbounded_send(()).unwrap_or_default());
    let controller = Controller::new(Api::<K>::all(client.clone()), Default::default())
        .with_config(controller::Config::default().concurrency(16))
        .reconcile_all_on(changes)
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), Arc::new(injector))
        .for_each(async |_| ());
    tokio::join!(watch, controller);
}

async fn reconcile<K: Workload>(
    workload: Arc<K>,
    injector: Arc<Injector<K>>,
) -> kube::Result<Action> {
    let proxy = injector.proxies.get(&ObjectRef::new_with("cluster", proxy_kind()));
    let wanted = (injector.template)(&workload)
        .zip(proxy)
        .and_then(|(template, proxy)| containers(template, &proxy.data["status"]));
    if let Some(containers) = wanted {
        let mut spec = json!({"template": {"spec": {"containers": containers}}});
        if K::kind(&()) == "CronJob" {
            spec = json!({"jobTemplate": {"spec": spec}});
        }
        let object = json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "spec": spec});
        Api::<K>::namespaced(injector.client.clone(), &workload.namespace().unwrap_or_default())
            .patch_metadata(
                &workload.name_any(),
                &PatchParams::apply("baseline").force(),
                &Patch::Apply(object),
            )
            .await?;
    }
    Ok(Action::await_change())
}

/// What to apply, unless it is there already.
fn containers(template: &PodTemplateSpec, proxy: &Value) -> Option<Value> {
    let names = template.metadata.as_ref()?.annotations.as_ref()?.get(OPT_IN)?;
    let chosen: Vec<_> = (template.spec.as_ref()?.containers.iter())
        .filter(|it| names.split(',').any(|name| name == it.name))
        .collect();
    let is_injected = |container: &&Container| {
        VARIABLES.iter().all(|(name, field)| {
            container
                .env
                .iter()
                .flatten()
                .any(|it| it.name == *name && it.value.as_deref() == proxy[field].as_str())
        })
    };
    (!chosen.iter().all(is_injected)).then(|| {
        let env = VARIABLES.map(|(name, field)| json!({"name": name, "value": proxy[field]}));
        chosen.iter().map(|it| json!({"name": it.name, "env": env})).collect()
    })
}
