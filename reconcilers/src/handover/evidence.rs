//! Reading the evidence for a node's step again, from the server itself. A cache may be behind.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use reconvoy::{Context, Found, Key, Outcome, Result};

use super::{NodeState, Plan, Stage};
use crate::{
    SYSTEM, kube_proxy,
    node_report::Placement,
    observe::{PodView, Role, Sources},
};

const RECHECK: Duration = Duration::from_secs(2);

/// The outcome of a pass whose evidence did not hold.
pub(super) fn unconfirmed(context: &Context) -> Outcome {
    context.recheck_after(RECHECK);
    Outcome::waiting("Confirming", "waits for the cache to catch up")
}

async fn placement(sources: &Sources) -> Result<Placement> {
    Ok(sources
        .daemon_sets
        .fetch(kube_proxy::KEY)
        .await?
        .map_or(Placement::Parked, |it| it.placement))
}

/// Whether what lets a node go from one state to the next is still so.
pub(super) async fn confirm_node(
    sources: &Sources,
    plan: &Plan,
    (node, pods): (&Key, &[Found<PodView>]),
    (state, next): (&NodeState, &NodeState),
) -> Result<bool> {
    use NodeState::*;
    let is_same = async |role, must_serve: bool| -> Result<bool> {
        let Some(pod) = pods.iter().filter(|pod| pod.role == role).min_by_key(|pod| pod.deleting)
        else {
            return Ok(false);
        };
        let live = sources.pods.fetch(pod.key()).await?;
        Ok(live.is_some_and(|live| {
            live.uid() == pod.uid()
                && (!must_serve || (live.serves() && live.restarts == pod.restarts))
        }))
    };
    let is_gone = async |role: Role| -> Result<bool> {
        let params = ListParams::default()
            .labels(&format!("k8s-app={}", role.app()))
            .fields(&format!("spec.nodeName={node}"));
        Ok(Api::<Pod>::namespaced(sources.client(), SYSTEM)
            .list_metadata(&params)
            .await?
            .items
            .is_empty())
    };
    // A host service's evidence is on the Node, whose version guards the write.
    let (on_host, switches) = (plan.settings.kube_proxy.on_host, plan.switches_agents());
    Ok(match (state, next) {
        // A pod that exists now, after the label was written, has no successor yet.
        (_, next) if next.marked().is_some() => is_same(Role::Agent, false).await?,
        (Overlap, TakingPorts { .. } | Cleaning { .. } | Sweeping) => {
            on_host
                || (is_gone(Role::KubeProxy).await?
                    && placement(sources).await? != Placement::Everywhere)
        }
        // These two are for a kube-proxy that is there, and the cache may show one that has left.
        (_, Draining { .. } | StartingKpr { .. })
            if plan.stage == Stage::Reconfiguring && !on_host =>
        {
            is_same(Role::KubeProxy, false).await?
        }
        (TakingPorts { .. }, Overlap) if !on_host && is_gone(Role::KubeProxy).await? => false,
        (_, Overlap | Cleaning { .. }) if switches => is_same(Role::Agent, true).await?,
        // A cache that has not heard of the marked pod takes its predecessor for its successor.
        (ReleasingPorts { .. }, Readmitting) => is_same(Role::Agent, false).await?,
        (StoppingKpr { .. }, Soaking { .. }) | (Retreating { .. }, AtRest) if switches => {
            is_same(Role::Agent, true).await?
        }
        (Readmitting, StartingProxy) => on_host || is_gone(Role::CleanUp).await?,
        (StartingProxy, StoppingKpr { .. } | Soaking { .. } | Retreating { .. }) => {
            on_host || is_same(Role::KubeProxy, true).await?
        }
        _ => true,
    })
}

/// Whether the server has a node's pods as they were seen, before it is given up on, and no
/// kube-proxy has come back unheard of that would explain them.
pub(super) async fn confirm_failure(
    sources: &Sources,
    plan: &Plan,
    pods: &[Found<PodView>],
) -> Result<bool> {
    if plan.course.steered && placement(sources).await? == Placement::Everywhere {
        return Ok(false);
    }
    for pod in pods.iter().filter(|pod| pod.role != Role::Probe) {
        if sources
            .pods
            .fetch(pod.key())
            .await?
            .is_none_or(|live| live.uid() != pod.uid() || live.serves() != pod.serves())
        {
            return Ok(false);
        }
    }
    Ok(true)
}
