//! A complete operator, and its simulation test. `website crd` prints the CRD.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use reconvoy::{Context, Env, Graph, Key, Operator, Outcome, Result, SubReconciler, async_trait};
use serde_json::json;

#[derive(
    CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[kube(group = "example.com", version = "v1", kind = "Website", namespaced, status = "Status")]
struct Spec {
    html: String,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Status {
    conditions: Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition>,
}

struct Content;

#[async_trait]
impl SubReconciler<Website> for Content {
    async fn reconcile(&self, site: &Website, context: &Context) -> Result<Outcome> {
        let data = json!({"index.html": site.spec.html});
        let content = json!({"metadata": {"name": site.name_any()}, "data": data});
        context.own::<ConfigMap>(content).await.map(|()| Outcome::ready())
    }
}

struct Server;

#[async_trait]
impl SubReconciler<Website> for Server {
    async fn reconcile(&self, site: &Website, context: &Context) -> Result<Outcome> {
        let name = site.name_any();
        let mount = json!({"name": "html", "mountPath": "/usr/share/nginx/html"});
        let spec = json!({"selector": {"matchLabels": {"site": name}}, "template": {
            "metadata": {"labels": {"site": name}},
            "spec": {
                "containers": [{"name": "web", "image": "nginx:1.27", "volumeMounts": [mount]}],
                "volumes": [{"name": "html", "configMap": {"name": name}}],
            },
        }});
        context.own::<Deployment>(json!({"metadata": {"name": name}, "spec": spec})).await?;
        let server = context.get::<Deployment>(Key::of(site)).await?;
        Ok(match server.and_then(|it| it.status.as_ref()?.available_replicas) {
            Some(1..) => Outcome::ready(),
            _ => Outcome::waiting("Starting", "no pod is available yet"),
        })
    }
}

async fn run(env: Env, shutdown: impl Future<Output = ()>) -> Result<(), reconvoy::GraphError> {
    let graph = Graph::builder().add(Content).owns::<ConfigMap>();
    let graph = graph.add(Server).after(Content).owns::<Deployment>().build()?;
    Operator::new(env).add(graph).run(shutdown).await;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().any(|argument| argument == "crd") {
        return Ok(serde_json::to_writer(std::io::stdout(), &Website::crd())?);
    }
    let shutdown = futures::FutureExt::map(tokio::signal::ctrl_c(), drop);
    Ok(run(Env::new(kube::Client::try_default().await?), shutdown).await?)
}

#[test]
fn a_site_comes_up_and_changes_under_any_fault() {
    let site =
        "{apiVersion: example.com/v1, kind: Website, metadata: {name: a}, spec: {html: old}}";
    reconvoy_sim::Sim::new()
        .crd::<Website>()
        .load(site)
        .process("operator", |it| {
            run(Env::seeded(it.client(), it.clock(), it.seed()), it.shutdown())
        })
        .at("1m", reconvoy_sim::Step::apply(site.replace("old", "new")))
        .expect("the new page is served", |cluster| {
            let ready =
                cluster.list("websites.example.com", "").all(|it| it.has_condition("Ready"));
            ready
                && cluster.list("configmaps", "default").any(|it| it["data"]["index.html"] == "new")
        })
        .check();
}
