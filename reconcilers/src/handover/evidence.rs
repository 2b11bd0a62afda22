//! Reading the evidence for a step again, from the server itself. A cache may be behind.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Node, Pod},
};
use kube::{Api, api::ListParams};
use reconvoy::{Context, Found, Key, Outcome, Result};

use super::{NodeState, PROFILE_LABEL, Plan, Stage};
use crate::{
    SYSTEM,
    cilium::{CiliumSettings, LiveConfig},
    kube_proxy,
    node_report::Placement,
    observe::{PodView, Role, Sources},
};

const RECHECK: Duration = Duration::from_secs(2);

/// The outcome of a pass whose evidence did not hold.
pub(super) fn unconfirmed(context: &Context) -> Outcome {
    context.recheck_after(RECHECK);
    Outcome::waiting("Confirming", "waits for the cache to catch up")
}

async fn placement(sources: &Sources, context: &Context) -> Result<Placement> {
    Ok(context
        .fetch(&sources.daemon_sets, kube_proxy::KEY)
        .await?
        .map_or(Placement::Parked, |it| it.placement))
}

/// Whether every Cilium agent is Ready, as their DaemonSet counts them.
pub(super) async fn confirm_agents(cilium: &CiliumSettings, context: &Context) -> Result<bool> {
    let sets = Api::<DaemonSet>::namespaced(context.client(), &cilium.release.namespace);
    let status = sets.get_opt(Role::Agent.app()).await?.and_then(|set| set.status);
    let are_ready = status.is_some_and(|it| it.number_ready >= it.desired_number_scheduled);
    if !are_ready {
        context.recheck_after(RECHECK);
    }
    Ok(are_ready)
}

/// Whether the present stage's own changes have landed, and no node has escaped the cache.
pub(super) async fn confirm_stage(
    sources: &Sources,
    plan: &Plan,
    next: Stage,
    context: &Context,
) -> Result<bool> {
    use Stage::*;
    let stage = plan.stage;
    if let (Some(cilium), DefaultOverlap | DefaultFull | BackToOverlap | Unparking | BackToOff) =
        (&plan.cilium, stage)
    {
        let config = LiveConfig::fetch(cilium, context).await?;
        if !config.is_some_and(|it| it.has_default(cilium, stage.default_profile())) {
            return Ok(false);
        }
    }
    if matches!((stage, next), (Parking, _) | (Unparking, _) | (DefaultFull, Tidying))
        && !plan.settings.kube_proxy.on_host
        && placement(sources, context).await? != stage.placement()
    {
        return Ok(false);
    }
    let stragglers = match (stage, next) {
        (DefaultOverlap, Parking) | (DefaultFull, Tidying) | (Pinning | BackToOff, _) => {
            format!("!{PROFILE_LABEL}")
        }
        (Parking, _) if plan.settings.kube_proxy.on_host => format!("!{PROFILE_LABEL}"),
        (NodesBack | Reconfiguring, Proxy) | (Tidying, _) => PROFILE_LABEL.into(),
        _ => return Ok(true),
    };
    let params =
        ListParams::default().labels(&format!("{stragglers},kubernetes.io/os!=windows")).limit(1);
    Ok(Api::<Node>::all(context.client()).list_metadata(&params).await?.items.is_empty())
}

/// Whether what lets a node go from one state to the next is still so.
pub(super) async fn confirm_node(
    sources: &Sources,
    plan: &Plan,
    (node, pods): (&Key, &[Found<PodView>]),
    (state, next): (&NodeState, &NodeState),
    context: &Context,
) -> Result<bool> {
    use NodeState::*;
    let is_same = async |role, must_serve: bool| -> Result<bool> {
        let Some(pod) = pods.iter().filter(|pod| pod.role == role).min_by_key(|pod| pod.deleting)
        else {
            return Ok(false);
        };
        let live = context.fetch(&sources.pods, pod.key()).await?;
        Ok(live.is_some_and(|live| {
            live.uid() == pod.uid()
                && (!must_serve || (live.serves() && live.restarts == pod.restarts))
        }))
    };
    let is_gone = async |role: Role| -> Result<bool> {
        let params = ListParams::default()
            .labels(&format!("k8s-app={}", role.app()))
            .fields(&format!("spec.nodeName={node}"));
        Ok(Api::<Pod>::namespaced(context.client(), SYSTEM)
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
                    && placement(sources, context).await? != Placement::Everywhere)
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
        // Without its labels it follows the default, which must still be kube-proxy.
        (Retreating { .. }, AtRest) | (AtRest, Kpr { .. }) => {
            plan.confirm(context).await.map(|()| true)?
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
    context: &Context,
) -> Result<bool> {
    if plan.course.steered && placement(sources, context).await? == Placement::Everywhere {
        return Ok(false);
    }
    for pod in pods.iter().filter(|pod| pod.role != Role::Probe) {
        if context
            .fetch(&sources.pods, pod.key())
            .await?
            .is_none_or(|live| live.uid() != pod.uid() || live.serves() != pod.serves())
        {
            return Ok(false);
        }
    }
    Ok(true)
}
