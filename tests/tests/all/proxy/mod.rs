//! proxy-env, driven through the API as a user would. `upstream` also runs on the real server.

mod embedding;
mod pace;
mod reports;
mod settings;
pub mod upstream;

use std::time::Duration;

use kube::CustomResourceExt;
use reconvoy::{Env, Operator};
use reconvoy_reconcilers::{ClusterNetwork, Reconcilers, cilium::HelmProgram};
use reconvoy_sim::{Cluster, ClusterBuilder};
pub use reconvoy_tests::NETWORK;
use reconvoy_tests::Rest;
use serde_json::{Value, json};

pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
pub const OPT_IN: &str = "reconvoy.dev/inject-proxy";
const PROXY: &str = "http://proxy.example.com:3128";
const BASE: &str = ".cluster.local,.cluster.local.,.svc,10.244.0.0/16,10.96.0.0/12,10.96.0.1,127.0.0.1,kubernetes.default,localhost";

pub fn network(proxy: Value) -> Value {
    let spec =
        json!({"podCIDRs": ["10.244.0.0/16"], "serviceCIDRs": ["10.96.0.0/12"], "proxy": proxy});
    reconvoy_tests::network(spec)
}

/// The containers `app`, which is opted in and has `env`, and `sidecar`.
pub fn workload(kind: &str, name: &str, env: Value) -> Value {
    let containers =
        json!([{"name": "app", "image": "app", "env": env}, {"name": "sidecar", "image": "mesh"}]);
    let template = json!({"metadata": {"labels": {"app": name}, "annotations": {OPT_IN: "app"}}, "spec": {"containers": containers}});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// One container's entries, as `NAME=value` or, for a reference, `NAME<-source`.
pub fn env(workload: &Value, container: usize) -> Vec<String> {
    let entry = |it: &Value| match it["valueFrom"]["secretKeyRef"]["name"].as_str() {
        Some(secret) => format!("{}<-{secret}", it["name"].as_str().unwrap()),
        None => {
            format!("{}={}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap_or_default())
        }
    };
    workload["spec"]["template"]["spec"]["containers"][container]["env"]
        .as_array()
        .into_iter()
        .flatten()
        .map(entry)
        .collect()
}

pub fn start_operator(client: kube::Client) -> tokio::task::JoinHandle<()> {
    let graph = Reconcilers::new(HelmProgram::new("no-helm")).graph().build().unwrap();
    tokio::spawn(Operator::new(Env::new(client)).add(graph).run(std::future::pending()))
}

/// A simulated cluster with the operator, on a paused clock.
struct Lab {
    cluster: Cluster,
    rest: Rest,
}

impl Lab {
    async fn new(proxy: Value, objects: &[Value]) -> Self {
        Self::on(Cluster::builder(), proxy, objects).await
    }

    async fn on(builder: ClusterBuilder, proxy: Value, objects: &[Value]) -> Self {
        let cluster = builder.start();
        let lab = Self { rest: Rest(cluster.client()), cluster };
        lab.cluster.load(&json!(ClusterNetwork::crd()).to_string()).unwrap();
        lab.cluster
            .load(include_str!("../../../../scenarios/src/models/openshift-crd.yaml"))
            .unwrap();
        objects
            .iter()
            .chain([&network(proxy)])
            .for_each(|object| lab.cluster.load(&object.to_string()).unwrap());
        wait(20).await;
        start_operator(lab.cluster.client());
        wait(90).await;
        lab
    }

    async fn apply(&self, object: &Value) {
        self.cluster.load(&object.to_string()).unwrap();
        wait(5).await;
    }

    async fn set(&self, proxy: Value) {
        self.rest.merge(NETWORK, json!({"spec": {"proxy": proxy}})).await;
        wait(5).await;
    }

    async fn get(&self, name: &str) -> Value {
        self.rest.get(&format!("{DEPLOYMENTS}/{name}")).await.unwrap()
    }

    async fn status(&self) -> Value {
        self.rest.get(NETWORK).await.unwrap()["status"].take()
    }

    async fn events(&self) -> String {
        json!(self.rest.list("/apis/events.k8s.io/v1/events").await).to_string()
    }
}

async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}
