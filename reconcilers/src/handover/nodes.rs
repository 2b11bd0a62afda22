//! Stepping each node's machine, under the budget.

use std::{sync::Arc, time::Duration};

use reconvoy::{
    Claim, Context, FanOut, Found, Machine, Outcome, Patch, Result, Source, async_trait,
};
use serde_json::json;

use super::{
    CLEANING_LABEL, CORDON_ANNOTATION, FENCE_ANNOTATION, HealthGate, NodeState, PROFILE_LABEL,
    Plan, RETRY_ANNOTATION, SKIP_ANNOTATION, evidence,
    node_step::{Seen, Step},
    other_pods, sight,
};
use crate::{
    ClusterNetwork,
    cilium::Profile,
    node_report::{EXCLUDED, KUBE_PROXY_LABEL, KUBELET_LABEL, SEEN_IN_BOOT_ANNOTATION},
    observe::{NodeView, Sources},
};

/// A daemon's pod can be Ready before it routes anything, as kube-proxy's is.
const SYNC: Duration = Duration::from_secs(10);
/// A kubelet reports a new boot before its pods. After this long it has reported those too, or the
/// control plane has given up on it and marked them as not Ready.
const BOOT: Duration = Duration::from_secs(60);
const GATE_POLL: Duration = Duration::from_secs(5);

/// Whether the node has been written since it last needed its slot, by [`fence`] or with a state.
#[derive(Default)]
struct IsFenced(bool);

pub(super) struct Nodes {
    pub(super) sources: Sources,
    pub(super) gate: Option<Arc<dyn HealthGate>>,
}

#[async_trait]
impl FanOut<ClusterNetwork> for Nodes {
    type Item = NodeView;

    fn items(&self) -> Vec<Source<NodeView>> {
        vec![self.sources.nodes.clone()]
    }

    async fn reconcile(
        &self,
        network: &ClusterNetwork,
        node: &Found<NodeView>,
        context: &Context,
    ) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        if node.skipped {
            let message = format!(
                "is left as it is, and no change ends without it; remove its annotation {SKIP_ANNOTATION} to go on"
            );
            return Ok(Outcome::ready_with("Skipped", message));
        }
        let machine = match node.machine(context) {
            Ok(machine) => machine,
            // A newer release has it somewhere on the way, so it keeps its slot.
            Err(unknown) => return context.claim(Claim::InFlight).await.and(Err(unknown)),
        };
        let (state, pods) =
            (machine.state(), self.sources.pods_on(node.key(), &plan, context).await?);
        let mut seen = Seen {
            generation: network.metadata.generation.unwrap_or(0),
            has_just_booted: plan.settings.kube_proxy.on_host
                && !node.boot.is_empty()
                && !context.has_lasted(&node.boot, BOOT),
            ..sight::see(&plan, state, node, &pods)
        };
        let detail = if !state.holds_slot() {
            None
        } else {
            self.follow(&plan, state, node, &mut seen, context).await?
        };
        let step = state.step(&seen);
        let needs_slot = state.holds_slot() || matches!(step, Step::Begin(_));
        if needs_slot || !context.has_durable_slot().await? {
            context.memo(|it| *it = IsFenced(false));
        } else if !context.memo(|it: &mut IsFenced| it.0) {
            return fence(node, context).await;
        }
        let next = match step {
            Step::Begin(next) => {
                context.claim(Claim::Start(plan.settings.pace.limit)).await.map(|()| next)?
            }
            Step::Move(next) => next,
            step => {
                tidy(&plan, node, state, context).await?;
                return Ok(outcome(&plan, state, node, &seen, &step, detail));
            }
        };
        if !evidence::confirm_node(
            &self.sources,
            &plan,
            (node.key(), &pods),
            (state, &next),
            context,
        )
        .await?
        {
            return Ok(evidence::unconfirmed(context));
        }
        let outcome = Outcome::waiting(next.name(), "has just begun");
        advance(node, &machine, next, context).await?;
        context.memo(|it| *it = IsFenced(true));
        Ok(outcome)
    }
}

