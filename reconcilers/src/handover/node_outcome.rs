//! What the status says of one node.

use reconvoy::{Found, Outcome};

use super::{
    NodeState, Plan, RETRY_ANNOTATION, SKIP_ANNOTATION,
    node_step::{Seen, Step},
    sight,
    transit::{Detail, halts},
};
use crate::{
    cilium::Profile,
    node_report::Placement,
    observe::{NodeView, PodView, Role},
};

pub(super) struct Account<'a> {
    pub(super) plan: &'a Plan,
    pub(super) state: &'a NodeState,
    pub(super) node: &'a Found<NodeView>,
    pub(super) pods: &'a [Found<PodView>],
    pub(super) seen: &'a Seen,
    pub(super) detail: &'a Detail,
}

impl Account<'_> {
    /// A pod of the network's that does not run, and where to look.
    fn broken_pod(&self) -> Option<String> {
        let pod = self
            .pods
            .iter()
            .filter(|it| it.role != Role::Probe && !it.deleting && !it.serves())
            .find(|it| it.trouble.is_some())?;
        let (key, trouble) = (pod.key(), pod.trouble.as_deref().unwrap_or_default());
        let how = if pod.phase == "Failed" { "has failed:" } else { "is in" };
        Some(format!(
            "the pod {key} {how} {trouble} (see `kubectl describe pod -n {} {}`)",
            key.namespace().unwrap_or_default(),
            key.name()
        ))
    }

    /// Whether neither router is known to work. What the API does not show gets the benefit of the doubt.
    fn is_unrouted(&self) -> bool {
        let Self { plan, seen, .. } = self;
        let profile = self.state.pins().profile.unwrap_or(plan.stage.default_profile());
        let by_cni = match plan.cilium {
            Some(_) => {
                profile != Profile::Off && seen.agent.as_ref().is_some_and(|(_, serves)| *serves)
            }
            None => {
                plan.settings.external
                    && (profile != Profile::Off || plan.stage.placement() == Placement::Parked)
            }
        };
        let is_known = plan.has_daemon_set
            || self.node.report.is_some()
            || (profile != Profile::Off && plan.cilium.is_some());
        is_known && !seen.kube_proxy.serves && (!by_cni || self.detail.failed_probe.is_some())
    }

    /// What is wrong with it, in a clause.
    pub(super) fn cause(&self) -> Option<String> {
        let is_down = (!self.node.ready).then(|| "the node is NotReady (see its kubelet)".into());
        is_down.or(self.broken_pod()).or(self.detail.failed_probe.clone())
    }

    fn troubles(&self) -> Vec<String> {
        let unrouted =
            (self.node.ready && self.is_unrouted()).then(|| "nothing routes its Services".into());
        self.cause().into_iter().chain(unrouted).collect()
    }

    pub(super) fn outcome(&self, step: &Step) -> Outcome {
        let (Self { plan, state, node, seen, .. }, name) = (self, self.state.name());
        let with_troubles = |first: String| {
            [first].into_iter().chain(self.troubles()).collect::<Vec<_>>().join("; ")
        };
        let awaited = |what: &str| self.detail.awaited.as_deref().unwrap_or(what).to_owned();
        match step {
            Step::Await(what) if halts(state, seen) => Outcome::blocked(
                "Halted",
                with_troubles(self.halted(&awaited(what))) + &self.remedy(),
            ),
            Step::Await(what) => {
                let waits = format!("waits for {}", awaited(what));
                // Between two routers' starts nothing may seem to route, and that is no news.
                Outcome::waiting(
                    name,
                    if self.cause().is_some() { with_troubles(waits) } else { waits },
                )
            }
            Step::Hold if !plan.settings.frozen => {
                Outcome::waiting("Held", with_troubles(sight::why_held(plan, node, seen).into()))
            }
            _ => self.at_rest(),
        }
    }

    fn halted(&self, awaited: &str) -> String {
        let name = self.state.name();
        match self.node.failure.as_ref().filter(|it| it.configuration.is_none()) {
            Some(failure) if self.state.has_given_up() && self.seen.healthy => {
                format!("has gone back, since in {} {}", failure.state, failure.why)
            }
            Some(failure) => format!(
                "is going back, since in {} {}; in {name} it waits for {awaited}",
                failure.state, failure.why
            ),
            None => format!("is stuck in {name}, waiting for {awaited}"),
        }
    }

    /// Skipping leaves a node as it is, so it is offered only where that is a fit state.
    fn remedy(&self) -> String {
        let is_fit = self.seen.kube_proxy.serves && self.troubles().is_empty();
        let skip = if is_fit {
            format!(", and {SKIP_ANNOTATION}=true goes on without it")
        } else {
            String::new()
        };
        format!(
            "; `kubectl annotate node {} {RETRY_ANNOTATION}=true` tries again{skip}",
            self.node.key()
        )
    }

    fn at_rest(&self) -> Outcome {
        let (Self { plan, node, .. }, troubles) = (self, self.troubles().join("; "));
        let problem = node.report.as_ref().and_then(|it| it.problem.as_ref());
        match () {
            () if plan.settings.kube_proxy.on_host && node.report.is_none() => Outcome::ready_with(
                "NoAgent",
                "cannot follow a handover, since no Reconvoy agent reports from it",
            ),
            () if !node.ready => Outcome::ready_with("NotReady", troubles),
            () if self.broken_pod().is_some() && !plan.is_idle() && !plan.settings.frozen => {
                Outcome::blocked("Unhealthy", troubles)
            }
            // Its pods may only have yet to start.
            () if !troubles.is_empty() => Outcome::ready_with(
                if self.is_unrouted() { "Unrouted" } else { "Unhealthy" },
                troubles,
            ),
            () => Outcome::ready_with(
                self.state.name(),
                problem.map(|it| format!("its node agent says: {it}")).unwrap_or_default(),
            ),
        }
    }
}
