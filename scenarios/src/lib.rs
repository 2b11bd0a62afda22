//! Reconvoy's network reconcilers in simulated clusters: models of Cilium, Helm and each node's
//! datapath, the invariants of a safe handover, and the built-in scenario files.
//!
//! ```no_run
//! let catalog = reconvoy_scenarios::catalog();
//! catalog.parse(catalog.source("upgrade")?)?.seeds(20).check();
//! # Ok::<(), reconvoy_sim::ScenarioError>(())
//! ```

mod actors;
mod invariants;
mod models;

use reconvoy_reconcilers::{ClusterNetwork, handover};
use reconvoy_sim::{Catalog, Oracle, Sim};
use serde_json::json;

pub use self::{
    actors::operator,
    models::{chart::render_chart, helm::SimulatedHelm},
};

/// The built-in scenarios, and the programs and fixtures that a file of your own can name.
pub fn catalog() -> Catalog {
    Catalog::new()
        .program("reconvoy", operator)
        .program("naive", actors::naive::run)
        .fixture("kubeadm", |sim| sim.load(models::KUBEADM))
        .fixture("cilium-1.17", |sim| cilium(sim, "1.17.12"))
        .fixture("cilium-1.18", |sim| cilium(sim, "1.18.4"))
        .fixture("cilium-1.19", |sim| cilium(sim, "1.19.4"))
        .fixture("cluster-network", cluster_network)
        .scenario(include_str!("../files/upgrade.yaml"))
        .scenario(include_str!("../files/naive-upgrade.yaml"))
}

/// Cilium installed by Helm beside kube-proxy, with the model of each node and its invariants.
fn cilium(sim: Sim, version: &'static str) -> Sim {
    let values = json!({"ipam": {"operator": {"clusterPoolIPv4PodCIDRList": ["10.244.0.0/16"]}}});
    let sim = sim.model(models::datapath::Datapath).load(models::CILIUM_CRD);
    invariants::add(sim)
        .setup(move |world| models::helm::install(world, version, &values))
        .fault("helm-killed", models::helm::kill)
        // Helm's history has a revision for each attempt, and loses those that were abandoned.
        .waive(Oracle::SameEndState, "secrets/kube-system/sh.helm.release")
        .waive(Oracle::NoExtraDeletions, "secrets/kube-system/sh.helm.release")
        // A node that joins half-way needs restarts that it would not have needed later.
        .waive(Oracle::NoExtraDeletions, "pods/kube-system/")
}

/// The CRD, and what Reconvoy's operator is held to.
fn cluster_network(sim: Sim) -> Sim {
    sim.crd::<ClusterNetwork>()
        .strict_silence()
        .ignore_field("proxy-env.was-healthy")
        .covers(handover::transitions().map(|transition| transition.to_string()))
}
