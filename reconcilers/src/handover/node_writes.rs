//! What is written to a Node: its state, and the labels and cordon that go with that.

use reconvoy::{Context, Found, Machine, Patch, Result};
use serde_json::json;

use super::{
    CLEANING_LABEL, CORDON_ANNOTATION, FENCE_ANNOTATION, Failure, NodeState, PROFILE_LABEL, Plan,
    RETRY_ANNOTATION, UNBALANCED_ANNOTATION,
};
use crate::{
    cilium::Profile,
    node_report::{EXCLUDED, KUBE_PROXY_LABEL, KUBELET_LABEL, SEEN_IN_BOOT_ANNOTATION, WANTED},
    observe::NodeView,
};

/// Cloud controllers and MetalLB send nothing to a node with this label.
const UNBALANCED_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// Changes the node, so that a write which was sent under its slot cannot land once that is free.
pub(super) async fn fence(node: &Found<NodeView>, context: &Context) -> Result<()> {
    let annotations = json!({FENCE_ANNOTATION: (!node.fenced).then_some("true")});
    context.patch(node, Patch::Merge(json!({"metadata": {"annotations": annotations}}))).await
}

pub(super) async fn record(
    node: &Found<NodeView>,
    failure: &Failure,
    context: &Context,
) -> Result<()> {
    let annotations = json!({Failure::ANNOTATION: json!(failure).to_string()});
    context.patch(node, Patch::Merge(json!({"metadata": {"annotations": annotations}}))).await
}

/// Removes a word that has been acted on, and a label that no longer makes a difference.
pub(super) async fn tidy(
    plan: &Plan,
    node: &Found<NodeView>,
    state: &NodeState,
    context: &Context,
) -> Result<()> {
    let settled = node
        .report
        .as_ref()
        .and_then(|it| it.settled.as_ref().filter(|_| it.kubelet == it.settled));
    let is_spent = |label: &String| {
        Some(label) == settled
            || plan.settings.kubelet.as_ref().is_some_and(|it| it.settings.id() != *label)
    };
    let is_redundant = state.is_at_rest()
        && settled.is_some()
        && node.labels.get(KUBELET_LABEL).is_some_and(is_spent);
    let mut metadata = json!({"annotations": {RETRY_ANNOTATION: null, FENCE_ANNOTATION: null}});
    if is_redundant {
        metadata["labels"] = json!({KUBELET_LABEL: null});
    }
    match is_redundant || node.retry || node.fenced {
        true => context.patch(node, Patch::Merge(json!({"metadata": metadata}))).await,
        false => Ok(()),
    }
}

/// Stores a state together with its labels and its cordon, in one write. With a failure, it goes back for that.
pub(super) async fn advance(
    node: &Found<NodeView>,
    machine: &Machine<NodeState>,
    next: NodeState,
    failure: Option<Failure>,
    context: &Context,
) -> Result<()> {
    let (state, pins) = (machine.state(), next.pins());
    let is_tried_again = next.is_at_rest() || (state.has_given_up() && !next.has_given_up());
    let failure =
        failure.or(node.failure.clone().filter(|it| it.configuration.is_none() && !is_tried_again));
    let is_wanted = pins.profile.is_some()
        && (failure.is_some() || node.labels.get(KUBE_PROXY_LABEL).is_some_and(|it| it == WANTED));
    let labels = json!({
        PROFILE_LABEL: pins.profile.map(Profile::label),
        KUBE_PROXY_LABEL: if pins.excludes_kube_proxy { Some(EXCLUDED) } else { is_wanted.then_some(WANTED) },
        CLEANING_LABEL: pins.cleans.then_some("true"),
    });
    let mut patch = json!({"metadata": {"labels": labels, "annotations": {RETRY_ANNOTATION: null, Failure::ANNOTATION: failure.map(|it| json!(it).to_string())}}});
    if let NodeState::Configuring { settings, .. } = &next {
        patch["metadata"]["labels"][KUBELET_LABEL] = json!(settings);
    }
    // It stays for as long as the node's agent may have yet to act on the label.
    if !matches!(next, NodeState::Overlap | NodeState::Readmitting) {
        patch["metadata"]["annotations"][SEEN_IN_BOOT_ANNOTATION] = json!(null);
    } else if !state.pins().excludes_kube_proxy && node.report.is_some() && !node.boot.is_empty() {
        patch["metadata"]["annotations"][SEEN_IN_BOOT_ANNOTATION] = json!(node.boot);
    }
    let cordon = match &next {
        next if next.is_switching() && !node.cordoned && !state.is_switching() => Some(Some(true)),
        next if next.is_at_rest() && node.cordoned_by_us => Some(None),
        _ => None,
    };
    if let Some(cordon) = cordon {
        patch["spec"] = json!({"unschedulable": cordon});
        patch["metadata"]["annotations"][CORDON_ANNOTATION] = json!(cordon.map(|_| "true"));
    }
    let unbalanced = match &next {
        NodeState::Draining { .. } if !node.labels.contains_key(UNBALANCED_LABEL) => {
            Some(Some("true"))
        }
        next if next.is_at_rest() && node.unbalanced_by_us => Some(None),
        _ => None,
    };
    if let Some(unbalanced) = unbalanced {
        patch["metadata"]["labels"][UNBALANCED_LABEL] = json!(unbalanced);
        patch["metadata"]["annotations"][UNBALANCED_ANNOTATION] = json!(unbalanced);
    }
    let (from, to) = (state.name(), next.name());
    context
        .advance_on(node, machine, Some(next).filter(|next| *next != NodeState::AtRest), patch)
        .await?;
    if from != to {
        // The time keeps it apart from the same move in an earlier switch.
        let at = humantime::format_rfc3339_seconds(context.now());
        context.event(node, to, &format!("goes from {from} to {to} at {at}")).await;
    }
    Ok(())
}
