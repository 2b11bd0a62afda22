//! What must hold while a cluster's Service routing changes. These read the models' ground truth,
//! never the reconcilers' status or state.

mod goal;
mod pace;
mod routing;

use reconvoy_sim::Sim;

pub(crate) use self::routing::host_changed;

pub(crate) fn add(sim: Sim) -> Sim {
    let sim = sim.model(routing::Routing).model(pace::Pace);
    sim.expect("every node has reached the goal", goal::nodes)
        .expect("the ClusterNetwork is Ready", goal::reported)
}
