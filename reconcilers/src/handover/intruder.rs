//! Whether a kube-proxy that has come back uninvited is taken away again yet.

use std::time::Duration;

use reconvoy::{Context, Result};

use super::{Plan, transit::SETTLE};
use crate::observe::{Role, Sources};

/// How long a repair waits for agents that are down. One on a dead node never comes up.
const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) async fn may_stay(sources: &Sources, plan: &Plan, context: &Context) -> Result<bool> {
    Ok(!plan.settings.kube_proxy.on_host
        && is_needed(sources, plan, context).await?
        && !context.has_lasted("repair", PATIENCE))
}

/// Whether it may be all that routes Services on some node.
async fn is_needed(sources: &Sources, plan: &Plan, context: &Context) -> Result<bool> {
    if plan.cilium.is_none() || plan.course.steered || plan.course.round == plan.course.verified {
        return Ok(false);
    }
    // By node, since between an agent and its successor there is no pod to be seen as down.
    let mut starts = String::new();
    for node in sources.nodes.read().await?.list() {
        let pods = sources.pods_on(node.key(), plan).await?;
        let Some(agent) = pods.iter().find(|pod| pod.role == Role::Agent && pod.serves()) else {
            return Ok(true);
        };
        starts += &format!("{} {} {}", node.boot, agent.uid(), agent.restarts);
    }
    // An agent is Ready before it routes.
    Ok(!context.has_lasted(&crate::digest(&starts), SETTLE))
}
