//! What is known of one node, and what that means under the cluster's orders.

use std::time::Duration;

use super::{
    node_state::{Evidence, NodeState, NodeState::*, Timeout},
    orders::{Cni, Orders, Proof},
    routing::{Placement, Profile, Router},
    stage::Stage,
};

/// How long a router may be Ready before it routes. It stands in where no probe can tell.
pub(crate) const SETTLE: Duration = Duration::from_secs(20);
/// The same, and as long again as the control plane takes to notice a node that has lost power.
const SETTLE_BLIND: Duration = Duration::from_secs(80);

#[derive(Clone, Default)]
pub(crate) struct NodeFacts {
    pub(crate) ready: bool,
    /// By `rollout.nodeSelector`.
    pub(crate) selected: bool,
    pub(crate) is_control_plane: bool,
    /// Some worker has yet to finish this stage's switch.
    pub(crate) workers_have_work: bool,
    /// Its pods may still show as they were before a reboot.
    pub(crate) has_just_booted: bool,
    /// An administrator has asked for another try.
    pub(crate) retry: bool,
    /// The spec's generation when it failed, while it falls back for that.
    pub(crate) failed_in: Option<i64>,
    /// The UID of its agent's pod, and whether that is Ready and staying.
    pub(crate) agent: Option<(String, bool)>,
    /// A pod that its state replaces is still there, or Envoy is not Ready.
    pub(crate) has_unfit_pod: bool,
    /// The UIDs of its pods that only need a restart.
    pub(crate) outdated: Vec<String>,
    /// The kubelet settings that its node agent has yet to apply.
    pub(crate) kubelet_due: Option<String>,
    pub(crate) kube_proxy: KubeProxy,
    // The rest takes time or a request to find out, and is asked only of a node in transit.
    pub(crate) drained: bool,
    pub(crate) gate_objects: bool,
    pub(crate) soaked: bool,
    /// It has passed its [trial](Seen::trial).
    pub(crate) proven: bool,
    /// A pod keeps crashing, or its probes keep failing.
    pub(crate) is_failing: bool,
    pub(crate) timed_out: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct KubeProxy {
    /// Whatever steers it has acted on the node's labels. A node agent may be behind, or missing.
    pub(crate) follows: bool,
    /// Its DaemonSet lacks our affinity.
    pub(crate) is_everywhere: bool,
    pub(crate) present: bool,
    pub(crate) serves: bool,
    pub(crate) stray: Option<Stray>,
    /// It runs in a mode whose rules have to go.
    pub(crate) needs_sweeping: bool,
    pub(crate) cleaned: bool,
    pub(crate) has_clean_up_pod: bool,
}

/// Why a host service runs on a node that excludes it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stray {
    /// Someone has started it again.
    Restarted,
    /// The node rebooted before it was stopped.
    Rebooted,
}

/// One node, with all that its next step depends on.
pub(crate) struct Seen<'a> {
    pub(crate) orders: &'a Orders,
    pub(crate) state: &'a NodeState,
    pub(crate) facts: NodeFacts,
}

impl Seen<'_> {
    pub(super) fn stage(&self) -> Stage {
        self.orders.course.stage
    }

    /// The profile that its next agent would start with.
    pub(crate) fn profile(&self) -> Profile {
        self.state.labels().profile.unwrap_or(self.stage().default_profile())
    }

    /// Whether pods get a network there, as far as that is ours to know.
    pub(crate) fn has_network(&self) -> bool {
        self.orders.wishes.cni != Cni::Cilium || matches!(self.facts.agent, Some((_, true)))
    }

    pub(super) fn agent_serves(&self) -> bool {
        !self.orders.switches_agents() || self.has_network()
    }

    /// Whether the agent's pod is another than the one to replace.
    pub(super) fn has_new_agent(&self) -> bool {
        let both = self.state.pods_to_replace().first().zip(self.facts.agent.as_ref());
        both.is_some_and(|(old, (uid, _))| uid != old)
    }

    pub(crate) fn is_healthy(&self) -> bool {
        let (Self { orders, state, facts }, stage) = (self, self.stage());
        let expects_kube_proxy = (stage.is_under_way() || orders.restarts_kube_proxy)
            && stage != Stage::Unknown
            && stage.placement() != Placement::Parked
            && !state.labels().excludes_kube_proxy
            && facts.kube_proxy.follows;
        let has_its_pods = match state {
            // A broken agent must not keep kube-proxy away.
            StartingProxy => facts.kube_proxy.serves,
            _ if facts.has_unfit_pod || !self.has_network() => false,
            _ => facts.kube_proxy.serves || !expects_kube_proxy,
        };
        facts.ready && !facts.gate_objects && has_its_pods
    }

    /// Whether it has been taken out of the selector while canaries go first.
    pub(super) fn is_recalled(&self) -> bool {
        self.stage() == Stage::Nodes && !self.facts.selected
    }

    /// Whether it is to end with kube-proxy, by whatever way it came.
    pub(super) fn goes_back(&self) -> bool {
        let is_the_goal =
            !self.stage().heads_for_replacement() && self.stage() != Stage::Reconfiguring;
        is_the_goal || self.is_recalled() || self.facts.failed_in.is_some()
    }

    /// It may be this very node's drain that has evicted Cilium's operator.
    pub(crate) fn may_start(&self) -> bool {
        self.orders.may_start
            && (!self.orders.lacks_operator || matches!(self.state, Draining { .. }))
    }

    /// Whether the crash of an agent, or else of kube-proxy, can be our fault. An agent crashes
    /// beside an intruder, and until kube-proxy is back if it reaches the API server by a Service.
    pub(crate) fn minds_crash(&self, is_agent: bool) -> bool {
        let is_excused = is_agent && *self.state == StartingProxy;
        self.facts.ready && !self.orders.course.has_intrusion() && !is_excused
    }

    /// Whether no other node may begin because of this one.
    pub(crate) fn halts(&self) -> bool {
        let Self { state, facts, .. } = self;
        facts.timed_out || facts.failed_in.is_some() || state.awaits(Evidence::Consent)
    }

    /// How long it may stay in its state, given the spec's timeout and soak.
    pub(crate) fn time_limit(&self, timeout: Duration, soak: Duration) -> Option<Duration> {
        match self.state.row().timeout {
            Timeout::Never => None,
            Timeout::Step => Some(timeout),
            Timeout::Soak => Some(timeout.saturating_add(soak)),
        }
    }

    /// How it has to prove that it routes, given the router that its state looks for: by a probe
    /// if there can be one, and by staying as it is for so long.
    pub(super) fn trial_of(&self, router: Router) -> (Option<Router>, Duration) {
        let wishes = &self.orders.wishes;
        // Someone else's CNI cannot be told from kube-proxy.
        let is_blurred = router == Router::Replacement && !self.orders.switches_agents();
        let router = if is_blurred { Router::Any } else { router };
        let can_probe = self.facts.failed_in.is_none() && self.has_network();
        let (probe, span) = match wishes.proof {
            Proof::Probe if can_probe && wishes.drains => (Some(router), Duration::ZERO),
            // No probe comes from outside, and an undrained node is still in its load balancers.
            Proof::Probe if can_probe => (Some(router), SETTLE),
            Proof::Probe => (None, SETTLE_BLIND),
            Proof::Waived | Proof::Impossible => (None, SETTLE),
        };
        (probe, if matches!(self.state, Restarting { .. }) { Duration::ZERO } else { span })
    }
}
