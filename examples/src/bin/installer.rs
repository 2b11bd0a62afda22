//! proxy-env inside a plain kube-rs controller. `installer crd` prints the CRD.
//!
//! Proxy changes go out while the installer is failing, and a proxy failure leaves the installer's
//! own condition alone. There is no `ClusterNetwork`, and Deployments are watched once.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use k8s_openapi::{
    api::apps::v1::Deployment,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
use kube::{
    Api, Client, CustomResource, CustomResourceExt, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{Controller, WatchStreamExt, controller::Action},
};
use reconvoy::{Embedded, Env, Graph, Outcome, Source};
use reconvoy_reconcilers::proxy_env::{ProxyEnv, ProxySettings};
use serde_json::json;

#[derive(
    CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[kube(group = "example.com", version = "v1", kind = "Installation", status = "Status")]
struct Spec {
    image: String,
    proxy: String,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Status {
    conditions: Vec<Condition>,
}

struct Host {
    client: Client,
    proxy: Embedded<Installation>,
}

fn proxy_graph() -> Result<Graph<Installation>, reconvoy::GraphError> {
    let mut graph = Graph::<Installation>::builder();
    let setting = graph.add("proxy-setting", (), |(), installation, _| async move {
        let url = &installation.spec.proxy;
        match ProxySettings::builder().http_proxy(url).https_proxy(url).no_proxy(".svc").build() {
            Ok(settings) => Ok((Outcome::ready(), settings)),
            Err(why) => Err(Outcome::blocked("Invalid", format!("spec.proxy: {why}")).into()),
        }
    });
    let (settings, injector) = (setting.output(), ProxyEnv::new("installer.example.com/proxy-env"));
    graph.nest("proxy-env", |graph| injector.add_to(graph, &settings).output());
    graph.build()
}

async fn reconcile(installation: Arc<Installation>, host: Arc<Host>) -> kube::Result<Action> {
    // The one line that embeds it. The report is ours to use or, as here, to ignore.
    host.proxy.reconcile(&installation).await;

    let outcome = install(&installation, &host.client).await;
    report(&installation, outcome.is_ok(), &host.client).await?;
    outcome.map(|()| Action::await_change())
}

async fn install(installation: &Installation, client: &Client) -> kube::Result<()> {
    let name = installation.name_any();
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "ownerReferences": [installation.controller_owner_ref(&())]},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": {
            "metadata": {"labels": {"app": name}, "annotations": {"reconvoy.dev/inject-proxy": "manager"}},
            "spec": {"containers": [{"name": "manager", "image": installation.spec.image}]},
        }},
    });
    let deployments = Api::<Deployment>::namespaced(client.clone(), "default");
    deployments
        .patch(&name, &PatchParams::apply("installer"), &Patch::Apply(deployment))
        .await
        .map(drop)
}

/// Sets the installer's own condition, and keeps the others.
async fn report(installation: &Installation, installed: bool, client: &Client) -> kube::Result<()> {
    let (api, name) = (Api::<Installation>::all(client.clone()), installation.name_any());
    let (live, status) = (api.get(&name).await?, if installed { "True" } else { "False" });
    let mut conditions = live.status.clone().map(|it| it.conditions).unwrap_or_default();
    if conditions.iter().any(|it| it.type_ == "Installed" && it.status == status) {
        return Ok(());
    }
    conditions.retain(|it| it.type_ != "Installed");
    #[expect(clippy::disallowed_methods, reason = "a plain controller reads the wall clock")]
    let last_transition_time = Time(k8s_openapi::jiff::Timestamp::now());
    let (type_, status, reason, message) =
        ("Installed".into(), status.into(), "Apply".into(), String::new());
    conditions.push(Condition {
        type_,
        status,
        reason,
        message,
        last_transition_time,
        observed_generation: None,
    });
    let patch = json!({"metadata": {"resourceVersion": live.resource_version()}, "status": {"conditions": conditions}});
    api.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().any(|argument| argument == "crd") {
        return Ok(serde_json::to_writer(std::io::stdout(), &Installation::crd())?);
    }
    let client = Client::try_default().await?;
    let env = Env::new(client.clone()).domain("installer.example.com");
    let deployments = env.cache().subscribe(&Source::<Deployment>::all()).map(Ok).touched_objects();
    let proxy = proxy_graph()?.embed(env.clone());
    Controller::new(Api::<Installation>::all(client.clone()), Default::default())
        .owns_stream(deployments)
        .reconcile_on(proxy.triggers())
        .graceful_shutdown_on(tokio::signal::ctrl_c().map(drop))
        .run(
            reconcile,
            |_, _, _| Action::requeue(Duration::from_secs(5)),
            Arc::new(Host { client, proxy }),
        )
        .for_each(|_| async {})
        .await;
    Ok(())
}
