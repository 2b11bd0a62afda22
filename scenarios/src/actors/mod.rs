//! The programs that scenarios run.

pub(crate) mod daemon;
pub(crate) mod host;
pub(crate) mod k8sd;
pub(crate) mod naive;

use reconvoy::{Env, GraphError, Lease, Operator};
use reconvoy_sim::Process;

use crate::SimulatedHelm;

/// `reconvoy operator`. Only the client, the clock, the seed and Helm are the simulator's.
///
/// # Errors
/// If the graph is invalid.
pub async fn operator(process: Process) -> Result<(), GraphError> {
    let graph = reconvoy_reconcilers::Reconcilers::new(SimulatedHelm::new(&process))
        .probe_image("reconvoy")
        .graph()
        .build()?;
    let marker = process.clone();
    let env = Env::seeded(process.client(), process.clock(), process.seed())
        .on_transition(move |transition| marker.mark(transition.to_string()));
    Operator::new(env)
        .add(graph)
        .lease(Lease::new("kube-system", "reconvoy"))
        .run(process.shutdown())
        .await;
    Ok(())
}
