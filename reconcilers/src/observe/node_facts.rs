//! What a node's object and its pods show.

use std::time::Duration;

use kube::core::SelectorExt;
use reconvoy::{Context, Found, Result};

use super::{node::NodeView, pod::PodView, sources::Sources, terms::*};
use crate::{
    api::{HostProxy, names::Role},
    model::{KubeProxy, NodeFacts, NodeState, Placement, SETTLE, Stage, Stray, digest},
    spec::Plan,
};

/// A kubelet reports a new boot before its pods. After this long it has reported those too, or the
/// control plane has given up on it and set them to not Ready.
const BOOT: Duration = Duration::from_secs(60);
/// How long a repair waits for agents that are down. One on a dead node never comes up.
const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) async fn of(
    sources: &Sources,
    plan: &Plan,
    (node, state): (&NodeView, &NodeState),
    pods: &[Found<PodView>],
    context: &Context,
) -> Result<NodeFacts> {
    let (orders, with) = (&plan.orders, |role| pods.iter().filter(move |pod| pod.role == role));
    let change = orders.course.change().filter(|_| orders.prepared);
    let is_misconfigured = |pod: &PodView, cleans| {
        change.is_some_and(|it| it.cleans == cleans && !it.is_met_by(&pod.stamp, pod.restarts > 0))
    };
    let is_outdated = |pod: &&Found<PodView>| match (pod.role, plan.templates) {
        (Role::Agent, Some([wanted, _])) | (Role::Envoy, Some([_, wanted])) => {
            pod.template < wanted
        }
        (Role::KubeProxy, _) if plan.stage() == Stage::Proxy => {
            plan.kube_proxy_image.as_ref().is_some_and(|it| *it != pod.image)
        }
        (role, _) => role == Role::KubeProxy && is_misconfigured(pod, false),
    };
    let kube_proxy = match plan.on_host() {
        true => host_service(node, plan.stage()),
        false => KubeProxy {
            follows: true,
            is_everywhere: orders.course.steered
                && sources
                    .kube_proxy()
                    .await?
                    .is_some_and(|it| it.placement == Placement::Everywhere),
            present: with(Role::KubeProxy).next().is_some(),
            serves: with(Role::KubeProxy).any(|pod| pod.serves),
            stray: None,
            needs_sweeping: with(Role::KubeProxy).any(|pod| is_misconfigured(pod, true)),
            cleaned: with(Role::CleanUp).any(|pod| pod.phase == "Succeeded" && !pod.deleting),
            has_clean_up_pod: with(Role::CleanUp).next().is_some(),
        },
    };
    let (report, agent) = (node.report.as_ref(), with(Role::Agent).min_by_key(|pod| pod.deleting));
    let kubelet = plan.settings.kubelet.as_ref().map(|it| &it.edition.id);
    let is_due = |id: &&String| {
        report.is_some_and(|it| it.settled.is_some() && it.kubelet.as_ref() != Some(id))
    };
    let failure =
        node.failure.as_ref().filter(|it| it.configuration.is_none() && !state.is_at_rest());
    let may_wait = node.is_control_plane() && state.is_at_rest() && !orders.wishes.has_canaries;
    Ok(NodeFacts {
        ready: node.ready,
        selected: plan.settings.pace.nodes.matches(&node.labels),
        is_control_plane: node.is_control_plane(),
        workers_have_work: may_wait && workers_have_work(sources, plan).await?,
        has_just_booted: plan.on_host()
            && !node.boot.is_empty()
            && !context.has_lasted(&node.boot, BOOT),
        retry: node.retry,
        failed_in: failure.map(|it| it.generation),
        agent: agent.map(|pod| (pod.uid().into(), pod.serves)),
        has_unfit_pod: with(Role::Envoy).any(|pod| !pod.serves)
            || pods.iter().any(|pod| state.pods_to_replace().iter().any(|uid| uid == pod.uid())),
        outdated: pods.iter().filter(is_outdated).map(|pod| pod.uid().into()).collect(),
        kubelet_due: kubelet.filter(is_due).cloned(),
        kube_proxy,
        ..NodeFacts::default()
    })
}

fn host_service(node: &NodeView, stage: Stage) -> KubeProxy {
    let Some(report) = &node.report else {
        return KubeProxy { present: true, ..KubeProxy::default() };
    };
    let is_steered =
        report.placement > Some(Placement::Everywhere) || !stage.heads_for_replacement();
    let (follows, runs) =
        (node.has_acknowledged() && is_steered, report.kube_proxy == HostProxy::Running);
    let has_rebooted = node.seen_in_boot.as_ref().is_some_and(|it| *it != node.boot);
    KubeProxy {
        follows,
        present: runs,
        serves: runs && follows && node.ready,
        stray: match report.excluded {
            true => (runs && follows).then_some(Stray::Restarted),
            false => (runs && has_rebooted).then_some(Stray::Rebooted),
        },
        cleaned: follows && report.kube_proxy == HostProxy::Stopped,
        ..KubeProxy::default()
    }
}

async fn workers_have_work(sources: &Sources, plan: &Plan) -> Result<bool> {
    let (nodes, stage) = (sources.nodes.read().await?, plan.stage());
    if stage.is_under_way()
        && nodes.terms().into_iter().any(|WorkerStands(it)| it.has_work_in(stage))
    {
        return Ok(true);
    }
    let Some(change) = plan.orders.course.change() else { return Ok(false) };
    let pods = sources.pods.all.read().await?;
    let old =
        pods.terms::<ProxyStamp>().into_iter().filter(|it| !change.is_met_by(&it.0.0, it.0.1));
    let is_worker =
        |node: &str| nodes.get(node).is_ok_and(|it| it.is_some_and(|it| it.is_ready_worker()));
    Ok(old.flat_map(|it| pods.find(&it)).any(|pod| is_worker(&pod.node)))
}

/// Whether an intruder has to stay for now: it may be all that routes Services on some node, or a
/// node has yet to notice that its rules are back.
pub(crate) async fn need_the_intruder(
    sources: &Sources,
    plan: &Plan,
    context: &Context,
) -> Result<bool> {
    let nodes = sources.nodes.read().await?;
    let is_unnoticed = plan.orders.course.change().is_some() && nodes.has(&NodeFact::Swept);
    if is_unnoticed || !plan.orders.awaits_repair() {
        return Ok(is_unnoticed);
    }
    // By node, since between an agent and its successor there is no pod to be seen as down.
    let mut starts = String::new();
    for node in nodes.list() {
        let pods = sources.pods.on(node.key(), plan).await?;
        let Some(agent) = pods.iter().find(|pod| pod.role == Role::Agent && pod.serves) else {
            return Ok(!context.has_lasted("repair", PATIENCE));
        };
        starts += &format!("{} {} {}", node.boot, agent.uid(), agent.restarts);
    }
    // An agent is Ready before it routes.
    Ok(!context.has_lasted(&digest(&starts), SETTLE) && !context.has_lasted("repair", PATIENCE))
}
