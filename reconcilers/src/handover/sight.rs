//! Turning a node, its pods and the plan into what the decision needs.

use kube::core::SelectorExt;
use reconvoy::{Found, Result};

use super::{
    NodeState, Plan, Stage,
    node_step::{KubeProxy, Seen},
    plan::Proof,
};
use crate::{
    node_report::{HostProxy, Placement},
    observe::{
        NodeView, PodView, Role, Sources,
        terms::{Configuration, Standing, Worker},
    },
};

/// What takes time or a request to find out is left false.
pub(super) fn see(
    plan: &Plan,
    state: &NodeState,
    node: &NodeView,
    pods: &[Found<PodView>],
) -> Seen {
    let (pace, with) =
        (&plan.settings.pace, |role| pods.iter().filter(move |pod| pod.role == role));
    let change = plan.reconfiguration().filter(|_| plan.prepared);
    let is_misconfigured = |pod: &PodView, cleans| {
        change.is_some_and(|it| it.cleans == cleans && !it.is_met_by(&pod.configuration()))
    };
    let is_outdated = |pod: &&Found<PodView>| match (pod.role, plan.templates) {
        (Role::Agent, Some([template, _])) | (Role::Envoy, Some([_, template])) => {
            pod.template < template
        }
        (Role::KubeProxy, _) if plan.stage == Stage::Proxy => {
            plan.kube_proxy_image.as_ref().is_some_and(|it| *it != pod.image)
        }
        (Role::KubeProxy, _) => is_misconfigured(pod, false),
        _ => false,
    };
    let kube_proxy = match (&node.report, plan.settings.kube_proxy.on_host) {
        (_, false) => KubeProxy {
            follows: true,
            is_on_host: false,
            present: with(Role::KubeProxy).next().is_some(),
            serves: with(Role::KubeProxy).any(|pod| pod.serves()),
            is_stray: false,
            has_outlived_a_boot: false,
            needs_sweeping: with(Role::KubeProxy).any(|pod| is_misconfigured(pod, true)),
            cleaned: with(Role::CleanUp).any(|pod| pod.phase == "Succeeded" && !pod.deleting),
            has_clean_up_pod: with(Role::CleanUp).next().is_some(),
        },
        (Some(report), true) => {
            let is_steered = report.placement.is_some_and(|it| it != Placement::Everywhere)
                || !plan.stage.heads_for_replacement();
            let (follows, runs) =
                (node.has_acknowledged() && is_steered, report.kube_proxy == HostProxy::Running);
            let has_outlived_a_boot = runs && !report.excluded && node.has_rebooted();
            KubeProxy {
                follows,
                is_on_host: true,
                present: runs,
                serves: runs && follows && node.ready,
                is_stray: has_outlived_a_boot || (runs && report.excluded && follows),
                has_outlived_a_boot,
                cleaned: follows && report.kube_proxy == HostProxy::Stopped,
                ..KubeProxy::default()
            }
        }
        (None, true) => KubeProxy { is_on_host: true, present: true, ..KubeProxy::default() },
    };
    let agent = with(Role::Agent).min_by_key(|pod| pod.deleting);
    let pins = state.pins();
    let expects_kube_proxy = plan.stage.placement() != Placement::Parked
        && plan.stage != Stage::Unknown
        && !pins.excludes_kube_proxy;
    let healthy = node.ready
        && !pods.iter().any(|pod| state.pods_to_replace().iter().any(|uid| uid == pod.uid()))
        && (plan.cilium.is_none() || agent.is_some_and(|it| it.serves()))
        && with(Role::Envoy).all(|it| it.serves())
        && (kube_proxy.serves
            || !expects_kube_proxy
            || !(plan.stage.is_under_way() || plan.kube_proxy_image.is_some())
            || !kube_proxy.follows);
    // A broken agent must not keep kube-proxy away.
    let healthy =
        if *state == NodeState::StartingProxy { node.ready && kube_proxy.serves } else { healthy };
    let has_features =
        plan.cilium.as_ref().is_some_and(|it| it.needing_replacement().next().is_some());
    let may_fall_back = match plan.stage {
        Stage::Nodes | Stage::DefaultOverlap => true,
        // A node agent starts no parked kube-proxy.
        Stage::Parking | Stage::DefaultFull => plan.has_daemon_set && !has_features,
        _ => false,
    };
    let kubelet_due = plan.settings.kubelet.as_ref().map(|it| it.settings.id()).filter(|id| {
        node.report
            .as_ref()
            .is_some_and(|report| report.settled.is_some() && report.kubelet.as_ref() != Some(id))
    });
    Seen {
        stage: plan.stage,
        round: plan.course.round,
        verified: plan.course.verified,
        generation: 0,
        switches_agent: plan.switches_agents(),
        prepared: plan.prepared,
        delivered: plan.cilium.is_none() || plan.templates.is_some(),
        is_intruded: plan.has_profiles
            && plan.stage.is_under_way()
            && !plan.course.steered
            && plan.course.round != plan.course.verified,
        // It may be this very drain that has evicted the operator.
        may_start: plan.may_start
            && (!plan.lacks_operator || matches!(state, NodeState::Draining { .. })),
        drains: pace.drain,
        eligible: node.ready
            && !(pace.paused
                || plan.settings.frozen
                || (plan.workers_first && node.is_control_plane())),
        selected: pace.nodes.matches(&node.labels),
        sweeps: plan.course.reconfiguration.as_ref().is_none_or(|it| !it.self_cleaning),
        may_fall_back,
        failed_in: node
            .failure
            .as_ref()
            .filter(|it| it.configuration.is_none() && !state.is_at_rest())
            .map(|it| it.generation),
        agent: agent.map(|pod| (pod.uid().into(), pod.serves())),
        outdated: pods.iter().filter(is_outdated).map(|pod| pod.uid().into()).collect(),
        kubelet_due,
        kube_proxy,
        drained: false,
        healthy,
        settled: false,
        proven: false,
        has_failed: false,
        has_just_booted: false,
        timed_out: false,
        retry: node.retry,
    }
}

