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
mod placed;
mod routing;
mod workloads;

use reconvoy_sim::{Sim, World};

pub(crate) use self::{host_services::config_refused, routing::accept_as_found};
use crate::models::datapath::referee::{self, Happening};

pub(crate) fn of_routing(sim: Sim) -> Sim {
    let sim = referee::appoint(sim, judge)
        .model(coverage::Labellers::default())
        .model(routing::Routing)
        .model(pace::Pace)
        .model(care::Care)
        .model(excuses::Handover);
    sim.expect("every node has reached the goal", goal::nodes)
        .expect("what others broke is repaired", routing::repaired)
}

pub(crate) fn of_injection(sim: Sim) -> Sim {
    sim.model(injection::Injection)
        .expect("every container has the wanted proxy", injection::delivered)
}

pub(crate) fn of_host_services(sim: Sim) -> Sim {
    referee::appoint(sim, judge)
        .model(host_services::Publications)
        .expect("every kubelet runs with its settings", host_services::configured)
}

pub(crate) fn of_status(sim: Sim) -> Sim {
    sim.model(excuses::Injector).expect("the ClusterNetwork is Ready", goal::reported)
}

fn judge(world: &mut World, node: &str, happening: Happening) {
    match happening {
        Happening::HostChanged { before, after, by } => {
            coverage::host_changed(world, node, (before, after), by);
            care::host_changed(world, node, (before, after));
            pace::settle(world, node);
        }
        Happening::HostServiceChanged { by } => {
            if let Some(node) = world.get("nodes", "", node).cloned() {
                routing::check_node(world, node.json(), by);
            }
        }
        Happening::KubeletRestarted { changes_flags, by } => {
            host_services::kubelet_restarted(world, node, changes_flags, by)
        }
        Happening::EndpointsMissed => coverage::endpoints_missed(world, node),
    }
}
