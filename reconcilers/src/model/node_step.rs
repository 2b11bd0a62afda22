//! A node's next step. Both directions pass through the overlap, so a node can reverse from
//! wherever it is.

use std::time::Duration;

use super::{
    node_facts::{Seen, Stray},
    node_state::{Evidence, Evidence::*, NodeState, NodeState::*, Step, WayBack},
    routing::{Profile, Router},
    stage::Stage,
};

/// In place of the agent to replace, after a reboot has restarted it. No pod has this UID.
const REBOOTED: &str = "none";

impl Seen<'_> {
    pub(crate) fn step(&self) -> Step {
        let Self { orders, state, facts } = self;
        if orders.course.steered && facts.kube_proxy.is_everywhere {
            return Step::Await("kube-proxy's return to be counted");
        }
        if let Some(next) = self.way_back().or_else(|| self.rescue()) {
            return Step::Move(next);
        }
        if state.is_at_rest() {
            return self.start();
        }
        let detour = || self.detour().or_else(|| self.choice_of_agent().map(Step::Move));
        self.fallback().or_else(detour).unwrap_or_else(|| match self.lacking() {
            Some(evidence) => Step::Await(evidence.into()),
            None => self.successor().map_or(Step::Await("the rollout to go on"), |it| self.go(it)),
        })
    }

    /// The probe to run and the time to wait, if proof that it routes is all that is lacking.
    pub(crate) fn trial(&self) -> Option<(Option<Router>, Duration)> {
        match self.lacking()? {
            Probe(router) if self.is_healthy() => Some(self.trial_of(router)),
            _ => None,
        }
    }

    fn go(&self, next: NodeState) -> Step {
        if self.state.holds_slot() { Step::Move(next) } else { Step::Begin(next) }
    }

    fn lacking(&self) -> Option<Evidence> {
        self.state.row().evidence.iter().copied().find(|it| !self.has(*it))
    }

    fn has(&self, evidence: Evidence) -> bool {
        let (Self { orders, state, facts }, proxy) = (self, self.facts.kube_proxy);
        match evidence {
            Drained => facts.drained || !orders.wishes.drains,
            Fit => self.successor().is_some_and(|first| self.is_fit_for(&first)),
            NewAgent => self.has(OldAgentGone) && self.agent_serves(),
            // The ports are free then, even if the new agent is broken.
            OldAgentGone => self.has_new_agent() || !orders.switches_agents(),
            AgentReady => self.agent_serves(),
            Healthy | Gate => self.is_healthy(),
            Steered => proxy.follows && (orders.prepared || !self.stage().is_under_way()),
            Booted => !facts.has_just_booted,
            Probe(_) => facts.proven,
            ProxyGone => !proxy.present,
            ProxyReady => proxy.serves,
            RulesGone => proxy.cleaned,
            CleanUpGone => !proxy.has_clean_up_pod,
            Configured => facts.kubelet_due.is_none(),
            Soaked => facts.soaked,
            Consent => {
                matches!(state, Retreating { generation, .. } | Reverting { generation, .. }
                    if facts.retry || *generation != orders.wishes.generation)
            }
        }
    }

    /// The state that follows once all evidence is in.
    fn successor(&self) -> Option<NodeState> {
        let (Self { orders, state, facts }, course) = (self, &self.orders.course);
        let soak = |then: &NodeState| Soaking { then: Box::new(then.clone()) };
        Some(match state {
            AtRest | Kpr { .. } | Late => return None,
            Restarting { from, .. } | Configuring { from, .. } => soak(from),
            Draining { from } => {
                self.switch_from(from).filter(|_| self.may_start() && self.is_selected(from))?
            }
            StartingKpr { .. } | Rescuing { .. } => Overlap,
            Overlap => match course.change() {
                Some(change) if change.self_cleaning && !orders.needs_stopgap() => Readmitting,
                Some(_) => Sweeping,
                None => TakingPorts { replace: None },
            },
            TakingPorts { .. } => Cleaning { round: course.round },
            Cleaning { round } => soak(&Kpr { round: *round }),
            Sweeping | ReleasingPorts { .. } => Readmitting,
            Readmitting | Reverting { .. } => StartingProxy,
            StartingProxy => match facts.failed_in {
                Some(generation) => Retreating { replace: None, generation },
                None if orders.switches_agents() => StoppingKpr { replace: None },
                None => soak(&AtRest),
            },
            StoppingKpr { .. } => soak(&AtRest),
            Soaking { then } => NodeState::clone(then),
            Retreating { .. } if self.stage().default_profile() == Profile::Off => AtRest,
            // Without its labels it would lose kube-proxy at once. It does not wait for Cilium's
            // rollout, which waits for its slot.
            Retreating { .. } => {
                let can_reverse = !matches!(self.stage(), Stage::Parking | Stage::Tidying);
                let will_reverse = can_reverse && orders.wishes.kube_proxy == Some(true);
                (orders.prepared && !will_reverse).then_some(StartingKpr { replace: None })?
            }
        })
    }

    /// The state in which it goes the other way, if it is heading away from its goal.
    fn way_back(&self) -> Option<NodeState> {
        let goes_forwards = !self.goes_back()
            && self.stage().heads_for_replacement()
            && self.stage().is_under_way()
            && self.orders.prepared
            && self.agent_serves();
        match self.state.row().way_back? {
            // The agent does not restart while kube-proxy is on its way out. A host service can stay.
            WayBack::ToProxy(_) if *self.state == Overlap && self.facts.kube_proxy.present => {
                (self.goes_back() && self.orders.wishes.on_host).then_some(Readmitting)
            }
            WayBack::ToProxy(next) => self.goes_back().then_some(next),
            WayBack::ToCilium(StartingKpr { .. }) if !self.may_start() => None,
            WayBack::ToCilium(next) => goes_forwards.then_some(next),
        }
    }

    /// An intruder has the ports for which the agent seems to be waiting.
    fn rescue(&self) -> Option<NodeState> {
        let Self { orders, state, facts } = self;
        let can_act = orders.awaits_repair() && orders.needs_profiles() && orders.has_profiles;
        let may_want_ports = match state {
            Overlap => self.stage().heads_for_replacement(),
            AtRest if self.stage() == Stage::BackToOverlap => true,
            Kpr { .. } => true,
            _ => self.profile() == Profile::Full,
        };
        let is_stuck = may_want_ports && facts.kube_proxy.serves && !self.agent_serves();
        (can_act && is_stuck && !matches!(state, Configuring { .. } | Draining { .. }))
            .then(|| Rescuing { replace: None, slot: state.holds_slot() })
    }

    /// The first step back to the last router that worked, if the node has failed and there is one.
    fn fallback(&self) -> Option<Step> {
        let (Self { orders, state, facts }, proxy) = (self, self.facts.kube_proxy);
        let is_overdue = facts.timed_out && (!self.is_healthy() || self.trial().is_some());
        let has_failed = facts.ready && (facts.is_failing || is_overdue);
        if !has_failed || facts.retry || facts.failed_in.is_some() {
            return None;
        }
        let (generation, is_current) = (orders.wishes.generation, facts.outdated.is_empty());
        let can_readmit = match self.stage() {
            _ if self.goes_back() => false,
            Stage::Nodes | Stage::DefaultOverlap => true,
            // A node agent starts no parked kube-proxy.
            Stage::Parking | Stage::DefaultFull => {
                orders.has_daemon_set && !orders.wishes.has_features
            }
            _ => false,
        };
        let has_agent = orders.switches_agents();
        let has_new_settings = orders.course.change().is_some() && !proxy.needs_sweeping;
        Some(Step::FallBack(match state {
            // Not straight to `Retreating`: kube-proxy may be leaving, or have yet to sync.
            StartingKpr { .. } if has_agent && proxy.serves => StartingProxy,
            StoppingKpr { .. } => Reverting { replace: None, generation },
            TakingPorts { .. } | Cleaning { .. } if can_readmit => ReleasingPorts { replace: None },
            Restarting { from, .. } | Soaking { then: from }
                if can_readmit && has_agent && is_current && matches!(**from, Kpr { .. }) =>
            {
                ReleasingPorts { replace: None }
            }
            Restarting { .. } if !self.agent_serves() => return None,
            StartingProxy | Restarting { .. } if has_new_settings && is_current => {
                return Some(Step::Abandon);
            }
            _ => return None,
        }))
    }

    /// What it does when something has changed that its state took for granted.
    fn detour(&self) -> Option<Step> {
        let (Self { orders, state, facts }, proxy) = (self, self.facts.kube_proxy);
        let (start, round) = (StartingKpr { replace: None }, orders.course.round);
        let restart = |replace, from: &NodeState| Restarting { replace, from: from.clone().into() };
        let overlap = || match self.agent_serves() {
            true => Step::Move(Overlap),
            false => Step::Await(AgentReady.into()),
        };
        Some(Step::Move(match state {
            Rescuing { .. } if !self.stage().heads_for_replacement() => {
                return Some(self.go(ReleasingPorts { replace: None }));
            }
            // An agent that is up after all needs no rescue.
            Rescuing { replace: Some(_), .. } if self.agent_serves() => state.replacing(None)?,
            Restarting { from, .. } | Soaking { then: from }
                if facts.outdated.iter().any(|uid| !state.pods_to_replace().contains(uid)) =>
            {
                restart(facts.outdated.clone(), from)
            }
            Restarting { from, .. } if facts.retry => {
                restart(facts.agent.iter().map(|(uid, _)| uid.clone()).collect(), from)
            }
            Configuring { settings, from } => {
                let due = facts.kubelet_due.clone().filter(|it| it != settings || facts.retry)?;
                Configuring { settings: due, from: from.clone() }
            }
            Draining { from } if self.successor().is_none() => NodeState::clone(from),
            Overlap if proxy.stray == Some(Stray::Rebooted) => {
                StartingKpr { replace: Some(REBOOTED.into()) }
            }
            Overlap | Cleaning { .. } if proxy.stray.is_some() => start,
            TakingPorts { .. } if proxy.present && proxy.stray.is_none() => return Some(overlap()),
            Cleaning { round: cleaned } if *cleaned != round => return Some(overlap()),
            Soaking { then }
                if matches!(**then, Kpr { round: cleaned } if cleaned != round)
                    && self.switch_from(then).is_some()
                    && self.agent_serves() =>
            {
                Overlap
            }
            // An intruder leaves its rules again. The repair waits for this move.
            _ if state.counts_as_swept()
                && orders.course.change().is_some()
                && !orders.course.steered =>
            {
                Overlap
            }
            // Its settings have changed again. If nothing stands in, a probe could only test the
            // mode that is to go, and that may never pass.
            StartingProxy if proxy.needs_sweeping && facts.failed_in.is_none() => {
                if orders.switches_agents() { start } else { Overlap }
            }
            _ => return None,
        }))
    }

    /// Names the agent to replace. That is a step of its own, since only a pod that is seen after
    /// the labels were written is sure to have no successor with the old profile.
    fn choice_of_agent(&self) -> Option<NodeState> {
        let (Self { orders, state, facts }, (uid, serves)) = (self, self.facts.agent.as_ref()?);
        let is_due = match state {
            Rescuing { replace: None, .. } => !serves && facts.kube_proxy.serves,
            // The rules are removed only beside an agent that routes.
            ReleasingPorts { .. } if facts.kube_proxy.has_clean_up_pod => false,
            _ if state.pods_to_replace().is_empty() => true,
            ReleasingPorts { .. } => false,
            // A corrected template must reach a node that is stuck on a broken one.
            _ => self.has_new_agent() && !serves && (facts.retry || facts.outdated.contains(uid)),
        };
        state.replacing(Some(uid.clone())).filter(|_| is_due && orders.switches_agents())
    }
}
