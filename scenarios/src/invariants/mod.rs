//! What must hold while a cluster's network changes. These read the models' ground truth, never
//! the reconcilers' status or state.

mod care;
mod coverage;
mod excuses;
mod gap;
mod goal;
mod host_services;
mod injection;
mod intrusion;
mod pace;
mod routing;

use reconvoy_sim::{Sim, World};

pub(crate) use self::{
    coverage::endpoints_missed,
    host_services::{config_refused, kubelet_restarted},
    routing::accept_as_found,
};
use crate::models::datapath::Host;

pub(crate) fn of_routing(sim: Sim) -> Sim {
    let sim =
        sim.model(routing::Routing).model(pace::Pace).model(care::Care).model(excuses::Handover);
    sim.expect("every node has reached the goal", goal::nodes)
        .expect("what others broke is repaired", routing::repaired)
}

pub(crate) fn of_injection(sim: Sim) -> Sim {
    sim.model(injection::Injection)
        .expect("every container has the wanted proxy", injection::delivered)
}

pub(crate) fn of_host_services(sim: Sim) -> Sim {
    sim.model(host_services::Publications)
        .expect("every kubelet runs with its settings", host_services::configured)
}

/// Judges kube-proxy being enabled or disabled on a host.
pub(crate) fn host_service_changed(world: &mut World, node: &str, by: &str) {
    if let Some(node) = world.get("nodes", "", node).cloned() {
        routing::check_node(world, node.json(), by);
    }
}

pub(crate) fn of_status(sim: Sim) -> Sim {
    sim.model(excuses::Injector).expect("the ClusterNetwork is Ready", goal::reported)
}

/// Judges a program starting or stopping on a node.
pub(crate) fn host_changed(world: &mut World, node: &str, change: (Host, Host), by: &str) {
    coverage::host_changed(world, node, change, by);
    care::host_changed(world, node, change);
    pace::settle(world, node);
}
