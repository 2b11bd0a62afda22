//! Stepping each node's machine, under the budget.

use std::{sync::Arc, time::Duration};

use reconvoy::{
    Access, Context, Edits, Input, Inputs, Item, Machine, Outcome, Output, Result, Rights, Turn,
    Verb,
};

use super::{
    Failure, HealthGate, NodeState, Plan, SKIP_ANNOTATION, drain, evidence,
    node_outcome::Account,
    node_step::{Seen, Step},
    node_writes,
    probe::{Prober, Probes},
    sight,
    transit::{Detail, Transit},
};
use crate::{
    ClusterNetwork,
    node_report::KUBELET_LABEL,
    observe::{Kinds, NodeView, Sources},
};

/// A kubelet reports a new boot before its pods. After this long it has reported those too, or the
/// control plane has given up on it and marked them as not Ready.
const BOOT: Duration = Duration::from_secs(60);
/// The pods that keep a node from being drained are not watched.
const RECHECK: Duration = Duration::from_secs(20);

pub(super) struct Nodes {
    sources: Sources,
    plan: Arc<Plan>,
    edits: Edits<NodeView>,
    probes: Probes,
    evictions: Access,
    gate: Option<Arc<dyn HealthGate>>,
}

impl Nodes {
    pub(super) fn declare(
        kinds: &Kinds,
        plan: &Output<Plan>,
        gate: Option<Arc<dyn HealthGate>>,
    ) -> Input<Self> {
        let evictions = Access::declare(Rights::on("", &["pods/eviction"], &[Verb::Create]));
        (kinds.sources(), plan, Edits::declare(&kinds.nodes), Probes::declare(), evictions)
            .given_as(move |(sources, plan, edits, probes, evictions)| Self {
                sources,
                plan,
                edits,
                probes,
                evictions,
                gate: gate.clone(),
            })
    }

    pub(super) async fn reconcile(
        self,
        network: Arc<ClusterNetwork>,
        node: Item<NodeView>,
        context: Context,
    ) -> Result<Outcome> {
        let (plan, node, context) = (&*self.plan, &node, &context);
        let machine = match node.machine(context) {
            Ok(machine) if !node.skipped => machine,
            // A newer release has it somewhere on the way, so it keeps its slot.
            Err(unknown) if !node.skipped => {
                node.keep_slot();
                return Err(unknown);
            }
            _ => {
                let message = format!(
                    "is left as it is, and no change ends without it; remove its annotation {SKIP_ANNOTATION} to go on"
                );
                return Ok(Outcome::ready_with("Skipped", message));
            }
        };
        let state = machine.state();
        if state.holds_slot() {
            node.keep_slot();
        }
        let pods = &self.sources.pods_on(node.key(), plan).await?;
        let prober = Prober { probes: &self.probes, node, pods, context };
        let (seen, detail) = self.look(&network, state, &prober).await?;
        let step = state.step(&seen);
        let account = Account { plan, state, node, pods, seen: &seen, detail: &detail };
        let has_failed = matches!(step, Step::FallBack(_) | Step::Abandon);
        let failure = has_failed.then(|| Failure {
            state: state.name().into(),
            why: account
                .cause()
                .or(detail.awaited.as_ref().map(|it| format!("it waited in vain for {it}")))
                .unwrap_or("its time ran out".into()),
            generation: seen.generation,
            configuration: plan
                .reconfiguration()
                .filter(|_| step == Step::Abandon)
                .map(|it| it.stamp.clone()),
        });
        if has_failed && !evidence::confirm_failure(&self.sources, plan, pods).await? {
            return Ok(evidence::unconfirmed(context));
        }
        let (next, turn) = match step {
            Step::Begin(next) => {
                let turn = node.turn(plan.settings.pace.limit)?;
                self.may_begin(node, &next, context).await?;
                (next, Some(turn))
            }
            Step::Move(next) | Step::FallBack(next) => (next, None),
            Step::Abandon => {
                let stamp = |it: &Option<Failure>| it.as_ref().map(|it| it.configuration.clone());
                if stamp(&node.failure) != stamp(&failure) {
                    self.edits.edit(node, |it| it.failure = failure).await?;
                }
                return Ok(account.outcome(&Step::Await("kube-proxy's earlier settings")));
            }
            step => {
                if node.retry || node.labels.contains_key(KUBELET_LABEL) {
                    self.edits.edit(node, |it| node_writes::tidy(it, plan, state)).await?;
                }
                return Ok(account.outcome(&step));
            }
        };
        if !evidence::confirm_node(&self.sources, plan, (node.key(), pods), (state, &next)).await? {
            return Ok(evidence::unconfirmed(context));
        }
        self.advance(node, (&machine, &next), failure, turn, context).await?;
        Ok(Outcome::waiting(next.name(), "has just begun"))
    }