/// Whether a worker has yet to finish this stage's switch. The control plane goes last.
pub(super) async fn workers_have_work(sources: &Sources, plan: &Plan) -> Result<bool> {
    let nodes = sources.nodes.read().await?;
    let is_unfinished = |Worker(standing)| match standing {
        Standing::Moving => {
            matches!(plan.stage, Stage::Nodes | Stage::NodesBack | Stage::Reconfiguring)
        }
        Standing::AtRest => plan.stage == Stage::Nodes,
        Standing::Kpr(_) | Standing::Late => plan.stage == Stage::NodesBack,
    };
    if plan.stage.is_under_way() && nodes.terms().into_iter().any(is_unfinished) {
        return Ok(true);
    }
    let Some(change) = plan.reconfiguration() else {
        return Ok(false);
    };
    let pods = sources.pods.read().await?;
    for configuration in pods.terms::<Configuration>().iter().filter(|it| !change.is_met_by(&it.0))
    {
        for pod in pods.find(configuration) {
            if nodes.get(pod.node.as_str())?.is_some_and(|it| it.is_ready_worker()) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Why a node that has work before it does not begin.
pub(super) fn why_held(plan: &Plan, node: &NodeView, seen: &Seen) -> &'static str {
    let pace = &plan.settings.pace;
    let reasons = [
        (pace.paused, "waits, since spec.rollout.paused is set"),
        (!seen.selected, "is not selected by spec.rollout.nodeSelector"),
        (!node.ready, "is not Ready"),
        (
            plan.settings.kube_proxy.on_host && node.report.is_none(),
            "cannot follow, since no Reconvoy agent reports from it; install one",
        ),
        (!seen.kube_proxy.follows, "waits for its node agent to take the configuration"),
        (seen.has_just_booted, "waits for its kubelet to report on its pods"),
        (!seen.eligible, "waits, since workers go before the control plane"),
        (!plan.prepared, "waits for the profiles and kube-proxy's affinity"),
        (
            plan.proof == Proof::Impossible && plan.stage.is_under_way(),
            "cannot be probed; give the operator --probe-image, or add NoProbe to spec.rollout.accept",
        ),
        (
            !seen.may_start,
            "waits for Cilium's rollout, or for every kubelet to have one minor version",
        ),
    ];
    reasons
        .into_iter()
        .find(|(holds, _)| *holds)
        .map_or("waits for its Cilium agent or kube-proxy to be Ready", |(_, why)| why)
}
