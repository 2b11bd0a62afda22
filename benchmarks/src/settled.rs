//! A week of churn on a paused clock. The memory is that of the operator and the API server together.

use std::time::Duration;

use kube::CustomResourceExt;
use reconvoy::{Env, Operator};
use reconvoy_reconcilers::{ClusterNetwork, Reconcilers, cilium::HelmProgram};
use reconvoy_sim::Cluster;
use reconvoy_tests::{NETWORK, Rest};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    objects::{network, workload},
    usage,
};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const EVENTS: &str = "/api/v1/namespaces/default/events";
const WORKLOADS: u32 = 200;
const MINUTES_A_DAY: u32 = 24 * 60;

#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn week() {
    let cluster = Cluster::new();
    let rest = Rest(cluster.client());
    let proxy =
        |day: u32| json!({"proxy": {"httpsProxy": format!("http://day-{day}.example.com:3128")}});
    cluster.load(&json!(ClusterNetwork::crd()).to_string()).unwrap();
    cluster.load(&network(proxy(0)).to_string()).unwrap();
    let graph = Reconcilers::new(HelmProgram::new("no-helm")).graph().build().unwrap();
    tokio::spawn(Operator::new(Env::new(cluster.client())).add(graph).run(std::future::pending()));

    // Every minute a Deployment and a node come under new names, and the oldest go.
    for minute in 0..7 * MINUTES_A_DAY {
        rest.create(DEPLOYMENTS, workload(minute, 1)).await;
        rest.add_node(&format!("node-{minute}")).await;
        if let Some(oldest) = minute.checked_sub(WORKLOADS) {
            rest.delete(&format!("{DEPLOYMENTS}/w{oldest}"), "Background").await;
            rest.delete(&format!("/api/v1/nodes/node-{oldest}"), "Background").await;
        }
        if minute % 60 == 0 {
            // A real API server lets them expire.
            rest.delete(EVENTS, "Background").await;
        }
        sleep(Duration::from_secs(60)).await;
        if (minute + 1) % MINUTES_A_DAY == 0 {
            let day = (minute + 1) / MINUTES_A_DAY;
            println!("day {day}: {:.1} MiB", usage::resident_mib(std::process::id()).unwrap());
            rest.merge(NETWORK, json!({"spec": proxy(day)})).await;
        }
    }
    sleep(Duration::from_secs(600)).await;
    let before = revision(&rest).await;
    sleep(Duration::from_secs(86_400)).await;
    println!("a day without churn: {} writes", revision(&rest).await - before);
}

async fn revision(rest: &Rest) -> u64 {
    let list: Value = rest.get(DEPLOYMENTS).await.unwrap();
    list["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}
