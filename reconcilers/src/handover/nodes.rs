//! Stepping each node's machine, under the budget.

use std::{sync::Arc, time::Duration};

use reconvoy::{Claim, Context, FanOut, Found, Outcome, Result, Source, async_trait};

use super::{
    Failure, HealthGate, NodeState, Plan, SKIP_ANNOTATION, drain, evidence,
    node_outcome::Account,
    node_step::{Seen, Step},
    node_writes,
    probe::{ProbeService, Prober},
    sight,
    transit::{Detail, Transit},
};
use crate::{
    ClusterNetwork,
    observe::{NodeView, Sources},
};

/// A kubelet reports a new boot before its pods. After this long it has reported those too, or the
/// control plane has given up on it and marked them as not Ready.
const BOOT: Duration = Duration::from_secs(60);
/// The pods that keep a node from being drained are not watched.
const RECHECK: Duration = Duration::from_secs(20);

/// Whether the node has been written since it last needed its slot, by a fence or with a state.
#[derive(Default)]
struct IsFenced(bool);

pub(super) struct Nodes {
    pub(super) sources: Sources,
    pub(super) probes: Source<ProbeService>,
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
        let machine = match node.machine(context) {
            Ok(machine) if !node.skipped => machine,
            // A newer release has it somewhere on the way, so it keeps its slot.
            Err(unknown) if !node.skipped => {
                return context.claim(Claim::InFlight).await.and(Err(unknown));
            }
            _ => {
                let message = format!(
                    "is left as it is, and no change ends without it; remove its annotation {SKIP_ANNOTATION} to go on"
                );
                return Ok(Outcome::ready_with("Skipped", message));
            }
        };
        let (state, pods) =
            (machine.state(), &self.sources.pods_on(node.key(), &plan, context).await?);
        let prober = Prober { sources: &self.sources, services: &self.probes, node, pods, context };
        let (seen, detail) = self.look(network, &plan, state, &prober).await?;
        let step = state.step(&seen);
        let needs_slot = state.holds_slot() || matches!(step, Step::Begin(_));
        if needs_slot || !context.has_durable_slot().await? {
            context.memo(|it| *it = IsFenced(false));
        } else if !context.memo(|it: &mut IsFenced| it.0) {
            node_writes::fence(node, context).await?;
            // Once is enough, however many tries it takes to free the slot.
            context.memo(|it| *it = IsFenced(true));
            return Ok(Outcome::waiting("Held", "gives back a turn that it did not take"));
        }

        let account = Account { plan: &plan, state, node, pods, seen: &seen, detail: &detail };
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
        if has_failed && !evidence::confirm_failure(&self.sources, &plan, pods, context).await? {
            return Ok(evidence::unconfirmed(context));
        }
        let next = match step {
            Step::Begin(next) => {
                context.claim(Claim::Start(plan.settings.pace.limit)).await?;
                may_begin(&plan, node, &next, context).await.map(|()| next)?
            }
            Step::Move(next) | Step::FallBack(next) => next,
            Step::Abandon => {
                if let Some(failure) = failure.filter(|new| {
                    node.failure.as_ref().is_none_or(|it| it.configuration != new.configuration)
                }) {
                    node_writes::record(node, &failure, context).await?;
                }
                return Ok(account.outcome(&Step::Await("kube-proxy's earlier settings")));
            }
            step => {
                node_writes::tidy(&plan, node, state, context).await?;
                return Ok(account.outcome(&step));
            }
        };
        if !evidence::confirm_node(
            &self.sources,
            &plan,
            (node.key(), pods),
            (state, &next),
            context,
        )
        .await?
        {
            return Ok(evidence::unconfirmed(context));
        }
        let outcome = Outcome::waiting(next.name(), "has just begun");
        node_writes::advance(node, &machine, next, failure, context).await?;
        context.memo(|it| *it = IsFenced(true));
        Ok(outcome)
    }
}

impl Nodes {
    async fn look(
        &self,
        network: &ClusterNetwork,
        plan: &Plan,
        state: &NodeState,
        prober: &Prober<'_>,
    ) -> Result<(Seen, Detail)> {
        let Prober { node, pods, context, .. } = *prober;
        let mut seen = Seen {
            generation: network.metadata.generation.unwrap_or(0),
            has_just_booted: plan.settings.kube_proxy.on_host
                && !node.boot.is_empty()
                && !context.has_lasted(&node.boot, BOOT),
            ..sight::see(plan, state, node, pods)
        };
        if state.holds_slot() {
            let detail = Transit { plan, state, prober, gate: self.gate.as_deref() }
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
            && sight::workers_have_work(&self.sources, plan, context).await?);
        Ok((seen, Detail::default()))
    }
}

/// Fails if the node is about to be cordoned for a drain that could not end.
async fn may_begin(
    plan: &Plan,
    node: &Found<NodeView>,
    next: &NodeState,
    context: &Context,
) -> Result<()> {
    if !matches!(next, NodeState::Draining { .. }) {
        return Ok(());
    }
    match drain::obstacles(&context.client(), Some(node.key()), &plan.settings.pace).await?.first()
    {
        Some(why) => {
            context.recheck_after(RECHECK);
            Err(Outcome::blocked("Undrainable", format!("cannot be drained, since {why}")).into())
        }
        None => Ok(()),
    }
}