    /// Stores a state together with its labels and its cordon, in one write.
    async fn advance(
        &self,
        node: &Item<NodeView>,
        (machine, next): (&Machine<NodeState>, &NodeState),
        failure: Option<Failure>,
        turn: Option<Turn>,
        context: &Context,
    ) -> Result<()> {
        use NodeState::{AtRest, Kpr, Retreating};
        let (state, stored) = (machine.state(), Some(next.clone()).filter(|it| *it != AtRest));
        let edit = self
            .edits
            .advance(node, (machine, stored), |it| node_writes::enter(it, state, next, failure));
        match (turn, state, next) {
            (Some(turn), ..) => context.commit(turn.begin(edit)).await?,
            // Without its labels a node follows the default, which must still be that of the plan.
            (_, Retreating { .. }, AtRest) | (_, AtRest, Kpr { .. }) => {
                context.commit(edit).await?
            }
            _ => edit.await?,
        }
        let (from, to) = (state.name(), next.name());
        if from != to {
            // The time keeps it apart from the same move in an earlier switch.
            let at = humantime::format_rfc3339_seconds(context.now());
            context.event(node, to, &format!("goes from {from} to {to} at {at}")).await;
        }
        Ok(())
    }

    async fn look(
        &self,
        network: &ClusterNetwork,
        state: &NodeState,
        prober: &Prober<'_>,
    ) -> Result<(Seen, Detail)> {
        let plan = &*self.plan;
        let Prober { node, pods, context, .. } = *prober;
        let mut seen = Seen {
            generation: network.metadata.generation.unwrap_or(0),
            has_just_booted: plan.settings.kube_proxy.on_host
                && !node.boot.is_empty()
                && !context.has_lasted(&node.boot, BOOT),
            ..sight::see(plan, state, node, pods)
        };
        if state.holds_slot() {
            let detail = Transit {
                plan,
                state,
                prober,
                evictions: &self.evictions,
                gate: self.gate.as_deref(),
            }
            .follow(&mut seen, context)
            .await?;
            return Ok((seen, detail));
        }
        if plan.image.is_some() && !plan.is_idle() {
            prober.clear(false).await?;
        }
        // A restart is never held up for this, since the workers may be waiting for it.
        let is_last = node.is_control_plane()
            && plan.settings.pace.nodes.selects_all()
            && (seen.outdated.is_empty() || plan.reconfiguration().is_some());
        seen.eligible &= !(is_last
            && seen.kubelet_due.is_none()
            && sight::workers_have_work(&self.sources, plan).await?);
        Ok((seen, Detail::default()))
    }

    /// Fails if the node is about to be cordoned for a drain that could not end.
    async fn may_begin(
        &self,
        node: &Item<NodeView>,
        next: &NodeState,
        context: &Context,
    ) -> Result<()> {
        if !matches!(next, NodeState::Draining { .. }) {
            return Ok(());
        }
        let pace = &self.plan.settings.pace;
        match drain::obstacles(&self.sources.client(), Some(node.key()), pace).await?.first() {
            Some(why) => {
                context.recheck_after(RECHECK);
                Err(Outcome::blocked("Undrainable", format!("cannot be drained, since {why}"))
                    .into())
            }
            None => Ok(()),
        }
    }
}
