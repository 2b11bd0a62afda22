//! What the status says of one node.

use reconvoy::{Found, Item, Outcome};

use crate::{
    api::names::{RETRY, Role, SKIP},
    model::{Cni, Evidence, Failure, Placement, Profile, Seen, Step},
    observe::{NodeView, PodView},
    spec::Plan,
};

/// A node, with more detail than the model needs.
pub(super) struct Account<'a> {
    pub(super) plan: &'a Plan,
    pub(super) node: &'a Item<NodeView>,
    pub(super) pods: &'a [Found<PodView>],
    pub(super) seen: Seen<'a>,
    pub(super) awaited: Option<String>,
    /// Why its last probe failed.
    pub(super) failed_probe: Option<String>,
}

impl Account<'_> {
    /// A pod of the network's that does not run, and where to look.
    fn broken_pod(&self) -> Option<String> {
        let mut down =
            self.pods.iter().filter(|it| it.role != Role::Probe && !it.deleting && !it.serves);
        let (pod, trouble) = down.find_map(|it| Some((it, it.trouble.as_ref()?)))?;
        let (key, how) = (pod.key(), if pod.phase == "Failed" { "has failed:" } else { "is in" });
        let command = format!("kubectl describe pod -n {} {}", key.namespace()?, key.name());
        Some(format!("the pod {key} {how} {trouble} (see `{command}`)"))
    }

    /// Whether neither router is known to work. What the API does not show may well work.
    fn is_unrouted(&self) -> bool {
        let (Self { plan, seen, .. }, replaces) = (self, self.seen.profile() != Profile::Off);
        let by_cni = match plan.orders.wishes.cni {
            Cni::Cilium => replaces && seen.has_network(),
            Cni::External => replaces || plan.stage().placement() == Placement::Parked,
            Cni::Unnamed => false,
        };
        let is_known = plan.orders.has_daemon_set
            || self.node.report.is_some()
            || (replaces && plan.cilium.is_some());
        is_known && !seen.facts.kube_proxy.serves && (!by_cni || self.failed_probe.is_some())
    }

    /// What is wrong with it, in a clause.
    fn cause(&self) -> Option<String> {
        let is_down = (!self.node.ready).then(|| "the node is NotReady (see its kubelet)".into());
        is_down.or(self.broken_pod()).or(self.failed_probe.clone())
    }

    pub(super) fn failure(&self) -> Failure {
        let in_vain = self.awaited.as_ref().map(|it| format!("it waited in vain for {it}"));
        let why = self.cause().or(in_vain).unwrap_or("its time ran out".into());
        let (state, generation) =
            (self.seen.state.name().into(), self.plan.orders.wishes.generation);
        Failure { state, why, generation, configuration: None }
    }

    /// These words, and then all that is wrong.
    fn with_troubles(&self, first: Option<String>) -> String {
        let unrouted =
            (self.node.ready && self.is_unrouted()).then(|| "nothing routes its Services".into());
        [first, self.cause(), unrouted].into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    pub(super) fn outcome(&self, step: &Step) -> Outcome {
        match step {
            Step::Await(what) => {
                let (what, name) =
                    (self.awaited.as_deref().unwrap_or(what), self.seen.state.name());
                match self.cause() {
                    _ if self.seen.halts() => self.halted(what),
                    // Between two routers' starts nothing may seem to route, and that is no news.
                    None => waiting!(name, "waits for {what}"),
                    _ => Outcome::waiting(
                        name,
                        self.with_troubles(Some(format!("waits for {what}"))),
                    ),
                }
            }
            Step::Hold(_) if self.plan.settings.frozen => self.at_rest(),
            Step::Hold(_) if self.plan.on_host() && self.node.report.is_none() => {
                let why = "cannot follow, since no Reconvoy agent reports from it; install one";
                Outcome::waiting("Held", self.with_troubles(Some(why.into())))
            }
            Step::Hold(why) => Outcome::waiting("Held", self.with_troubles(Some((*why).into()))),
            _ => self.at_rest(),
        }
    }

    fn halted(&self, awaited: &str) -> Outcome {
        let (Self { seen, node, .. }, name) = (self, self.seen.state.name());
        let failure = node.failure.as_ref().filter(|it| it.configuration.is_none());
        let is_back = seen.state.awaits(Evidence::Consent) && seen.is_healthy();
        let story = match failure.map(|it| format!("since in {} {}", it.state, it.why)) {
            Some(since) if is_back => format!("has gone back, {since}"),
            Some(since) => format!("is going back, {since}; in {name} it waits for {awaited}"),
            None => format!("is stuck in {name}, waiting for {awaited}"),
        };
        let mut remedy = format!("`kubectl annotate node {} {RETRY}=true` tries again", node.key());
        // Skipping leaves a node as it is, so it is offered only where that is a fit state.
        if seen.facts.kube_proxy.serves && self.with_troubles(None).is_empty() {
            remedy += &format!(", and {SKIP}=true goes on without it");
        }
        blocked!("Halted", "{}; {remedy}", self.with_troubles(Some(story)))
    }

    fn at_rest(&self) -> Outcome {
        let (Self { plan, node, .. }, troubles) = (self, self.with_troubles(None));
        let is_ours = !plan.is_idle() && !plan.settings.frozen;
        match node.problem() {
            _ if plan.on_host() && node.report.is_none() => {
                ready!(
                    "NoAgent",
                    "cannot follow a handover, since no Reconvoy agent reports from it"
                )
            }
            _ if !node.ready => Outcome::ready_with("NotReady", troubles),
            _ if is_ours && self.broken_pod().is_some() => Outcome::blocked("Unhealthy", troubles),
            // Its pods may only have yet to start.
            _ if self.is_unrouted() => Outcome::ready_with("Unrouted", troubles),
            _ if !troubles.is_empty() => Outcome::ready_with("Unhealthy", troubles),
            Some(problem) => ready!(self.seen.state.name(), "its node agent says: {problem}"),
            None => Outcome::ready_with(self.seen.state.name(), ""),
        }
    }
}
