//! The framework in the simulator, under every kind of fault unless a test says otherwise.

mod cache;
mod commit;
mod embedding;
mod graph;
mod rights;
mod runtime;
pub mod webhooks;

use std::sync::{Arc, Mutex};

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::Condition};
use kube::CustomResource;
use reconvoy::{Children, Context, Env, Graph, GraphBuilder, Lease, Operator, Result};
use reconvoy_sim::{Cluster, Process, Sim, Step, World};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower::ServiceExt;

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "App", namespaced, status = "Status")]
pub struct Spec {
    size: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Status {
    conditions: Vec<Condition>,
}

const APPS: &str = "apps.example.com";

fn app(size: u32) -> String {
    format!(
        "{{apiVersion: example.com/v1, kind: App, metadata: {{name: a}}, spec: {{size: {size}}}}}"
    )
}

fn resize(size: u32) -> Step {
    Step::patch(app(size))
}

fn config_map(name: &str, data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {data}}}\n---\n")
}

/// `RECONVOY_SEEDS` asks for more than is quick in a debug build.
fn seeds() -> u64 {
    std::env::var("RECONVOY_SEEDS").map_or(16, |it| it.parse().unwrap())
}

fn env(process: &Process) -> Env {
    Env::seeded(process.client(), process.clock(), process.seed())
}

fn holding(key: &str, value: impl ToString) -> ConfigMap {
    ConfigMap { data: Some([(key.into(), value.to_string())].into()), ..ConfigMap::default() }
}

/// Owns one ConfigMap of its own name.
fn child<'a>(graph: &'a mut GraphBuilder<App>, name: &'static str) -> reconvoy::Entry<'a, App, ()> {
    graph.add(name, Children::declare(), move |maps, _, _| async move {
        maps.own(name, ConfigMap::default()).await
    })
}

/// A graph of one sub-reconciler.
fn only<I: reconvoy::Inputs, R: reconvoy::Reply, F: Future<Output = Result<R>> + Send + 'static>(
    name: &str,
    inputs: I,
    pass: impl Fn(I::Given, Arc<App>, Context) -> F + Send + Sync + 'static,
) -> GraphBuilder<App> {
    let mut graph = Graph::builder();
    graph.add(name, inputs, pass);
    graph
}

fn start(env: Env, graph: GraphBuilder<App>) -> tokio::task::JoinHandle<()> {
    tokio::spawn(Operator::new(env).add(graph.build().unwrap()).run(std::future::pending()))
}

/// An App of size 2, and two replicas of an operator with this graph.
fn sim(graph: impl Fn() -> GraphBuilder<App> + Send + Sync + 'static) -> Sim {
    Sim::new().nodes(0).crd::<App>().load(app(2)).strict_silence().seeds(seeds()).replicas(
        "operator",
        2,
        move |process| {
            Operator::new(env(&process))
                .add(graph().build().unwrap())
                .lease(Lease::new("default", "test"))
                .run(process.shutdown())
        },
    )
}

fn condition(world: &World, kind: &str) -> Value {
    let app = world.get(APPS, "default", "a");
    app.map(|app| reconvoy_tests::condition(app.json(), kind).clone()).unwrap_or_default()
}

fn maps(world: &World) -> Vec<&str> {
    world.list("configmaps", "default").map(|map| map.name()).collect()
}

type Log = Arc<Mutex<Vec<String>>>;

/// A cluster with an App, and an `Env` on it that logs each request.
fn logged() -> (Cluster, Env, Log) {
    let (cluster, log) = (Cluster::new(), Log::default());
    cluster
        .load(&serde_json::to_string(&<App as kube::CustomResourceExt>::crd()).unwrap())
        .unwrap();
    cluster.load(&app(2)).unwrap();
    let sink = log.clone();
    let service =
        cluster.connection().map_request(move |request: http::Request<kube::client::Body>| {
            sink.lock().unwrap().push(format!("{} {}", request.method(), request.uri()));
            request
        });
    (cluster, Env::seeded(kube::Client::new(service, "default"), || std::time::UNIX_EPOCH, 1), log)
}

async fn settle() {
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
}