impl Nodes {
    /// Keeps the slot of a node in transit, and fills in what takes time or a request to see.
    /// Returns what it waits for, where that is known in more detail than its state says.
    async fn follow(
        &self,
        plan: &Plan,
        state: &NodeState,
        node: &Found<NodeView>,
        seen: &mut Seen,
        context: &Context,
    ) -> Result<Option<String>> {
        let pace = &plan.settings.pace;
        let is_soaking = matches!(state, NodeState::Soaking { .. });
        let limit =
            pace.timeout.saturating_add(if is_soaking { pace.soak } else { Duration::ZERO });
        seen.timed_out = !node.retry && context.has_lasted(&format!("{state:?}"), limit);
        context.claim(if halts(state, seen) { Claim::Failed } else { Claim::InFlight }).await?;

        let mut detail = node
            .report
            .as_ref()
            .and_then(|it| it.problem.as_ref())
            .map(|it| format!("its node agent, which says: {it}"));
        if matches!(state, NodeState::Draining { .. }) && seen.drains && seen.may_start {
            detail = other_pods::evict(node.key(), context).await?;
            seen.drained = detail.is_none();
        }
        if *state == NodeState::StartingProxy {
            seen.healthy = node.ready && seen.kube_proxy.serves;
        }
        // Someone else's CNI shows nothing of itself but its pods.
        let is_blind = matches!(state, NodeState::StartingKpr { .. }) && !seen.switches_agent;
        if is_blind && seen.healthy && plan.settings.external {
            detail = other_pods::unready_daemon(node.key(), context).await?;
            seen.healthy = detail.is_none();
            context.recheck_after(GATE_POLL);
        }
        let is_gated =
            is_soaking || matches!(state, NodeState::StartingKpr { .. } | NodeState::StartingProxy);
        if let Some(gate) = self.gate.as_ref().filter(|_| is_gated && seen.healthy) {
            let verdict = gate
                .check(node.key().name(), context)
                .await
                .unwrap_or_else(|error| Outcome::waiting("Failed", error.to_string()));
            seen.healthy = verdict.is_ready();
            detail = (!seen.healthy)
                .then(|| format!("the health gate, which says: {}", verdict.message()));
            context.recheck_after(GATE_POLL);
        }
        if is_soaking || is_blind || *state == NodeState::StartingProxy {
            let span = if is_soaking { pace.soak } else { SYNC };
            seen.settled = seen.healthy
                && context.has_lasted(&format!("settle {} {:?}", state.name(), seen.agent), span);
        }
        Ok(detail)
    }
}

fn halts(state: &NodeState, seen: &Seen) -> bool {
    seen.timed_out || matches!(state, NodeState::Retreating { .. })
}

fn outcome(
    plan: &Plan,
    state: &NodeState,
    node: &Found<NodeView>,
    seen: &Seen,
    step: &Step,
    detail: Option<String>,
) -> Outcome {
    let (name, problem) = (state.name(), node.report.as_ref().and_then(|it| it.problem.as_ref()));
    match step {
        Step::Await(what) if halts(state, seen) => Outcome::blocked(
            "Halted",
            format!(
                "is stuck in {name}, waiting for {}; `kubectl annotate node {} {RETRY_ANNOTATION}=true` tries again, and {SKIP_ANNOTATION}=true goes on without it",
                detail.as_deref().unwrap_or(what),
                node.key()
            ),
        ),
        Step::Await(what) => {
            Outcome::waiting(name, format!("waits for {}", detail.as_deref().unwrap_or(what)))
        }
        Step::Hold if !plan.settings.frozen => {
            Outcome::waiting("Held", sight::why_held(plan, node, seen))
        }
        _ if plan.settings.kube_proxy.on_host && node.report.is_none() => Outcome::ready_with(
            "NoAgent",
            "cannot follow a handover, since no Reconvoy agent reports from it",
        ),
        _ => Outcome::ready_with(
            name,
            problem.map(|it| format!("its node agent says: {it}")).unwrap_or_default(),
        ),
    }
}

/// Changes the node, so that a write which was sent under its slot cannot land once that is free.
async fn fence(node: &Found<NodeView>, context: &Context) -> Result<Outcome> {
    let annotations = json!({FENCE_ANNOTATION: (!node.fenced).then_some("true")});
    context.patch(node, Patch::Merge(json!({"metadata": {"annotations": annotations}}))).await?;
    // Once is enough, however many tries it takes to free the slot.
    context.memo(|it| *it = IsFenced(true));
    Ok(Outcome::waiting("Held", "gives back a turn that it did not take"))
}

/// Removes a word that has been acted on, and a label that no longer makes a difference.
async fn tidy(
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

/// Stores a state together with its labels and its cordon, in one write.
async fn advance(
    node: &Found<NodeView>,
    machine: &Machine<NodeState>,
    next: NodeState,
    context: &Context,
) -> Result<()> {
    let pins = next.pins();
    let labels = json!({
        PROFILE_LABEL: pins.profile.map(Profile::label),
        KUBE_PROXY_LABEL: pins.excludes_kube_proxy.then_some(EXCLUDED),
        CLEANING_LABEL: pins.cleans.then_some("true"),
    });
    let mut patch =
        json!({"metadata": {"labels": labels, "annotations": {RETRY_ANNOTATION: null}}});
    if let NodeState::Configuring { settings, .. } = &next {
        patch["metadata"]["labels"][KUBELET_LABEL] = json!(settings);
    }
    // It stays for as long as the node's agent may have yet to act on the label.
    if !matches!(next, NodeState::Overlap | NodeState::Readmitting) {
        patch["metadata"]["annotations"][SEEN_IN_BOOT_ANNOTATION] = json!(null);
    } else if !machine.state().pins().excludes_kube_proxy
        && node.report.is_some()
        && !node.boot.is_empty()
    {
        patch["metadata"]["annotations"][SEEN_IN_BOOT_ANNOTATION] = json!(node.boot);
    }
    let cordon = match &next {
        next if next.is_switching() && !node.cordoned && !machine.state().is_switching() => {
            Some(Some(true))
        }
        next if next.is_at_rest() && node.cordoned_by_us => Some(None),
        _ => None,
    };
    if let Some(cordon) = cordon {
        patch["spec"] = json!({"unschedulable": cordon});
        patch["metadata"]["annotations"][CORDON_ANNOTATION] = json!(cordon.map(|_| "true"));
    }
    context
        .advance_on(node, machine, Some(next).filter(|next| *next != NodeState::AtRest), patch)
        .await
}
