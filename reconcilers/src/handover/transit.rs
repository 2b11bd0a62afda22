//! Following a node in transit: whatever takes time or a request to see.

use std::time::Duration;

use reconvoy::{Access, Context, Found, Outcome, Result};

use super::{
    HealthGate, NodeState, Plan, drain,
    node_step::Seen,
    plan::Proof,
    probe::{Prober, Verdict},
};
use crate::{
    observe::{PodView, Role},
    on_node::Router,
};

/// How long a router may be Ready before it routes. It stands in where no probe can tell.
pub(super) const SETTLE: Duration = Duration::from_secs(20);
/// How long it takes the control plane to notice a node that has lost power.
const NOTICE: Duration = Duration::from_secs(60);
/// How long load balancers are given to stop sending to a node.
const UNBALANCING: Duration = Duration::from_secs(20);
/// A pod that has been crashing for this long will not come up.
const CRASHING: Duration = Duration::from_secs(90);
/// A reboot fails one probe, so it takes several to give up.
const FAILED_PROBES: usize = 3;
const GATE_POLL: Duration = Duration::from_secs(5);

pub(super) struct Transit<'a> {
    pub(super) plan: &'a Plan,
    pub(super) state: &'a NodeState,
    pub(super) prober: &'a Prober<'a>,
    pub(super) evictions: &'a Access,
    pub(super) gate: Option<&'a dyn HealthGate>,
}

/// What is known in more detail than a node's state says.
#[derive(Default)]
pub(super) struct Detail {
    pub(super) awaited: Option<String>,
    /// Why its last probe failed.
    pub(super) failed_probe: Option<String>,
}

fn is_crashing(pod: &Found<PodView>, state: &NodeState) -> bool {
    // An agent that reaches the API server through a Service crashes until kube-proxy is back.
    (pod.role == Role::KubeProxy || (pod.role == Role::Agent && *state != NodeState::StartingProxy))
        && !pod.serves()
        && !pod.deleting
        && (pod.trouble.is_some() || pod.restarts > 0)
}

impl Transit<'_> {
    /// Halts the rollout if the node has failed, and completes what is seen of it.
    pub(super) async fn follow(&self, seen: &mut Seen, context: &Context) -> Result<Detail> {
        let (Self { plan, state, .. }, node, mut detail) =
            (self, self.prober.node, Detail::default());
        let (pace, is_soaking) = (&plan.settings.pace, matches!(state, NodeState::Soaking { .. }));
        let limit =
            pace.timeout.saturating_add(if is_soaking { pace.soak } else { Duration::ZERO });
        seen.timed_out = !node.retry && context.has_lasted(&format!("{state:?}"), limit);
        if halts(state, seen) {
            node.halt_rollout();
        }

        detail.awaited = node
            .report
            .as_ref()
            .and_then(|it| it.problem.as_ref())
            .map(|it| format!("its node agent, which says: {it}"));
        if matches!(state, NodeState::Draining { .. }) && seen.drains && seen.may_start {
            let is_unbalanced = context.has_lasted("unbalancing", UNBALANCING)
                || !drain::has_load_balancers(
                    self.evictions,
                    &format!("{:?}", node.states),
                    context,
                )
                .await?;
            let evicted = drain::evict(self.evictions, node.key(), pace, context).await?;
            detail.awaited =
                evicted.or((!is_unbalanced).then(|| "load balancers to take it out".into()));
            seen.drained = detail.awaited.is_none();
        }
        let is_gated =
            is_soaking || matches!(state, NodeState::StartingKpr { .. } | NodeState::StartingProxy);
        if let Some(gate) = self.gate.filter(|_| is_gated && seen.healthy) {
            let verdict = gate
                .check(node.key().name(), context)
                .await
                .unwrap_or_else(|error| Outcome::waiting("Failed", error.to_string()));
            seen.healthy = verdict.is_ready();
            detail.awaited = (!seen.healthy)
                .then(|| format!("the health gate, which says: {}", verdict.message()));
            context.recheck_after(GATE_POLL);
        }
        seen.settled = is_soaking
            && seen.healthy
            && context.has_lasted(&format!("soak {:?}", seen.agent), pace.soak);

        let router = state.proof(seen);
        let failed_probes = self.prove(router, seen, &mut detail, context).await?;
        // Beside an uninvited kube-proxy an agent crashes through no fault of ours, and is slow to try again.
        let crashes = seen.round == seen.verified
            && node.ready
            && self.prober.pods.iter().any(|pod| {
                is_crashing(pod, state)
                    && context.has_lasted(&format!("crash {}", pod.uid()), CRASHING)
            });
        let is_unproven = !seen.healthy || (router.is_some() && !seen.proven);
        seen.has_failed = node.ready
            && (crashes || failed_probes >= FAILED_PROBES || (seen.timed_out && is_unproven));
        Ok(detail)
    }

    /// Looks for that router at work, if the state waits for one. Returns how many probes in a row have failed.
    async fn prove(
        &self,
        router: Option<Router>,
        seen: &mut Seen,
        detail: &mut Detail,
        context: &Context,
    ) -> Result<usize> {
        let Self { plan, state, prober, .. } = self;
        // A probe's pod gets no network from an agent that is down.
        let has_network = seen.failed_in.is_none()
            && (plan.cilium.is_none() || seen.agent.as_ref().is_some_and(|(_, serves)| *serves));
        let image = plan.image.as_ref().filter(|_| plan.proof == Proof::Probe && has_network);
        let is_restart = matches!(state, NodeState::Restarting { .. });
        // Where time stands in for a probe, nothing else would tell that the node has died meanwhile.
        let span =
            if plan.proof == Proof::Probe && !has_network { SETTLE + NOTICE } else { SETTLE };
        let has_settled = |seen: &Seen| {
            is_restart
                || context.has_lasted(
                    &format!("settle {state:?} {:?} {}", seen.agent, prober.node.boot),
                    span,
                )
        };
        let (Some(router), Some(image)) = (router, image) else {
            seen.proven = router.is_some() && has_settled(seen);
            if plan.image.is_some() {
                prober.clear(false).await?;
            }
            return Ok(0);
        };
        // No probe comes from outside, and the node of an undrained switch is still in its load balancers.
        let is_in_time = seen.drains || has_settled(seen);
        match prober.run(image, router).await? {
            Verdict::Passed => seen.proven = is_in_time,
            Verdict::Running(what) => detail.awaited = Some(what),
            Verdict::Failed(why, count) => {
                detail.failed_probe = Some(why);
                return Ok(count);
            }
        }
        Ok(0)
    }
}

/// Whether no other node may start because of this one.
pub(super) fn halts(state: &NodeState, seen: &Seen) -> bool {
    seen.timed_out || seen.failed_in.is_some() || state.has_given_up()
}
