//! Turning a node, its pods and the plan into what the decision needs.

use kube::core::SelectorExt;
use reconvoy::Found;

use super::{
    NodeState, Plan, Stage,
    node_step::{KubeProxy, Seen},
};
use crate::{
    node_report::{HostProxy, Placement},
    observe::{NodeView, PodView, Role},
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
    let change = plan
        .course
        .reconfiguration
        .as_ref()
        .filter(|_| plan.stage == Stage::Reconfiguring && plan.prepared);
    let is_misconfigured = |pod: &PodView, cleans| {
        change.is_some_and(|it| it.cleans == cleans && it.stamp != pod.config)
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
            present: with(Role::KubeProxy).next().is_some(),
            serves: with(Role::KubeProxy).any(|pod| pod.serves()),
            is_stray: false,
            needs_sweeping: with(Role::KubeProxy).any(|pod| is_misconfigured(pod, true)),
            cleaned: with(Role::CleanUp).any(|pod| pod.phase == "Succeeded" && !pod.deleting),
            has_clean_up_pod: with(Role::CleanUp).next().is_some(),
        },
        (Some(report), true) => {
            let is_steered = report.placement.is_some_and(|it| it != Placement::Everywhere)
                || !plan.stage.heads_for_replacement();
            let (follows, runs) =
                (node.has_acknowledged() && is_steered, report.kube_proxy == HostProxy::Running);
            KubeProxy {
                follows,
                present: runs,
                serves: runs && follows && node.ready,
                is_stray: runs && if report.excluded { follows } else { node.has_rebooted },
                cleaned: follows && report.kube_proxy == HostProxy::Stopped,
                ..KubeProxy::default()
            }
        }
        (None, true) => KubeProxy { present: true, ..KubeProxy::default() },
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
        may_start: plan.may_start,
        drains: pace.drain,
        eligible: node.ready
            && !pace.paused
            && !plan.settings.frozen
            && pace.nodes.matches(&node.labels)
            && !(plan.workers_first && node.is_control_plane()),
        agent: agent.map(|pod| (pod.uid().into(), pod.serves())),
        outdated: pods.iter().filter(is_outdated).map(|pod| pod.uid().into()).collect(),
        kubelet_due,
        kube_proxy,
        drained: false,
        healthy,
        settled: false,
        has_just_booted: false,
        timed_out: false,
        retry: node.retry,
    }
}

/// Why a node that has work before it does not begin.
pub(super) fn why_held(plan: &Plan, node: &NodeView, seen: &Seen) -> &'static str {
    let pace = &plan.settings.pace;
    let reasons = [
        (pace.paused, "waits, since spec.rollout.paused is set"),
        (!pace.nodes.matches(&node.labels), "is not selected by spec.rollout.nodeSelector"),
        (!node.ready, "is not Ready"),
        (
            plan.settings.kube_proxy.on_host && node.report.is_none(),
            "cannot follow, since no Reconvoy agent reports from it; install one",
        ),
        (!seen.kube_proxy.follows, "waits for its node agent to take the configuration"),
        (seen.has_just_booted, "waits for its kubelet to report on its pods"),
        (!seen.eligible, "waits until a worker runs the new agent"),
        (!plan.prepared, "waits for the profiles and kube-proxy's affinity"),
        (
            !plan.may_start,
            "waits for Cilium's rollout, or for every kubelet to have one minor version",
        ),
    ];
    reasons
        .into_iter()
        .find(|(holds, _)| *holds)
        .map_or("waits for its Cilium agent or kube-proxy to be Ready", |(_, why)| why)
}
