//! Following a node in transit: the facts that take time or a request to find out.

use std::{sync::Arc, time::Duration};

use reconvoy::{Context, Found, Result};

use super::{gate::HealthGate, status::Account};
use crate::{
    api::names::Role,
    effects::{
        drain::Drain,
        probe::{Probes, Verdict},
    },
    model::Evidence,
    observe::PodView,
    support::macros::constant,
};

/// A pod that has been crashing for this long will not come up.
const CRASHING: Duration = Duration::from_secs(90);
/// A reboot fails one probe, so it takes several to give up.
const FAILED_PROBES: usize = 3;
const GATE_POLL: Duration = Duration::from_secs(5);

inputs! {
    pub(super) struct Transit(gate: Option<Arc<dyn HealthGate>>) {
        probes: Probes = Probes::declare(),
        pub(super) drain: Drain = Drain::declare(),
        gate: Option<Arc<dyn HealthGate>> = constant(gate),
    }
}

impl Transit {
    /// Completes what is known of a node, and halts the rollout if it has failed.
    pub(super) async fn follow(&self, account: &mut Account<'_>, context: &Context) -> Result<()> {
        let Account { plan, node, pods, seen, awaited, .. } = account;
        let (state, pace) = (seen.state, &plan.settings.pace);
        if !state.holds_slot() {
            let may_have_probes = plan.image.is_some() && !plan.is_idle();
            return if may_have_probes { self.probes.clear(node, context).await } else { Ok(()) };
        }
        let limit = seen.time_limit(pace.timeout, pace.soak).filter(|_| !node.retry);
        seen.facts.timed_out =
            limit.is_some_and(|it| context.has_lasted(&format!("{state:?}"), it));
        if seen.halts() {
            node.halt_rollout();
        }
        *awaited = node.problem().map(|it| format!("its node agent, which says: {it}"));
        if state.awaits(Evidence::Drained) && pace.drain && seen.may_start() {
            *awaited = self.drain.run(node, pace, context).await?;
            seen.facts.drained = awaited.is_none();
        }
        if let Some(gate) =
            self.gate.as_ref().filter(|_| state.awaits(Evidence::Gate) && seen.is_healthy())
        {
            let objection = match gate.check(node.key().name(), context).await {
                Ok(verdict) => (!verdict.is_ready()).then(|| verdict.message().to_owned()),
                Err(error) => Some(error.to_string()),
            };
            *awaited = objection.map(|it| format!("the health gate, which says: {it}"));
            seen.facts.gate_objects = awaited.is_some();
            context.recheck_after(GATE_POLL);
        }
        seen.facts.soaked = state.awaits(Evidence::Soaked)
            && seen.is_healthy()
            && context.has_lasted(&format!("soak {:?}", seen.facts.agent), pace.soak);
        let crashes = |pod: &Found<PodView>| {
            matches!(pod.role, Role::Agent | Role::KubeProxy)
                && !(pod.serves || pod.deleting)
                && (pod.trouble.is_some() || pod.restarts > 0)
                && seen.minds_crash(pod.role == Role::Agent)
                && context.has_lasted(&format!("crash {}", pod.uid()), CRASHING)
        };
        seen.facts.is_failing = pods.iter().any(crashes);
        self.try_out(account, context).await
    }

    /// Looks for a router at work, if the state waits for that.
    async fn try_out(&self, account: &mut Account<'_>, context: &Context) -> Result<()> {
        let Account { plan, node, pods, seen, awaited, failed_probe } = account;
        let trial = seen.trial();
        let label = || format!("settle {:?} {:?} {}", seen.state, seen.facts.agent, node.boot);
        seen.facts.proven = trial.is_some_and(|(_, span)| context.has_lasted(&label(), span));
        let Some(image) = &plan.image else { return Ok(()) };
        let Some((Some(router), _)) = trial else { return self.probes.clear(node, context).await };
        match self.probes.run((node, pods), (image, router), context).await? {
            Verdict::Passed => return Ok(()),
            Verdict::Running(what) => *awaited = Some(what),
            Verdict::Failed(why, count) => {
                *failed_probe = Some(why);
                seen.facts.is_failing |= count >= FAILED_PROBES;
            }
        }
        seen.facts.proven = false;
        Ok(())
    }
}
