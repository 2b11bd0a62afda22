//! What is written to a Node beside its state: the labels, the cordon and the taint that go with that.

use k8s_openapi::api::core::v1::Taint;

use crate::{
    api::names::*,
    model::{Admission, Failure, NodeState, NodeState::*, Profile},
    observe::NodeView,
    spec::Plan,
};

/// Cloud controllers and MetalLB send nothing to a node with this label.
const UNBALANCED_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// kube-proxy says that it is healthy before it has made a rule, unless the node has a taint with
/// this key. The value is no time, so the autoscaler does not take it for a deletion of its own.
fn failing_health_checks() -> Taint {
    let (key, value) = ("ToBeDeletedByClusterAutoscaler".into(), Some("reconvoy".into()));
    Taint { key, value, effect: "PreferNoSchedule".into(), time_added: None }
}

fn set(node: &mut NodeView, key: &str, value: Option<&str>) {
    match value {
        Some(value) => node.labels.insert(key.into(), value.into()),
        None => node.labels.remove(key),
    };
}

/// Removes a retry that has been acted on, and a label that no longer makes a difference.
pub(crate) fn tidy(node: &mut NodeView, plan: &Plan, state: &NodeState) {
    let report = node.report.as_ref().filter(|it| state.is_at_rest() && it.kubelet == it.settled);
    let both = report.and_then(|it| it.settled.as_ref()).zip(node.labels.get(KUBELET_LABEL));
    let is_withdrawn = |id: &String| plan.settings.kubelet.iter().any(|it| it.edition.id != *id);
    if both.is_some_and(|(settled, label)| label == settled || is_withdrawn(label)) {
        node.labels.remove(KUBELET_LABEL);
    }
    node.retry = false;
}

/// Gives a node the labels and the cordon of its next state. With a failure, it falls back for that.
pub(crate) fn enter(node: &mut NodeView, [state, next]: [&NodeState; 2], failure: Option<Failure>) {
    node.failure = failure.or(node.failure.take().filter(|it| state.keeps(it, next)));
    node.retry = false;
    let is_wanted = node.failure.is_some() || node.has_label(Admission::Wanted);
    set(node, KUBE_PROXY_LABEL, next.admission(is_wanted).map(Into::into));
    set(node, PROFILE_LABEL, next.labels().profile.map(Profile::label));
    set(node, CLEANING_LABEL, next.labels().cleans.then_some("true"));
    if let Configuring { settings, .. } = next {
        set(node, KUBELET_LABEL, Some(settings));
    }
    // It stays for as long as the node agent may have yet to act on the label.
    if !matches!(next, Overlap | ReleasingPorts { .. } | Readmitting) {
        node.seen_in_boot = None;
    } else if !state.labels().excludes_kube_proxy && node.report.is_some() {
        node.seen_in_boot = Some(node.boot.clone()).filter(|it| !it.is_empty());
    }
    if next.is_switching() && !node.cordoned && !state.is_switching() {
        (node.cordoned, node.cordoned_by_us) = (true, true);
    } else if next.is_at_rest() && node.cordoned_by_us {
        (node.cordoned, node.cordoned_by_us) = (false, false);
    }
    if matches!(next, Draining { .. }) && !node.labels.contains_key(UNBALANCED_LABEL) {
        set(node, UNBALANCED_LABEL, Some("true"));
        node.unbalanced_by_us = true;
    } else if next.is_at_rest() && std::mem::take(&mut node.unbalanced_by_us) {
        set(node, UNBALANCED_LABEL, None);
    }
    let taint = failing_health_checks();
    if matches!(next, Draining { .. }) && node.taints.iter().all(|it| it.key != taint.key) {
        node.taints.push(taint);
    } else if next.is_at_rest() {
        node.taints.retain(|it| *it != taint);
    }
}
