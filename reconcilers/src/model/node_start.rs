//! What a node at rest begins, and when.

use super::{
    node_facts::Seen,
    node_state::{NO_ROUND, NodeState, NodeState::*, Step},
    orders::Proof,
    stage::Stage::*,
};

impl Seen<'_> {
    pub(super) fn start(&self) -> Step {
        let Self { orders, state, facts } = self;
        // These only pin or unpin it as it is, so they need no slot.
        match (state, self.stage()) {
            (Kpr { .. }, Tidying | Replaced) => return Step::Move(AtRest),
            (AtRest, Pinning) if orders.prepared => {
                return Step::Move(Kpr { round: orders.course.verified });
            }
            // It may have joined in time to get the health ports, or too late for that.
            (AtRest, BackToOverlap)
                if orders.prepared && orders.delivered && !facts.kube_proxy.present =>
            {
                return Step::Move(Kpr { round: NO_ROUND });
            }
            (AtRest, BackToOff) if orders.delivered => return Step::Move(Late),
            _ => {}
        }
        let from = || Box::new(NodeState::clone(state));
        let (next, obstacle) = if !facts.outdated.is_empty() {
            // Its next agent would start without the replacement, which its present one may have.
            let restart = Restarting { replace: facts.outdated.clone(), from: from() };
            (if **state == Late { StartingProxy } else { restart }, None)
        } else if let Some(settings) = facts.kubelet_due.clone() {
            (Configuring { settings, from: from() }, None)
        } else if let Some(first) = self.switch_from(state) {
            let obstacle = self.obstacle_to(&first);
            (if orders.wishes.drains { Draining { from: from() } } else { first }, obstacle)
        } else {
            return Step::Rest;
        };
        self.why_held().or(obstacle).map_or(Step::Begin(next), Step::Hold)
    }

    /// The first state of the switch that lies before a node at rest, if any.
    pub(super) fn switch_from(&self, rest: &NodeState) -> Option<NodeState> {
        let (orders, proxy) = (self.orders, self.facts.kube_proxy);
        let (start, release) = (StartingKpr { replace: None }, ReleasingPorts { replace: None });
        // A parked DaemonSet's pod leaves anyway, and the agent may have the health ports already. A
        // host service leaves only once the replacement has been probed.
        let has_none_to_lose = orders.switches_agents() && !orders.wishes.on_host;
        let is_uninvited =
            orders.wishes.on_host && proxy.present && proxy.follows && orders.prepared;
        let is_ahead = matches!(self.stage(), Nodes | DefaultOverlap | Parking | DefaultFull);
        Some(match (rest, self.stage()) {
            (Kpr { .. }, Nodes) if self.is_recalled() => release,
            (Kpr { .. }, NodesBack | Proxy) => release,
            (Kpr { .. }, _) if is_ahead && proxy.stray.is_some() => start,
            (Kpr { round }, _) if is_ahead && *round != orders.course.round => Overlap,
            (AtRest | Late, Nodes | DefaultOverlap | Parking) => start,
            (AtRest, DefaultFull) if has_none_to_lose => Overlap,
            (AtRest, DefaultFull) => start,
            // A pod that comes back is counted as an intrusion instead.
            (AtRest, Tidying | Replaced) if is_uninvited => start,
            (AtRest, Reconfiguring) if proxy.needs_sweeping => start,
            (Late, NodesBack | Proxy) => StartingProxy,
            _ => return None,
        })
    }

    /// Whether `rollout.nodeSelector` lets a node go on from this rest. One that it has dropped
    /// may still go back.
    pub(super) fn is_selected(&self, rest: &NodeState) -> bool {
        self.facts.selected || (self.is_recalled() && matches!(rest, Kpr { .. }))
    }

    /// A node with a broken agent may still go back.
    pub(super) fn is_fit_for(&self, first: &NodeState) -> bool {
        let needs_agent = matches!(first, StartingKpr { .. } | Overlap);
        self.facts.kube_proxy.follows && (self.agent_serves() || !needs_agent)
    }

    /// Why it may begin no work of any kind.
    fn why_held(&self) -> Option<&'static str> {
        let Self { orders, state, facts } = self;
        // An agent's restart is not held up for the workers, since their switch waits for it.
        let is_switch = facts.kubelet_due.is_none()
            && (facts.outdated.is_empty() || orders.course.change().is_some_and(|it| !it.cleans));
        let is_last = orders.workers_first || (is_switch && facts.workers_have_work);
        first_of([
            (orders.wishes.paused, "waits, since spec.rollout.paused is set"),
            (orders.wishes.frozen, "waits for spec.cilium to be back"),
            (!self.is_selected(state), "is not selected by spec.rollout.nodeSelector"),
            (!facts.ready, "is not Ready"),
            (facts.is_control_plane && is_last, "waits, since workers go before the control plane"),
        ])
    }

    fn obstacle_to(&self, first: &NodeState) -> Option<&'static str> {
        let Self { orders, facts, .. } = self;
        let no_image = "cannot be probed; give the operator --probe-image, or add NoProbe to spec.rollout.accept";
        let rollout = "waits for Cilium's rollout, or for every kubelet to have one minor version";
        first_of([
            (!facts.kube_proxy.follows, "waits for its node agent to take the configuration"),
            (!orders.prepared, "waits for the profiles and kube-proxy's affinity"),
            (!self.may_start() && orders.wishes.proof == Proof::Impossible, no_image),
            (!self.may_start(), rollout),
            (!self.is_fit_for(first), "waits for its Cilium agent to be Ready"),
        ])
    }
}

fn first_of<const N: usize>(reasons: [(bool, &'static str); N]) -> Option<&'static str> {
    reasons.into_iter().find_map(|(holds, why)| holds.then_some(why))
}
