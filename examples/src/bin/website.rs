//! A complete operator, and its simulation test. `website manifests IMAGE` prints what to install.

use std::{process::ExitCode, sync::Arc};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{CustomResource, ResourceExt};
use reconvoy::{Children, Context, Graph, GraphError, Outcome, Program, Result, Status};
use serde::{Deserialize, Serialize};
use serde_json::{from_value, json};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Website", namespaced, status = "Status")]
struct Spec {
    html: String,
}

async fn content(maps: Children<ConfigMap>, site: Arc<Website>, _: Context) -> Result<()> {
    let data = Some([("index.html".into(), site.spec.html.clone())].into());
    maps.own(site.name_any(), ConfigMap { data, ..ConfigMap::default() }).await
}

async fn server(servers: Children<Deployment>, site: Arc<Website>, _: Context) -> Result<Outcome> {
    let name = site.name_any();
    let mount = json!({"name": "html", "mountPath": "/usr/share/nginx/html"});
    let spec = json!({"selector": {"matchLabels": {"site": name}}, "template": {
        "metadata": {"labels": {"site": name}},
        "spec": {
            "containers": [{"name": "web", "image": "nginx:1.27", "volumeMounts": [mount]}],
            "volumes": [{"name": "html", "configMap": {"name": name}}],
        },
    }});
    servers.own(&*name, Deployment { spec: from_value(spec)?, ..Deployment::default() }).await?;
    Ok(match servers.get(name).await?.and_then(|it| it.status.as_ref()?.available_replicas) {
        Some(1..) => Outcome::ready(),
        _ => Outcome::waiting("Starting", "no pod is available yet"),
    })
}

fn program() -> Result<Program, GraphError> {
    let mut graph = Graph::builder();
    let content = graph.add("content", Children::declare(), content).output();
    graph.add("server", Children::declare(), server).after(&content);
    Ok(Program::new("website").crd::<Website>().add(graph.build()?))
}

fn main() -> Result<ExitCode, GraphError> {
    program().map(Program::main)
}

#[test]
fn a_site_comes_up_and_changes_under_any_fault() {
    let site =
        "{apiVersion: example.com/v1, kind: Website, metadata: {name: a}, spec: {html: old}}";
    reconvoy_sim::Sim::new()
        .crd::<Website>()
        .load(site)
        .process("operator", |it| {
            let env = reconvoy::Env::seeded(it.client(), it.clock(), it.seed());
            program().unwrap().operator(env).run(it.shutdown())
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
