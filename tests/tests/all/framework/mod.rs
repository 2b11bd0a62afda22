//! The framework in the simulator, under every kind of fault unless a test says otherwise.

mod cache;
mod embedding;
mod graph;
mod runtime;

use std::sync::{Arc, Mutex};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use reconvoy::{Env, GraphBuilder, Lease, Operator};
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
