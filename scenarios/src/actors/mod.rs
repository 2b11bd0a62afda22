//! The programs that scenarios run.

pub(crate) mod daemon;
pub(crate) mod host;
pub(crate) mod k8sd;
pub(crate) mod naive;

use reconvoy::{Env, GraphError, Lease, Operator};
use reconvoy_reconcilers::{Reconcilers, admin::Manifests, proxy_env::ProxyEnv};
use reconvoy_sim::Process;

use crate::{SimulatedHelm, models::SYSTEM};

/// `reconvoy operator`. Only the client, the clock, the seed and Helm are the simulator's.
///
/// # Errors
/// If the graph is invalid.
pub async fn operator(process: Process) -> Result<(), GraphError> {
    run(process, |injector| injector).await
}

/// The same with `--webhook`, as `reconvoy manifests` installs it.
///
/// # Errors
/// If the graph is invalid.
pub async fn operator_with_webhook(process: Process) -> Result<(), GraphError> {
    run(process, |injector| injector.at_admission(SYSTEM)).await
}

async fn run(process: Process, injector: fn(ProxyEnv) -> ProxyEnv) -> Result<(), GraphError> {
    let reconcilers =
        Reconcilers::new(SimulatedHelm::new(&process)).probe_image("reconvoy").proxy_env(injector);
    let marker = process.clone();
    let env = Env::seeded(process.client(), process.clock(), process.seed())
        .on_transition(move |transition| marker.mark(transition.to_string()));
    let webhooks = reconcilers.webhooks(SYSTEM);
    if !webhooks.is_empty() {
        process.serve_webhooks(Manifests::WEBHOOK_PORT, webhooks.answerer(&env));
    }
    Operator::new(env)
        .add(reconcilers.graph().build()?)
        .lease(Lease::new(SYSTEM, "reconvoy"))
        .run(process.shutdown())
        .await;
    Ok(())
}
