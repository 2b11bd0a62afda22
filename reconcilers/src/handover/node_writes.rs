//! What is written to a Node: its state, and the labels and cordon that go with that.

use super::{CLEANING_LABEL, Failure, NodeState, PROFILE_LABEL, Plan};
use crate::{
    cilium::Profile,
    node_report::{EXCLUDED, KUBE_PROXY_LABEL, KUBELET_LABEL, WANTED},
    observe::NodeView,
};

/// Cloud controllers and MetalLB send nothing to a node with this label.
const UNBALANCED_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

fn set_label(node: &mut NodeView, key: &str, value: Option<&str>) {
    match value {
        Some(value) => node.labels.insert(key.into(), value.into()),
        None => node.labels.remove(key),
    };
}

/// Removes a word that has been acted on, and a label that no longer makes a difference.
pub(super) fn tidy(node: &mut NodeView, plan: &Plan, state: &NodeState) {
    let settled = node
        .report
        .as_ref()
        .and_then(|it| it.settled.as_ref().filter(|_| it.kubelet == it.settled));
    let is_spent = |label: &String| {
        Some(label) == settled
            || plan.settings.kubelet.as_ref().is_some_and(|it| it.settings.id() != *label)
    };
    if state.is_at_rest()
        && settled.is_some()
        && node.labels.get(KUBELET_LABEL).is_some_and(is_spent)
    {
        node.labels.remove(KUBELET_LABEL);
    }
    node.retry = false;
}

/// Gives a node the labels and the cordon of its next state. With a failure, it goes back for that.
pub(super) fn enter(
    node: &mut NodeView,
    state: &NodeState,
    next: &NodeState,
    failure: Option<Failure>,
) {
    let is_tried_again = next.is_at_rest() || (state.has_given_up() && !next.has_given_up());
    let earlier = node.failure.take().filter(|it| it.configuration.is_none() && !is_tried_again);
    (node.failure, node.retry) = (failure.or(earlier), false);

    let pins = next.pins();
    let is_wanted = pins.profile.is_some()
        && (node.failure.is_some()
            || node.labels.get(KUBE_PROXY_LABEL).is_some_and(|it| it == WANTED));
    let kube_proxy =
        if pins.excludes_kube_proxy { Some(EXCLUDED) } else { is_wanted.then_some(WANTED) };
    set_label(node, PROFILE_LABEL, pins.profile.map(Profile::label));
    set_label(node, KUBE_PROXY_LABEL, kube_proxy);
    set_label(node, CLEANING_LABEL, pins.cleans.then_some("true"));
    if let NodeState::Configuring { settings, .. } = next {
        set_label(node, KUBELET_LABEL, Some(settings));
    }
    // It stays for as long as the node's agent may have yet to act on the label.
    if !matches!(next, NodeState::Overlap | NodeState::Readmitting) {
        node.seen_in_boot = None;
    } else if !state.pins().excludes_kube_proxy && node.report.is_some() && !node.boot.is_empty() {
        node.seen_in_boot = Some(node.boot.clone());
    }

    if next.is_switching() && !node.cordoned && !state.is_switching() {
        (node.cordoned, node.cordoned_by_us) = (true, true);
    } else if next.is_at_rest() && node.cordoned_by_us {
        (node.cordoned, node.cordoned_by_us) = (false, false);
    }
    if matches!(next, NodeState::Draining { .. }) && !node.labels.contains_key(UNBALANCED_LABEL) {
        set_label(node, UNBALANCED_LABEL, Some("true"));
        node.unbalanced_by_us = true;
    } else if next.is_at_rest() && std::mem::take(&mut node.unbalanced_by_us) {
        set_label(node, UNBALANCED_LABEL, None);
    }
}
