//! The pure decision of a node's next step. Both directions pass through the overlap, so a change
//! of goal turns a node round from wherever it is.

use super::{NodeState, NodeState::*, Stage};
use crate::cilium::Profile;

/// What is seen of one node and of the plan.
#[derive(Clone)]
pub(super) struct Seen {
    pub(super) stage: Stage,
    pub(super) round: u32,
    pub(super) verified: u32,
    pub(super) generation: i64,
    /// Whether agents are restarted under profiles. If not, only kube-proxy is steered.
    pub(super) switches_agent: bool,
    pub(super) prepared: bool,
    /// Whether the default of this stage has reached the cluster.
    pub(super) delivered: bool,
    /// kube-proxy's DaemonSet has lost our affinity, and the profiles exist.
    pub(super) is_intruded: bool,
    pub(super) may_start: bool,
    pub(super) drains: bool,
    /// It is Ready and selected, and the rollout is not paused.
    pub(super) eligible: bool,
    /// The UID of its agent pod, and whether that is Ready and staying.
    pub(super) agent: Option<(String, bool)>,
    /// The UIDs of its pods that only need a restart.
    pub(super) outdated: Vec<String>,
    /// The kubelet settings that its node agent has yet to apply.
    pub(super) kubelet_due: Option<String>,
    pub(super) kube_proxy: KubeProxy,
    pub(super) drained: bool,
    /// Its pods are Ready, and the health gate agrees.
    pub(super) healthy: bool,
    /// It has been healthy, or kube-proxy has run, for as long as this state demands.
    pub(super) settled: bool,
    /// Its pods may still show as they were before a reboot.
    pub(super) has_just_booted: bool,
    pub(super) timed_out: bool,
    pub(super) retry: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct KubeProxy {
    /// Whatever steers it has acted on the node's labels. A node agent may be behind, or missing.
    pub(super) follows: bool,
    pub(super) present: bool,
    pub(super) serves: bool,
    /// A host service that runs although it was stopped, or whose node rebooted before it was.
    pub(super) is_stray: bool,
    /// It runs in a mode whose rules have to go.
    pub(super) needs_sweeping: bool,
    pub(super) cleaned: bool,
    pub(super) has_clean_up_pod: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Rest,
    /// There is work, and it cannot begin.
    Hold,
    /// Move on, once the budget has a slot.
    Begin(NodeState),
    Move(NodeState),
    Await(&'static str),
}

impl Seen {
    fn agent_serves(&self) -> bool {
        !self.switches_agent || self.agent.as_ref().is_some_and(|(_, serves)| *serves)
    }

    /// A state that restarts the agent, or the one after it where agents are not ours.
    fn via(&self, restarting: NodeState, otherwise: NodeState) -> NodeState {
        if self.switches_agent { restarting } else { otherwise }
    }

    fn release_ports(&self) -> NodeState {
        self.via(ReleasingPorts { replace: None }, Readmitting)
    }
}

impl NodeState {
    pub(super) fn step(&self, seen: &Seen) -> Step {
        let doubts_agent = seen.has_just_booted && !self.pins().excludes_kube_proxy;
        match self.step_by_its_pods(seen) {
            Step::Begin(Overlap) if doubts_agent => Step::Hold,
            Step::Move(Overlap) if doubts_agent => Step::Await("its kubelet to report on its pods"),
            step => step,
        }
    }

    fn step_by_its_pods(&self, seen: &Seen) -> Step {
        let proxy = seen.kube_proxy;
        let when = |holds: bool, next: Self, awaited| {
            if holds { Step::Move(next) } else { Step::Await(awaited) }
        };
        let soak = |then: &Self| Soaking { then: then.clone().into() };
        let resume = if self.holds_slot() { Step::Move } else { Step::Begin };
        if let Some(turned) = self.turned(seen) {
            return Step::Move(turned);
        }
        let has_listeners =
            self.pins().profile.unwrap_or(seen.stage.default_profile()) == Profile::Full;
        let may_be_rescued = !matches!(self, Configuring { .. } | Draining { .. });
        if seen.is_intruded
            && has_listeners
            && may_be_rescued
            && proxy.serves
            && !seen.agent_serves()
        {
            return Step::Move(Rescuing { replace: None, slot: self.holds_slot() });
        }
        match self {
            AtRest | Kpr { .. } | Late => self.at_rest(seen),
            Rescuing { .. } if !seen.stage.heads_for_replacement() => resume(Readmitting),
            // An agent that is up after all needs no rescue, and is restarted only under a slot.
            Rescuing { replace: Some(_), .. } if seen.agent_serves() => {
                Step::Move(self.marking(None))
            }
            Rescuing { .. } if seen.agent_serves() && seen.prepared => resume(Overlap),
            Rescuing { .. } if seen.agent_serves() => {
                Step::Await("kube-proxy's affinity to be repaired")
            }
            Rescuing { replace: None, .. } if !proxy.present => {
                Step::Await("its agent to be Ready")
            }
            Rescuing { .. } => self.restart(seen, Step::Await("a new agent to be Ready")),
            Restarting { from, .. } | Soaking { then: from }
                if seen.outdated.iter().any(|uid| !self.pods_to_replace().contains(uid)) =>
            {
                Step::Move(Restarting { replace: seen.outdated.clone(), from: from.clone() })
            }
            Restarting { from, .. } if seen.retry => Step::Move(Restarting {
                replace: seen.agent.iter().map(|(uid, _)| uid.clone()).collect(),
                from: from.clone(),
            }),
            Restarting { from, .. } => when(seen.healthy, soak(from), "its new pods to be Ready"),
            Configuring { settings, from } => match &seen.kubelet_due {
                Some(due) if due != settings || seen.retry => {
                    Step::Move(Configuring { settings: due.clone(), from: from.clone() })
                }
                due => {
                    when(due.is_none(), soak(from), "its node agent to apply the kubelet settings")
                }
            },
            Draining { from } => match from.switch(seen).filter(|_| seen.may_start) {
                Some(first) => when(
                    (seen.drained || !seen.drains) && first.may_be_entered(seen),
                    first,
                    "its pods to be evicted",
                ),
                None => Step::Move(*from.clone()),
            },
            StartingKpr { .. } if !seen.switches_agent => when(
                seen.settled && proxy.follows && seen.prepared,
                Overlap,
                "the node to be healthy",
            ),
            // Unless kube-proxy is there to fall back on, going back would help nobody.
            StartingKpr { .. }
                if seen.timed_out && proxy.serves && !seen.retry && !seen.healthy =>
            {
                Step::Move(Retreating { replace: None, generation: seen.generation })
            }
            StartingKpr { .. } => self.restart(
                seen,
                when(
                    seen.healthy && proxy.follows && seen.prepared,
                    Overlap,
                    "the node to be healthy",
                ),
            ),
            Overlap | Cleaning { .. } if proxy.is_stray => {
                Step::Move(StartingKpr { replace: None })
            }
            Overlap
                if proxy.present
                    || !proxy.follows
                    || !seen.prepared && seen.stage.is_under_way() =>
            {
                Step::Await("kube-proxy to leave")
            }
            Overlap if seen.stage == Stage::Reconfiguring => Step::Move(Sweeping),
            Overlap => {
                Step::Move(seen.via(TakingPorts { replace: None }, Cleaning { round: seen.round }))
            }
            TakingPorts { .. } if proxy.present && !proxy.is_stray => {
                when(seen.agent_serves(), Overlap, "its agent to be Ready")
            }
            TakingPorts { .. } => self.restart(seen, Step::Move(Cleaning { round: seen.round })),
            Cleaning { round } if *round != seen.round => {
                when(seen.agent_serves(), Overlap, "its agent to be Ready")
            }
            // It has come back, which may show in its pods before it is counted as a round.
            Cleaning { .. } if proxy.present => Step::Await("kube-proxy to leave"),
            Cleaning { round } => when(
                proxy.cleaned,
                soak(&Kpr { round: *round }),
                "kube-proxy's rules to be removed",
            ),
            Sweeping => when(proxy.cleaned, Readmitting, "kube-proxy's rules to be removed"),
            // The ports are free once the old agent is gone, even if the new one is broken.
            ReleasingPorts { replace: Some(old) }
                if seen.agent.as_ref().is_some_and(|(uid, _)| uid != old) =>
            {
                Step::Move(Readmitting)
            }
            ReleasingPorts { .. } => self.restart(seen, Step::Move(Readmitting)),
            Readmitting => when(!proxy.has_clean_up_pod, StartingProxy, "the clean-up pod to go"),
            StartingProxy => when(
                seen.settled,
                seen.via(StoppingKpr { replace: None }, soak(&AtRest)),
                "kube-proxy to run",
            ),
            StoppingKpr { .. } => self.restart(seen, Step::Move(soak(&AtRest))),
            Soaking { then }
                if matches!(**then, Kpr { round } if round != seen.round)
                    && then.switch(seen).is_some()
                    && seen.agent_serves() =>
            {
                Step::Move(Overlap)
            }
            Soaking { then } => when(seen.settled, *then.clone(), "the node to stay healthy"),
            Retreating { generation, .. }
                if seen.retry && seen.agent_serves() && self.marked().is_some() =>
            {
                Step::Move(Retreating {
                    replace: self.marked().cloned(),
                    generation: generation.wrapping_sub(1),
                })
            }
            Retreating { generation, .. } => self.restart(
                seen,
                when(
                    seen.generation != *generation,
                    AtRest,
                    "your word, since its agent failed with the replacement",
                ),
            ),
        }
    }

    /// The state in which it goes the other way, if it is heading away from the goal.
    fn turned(&self, seen: &Seen) -> Option<Self> {
        let backwards = !seen.stage.heads_for_replacement() && seen.stage != Stage::Reconfiguring;
        let forwards = seen.stage.heads_for_replacement()
            && seen.stage.is_under_way()
            && seen.prepared
            && seen.agent_serves();
        Some(match self {
            StartingKpr { .. } if backwards => StartingProxy,
            Overlap if backwards => Readmitting,
            TakingPorts { .. } | Cleaning { .. } if backwards => seen.release_ports(),
            ReleasingPorts { .. } | Readmitting if forwards => Overlap,
            StartingProxy | StoppingKpr { .. } if forwards && seen.may_start => {
                StartingKpr { replace: None }
            }
            _ => return None,
        })
    }

    fn at_rest(&self, seen: &Seen) -> Step {
        let from = || self.clone().into();
        match (self, seen.stage) {
            (Kpr { .. }, Stage::Tidying | Stage::Replaced) => return Step::Move(AtRest),
            (AtRest, Stage::Pinning) if seen.prepared => {
                return Step::Move(Kpr { round: seen.verified });
            }
            (AtRest, Stage::BackToOff) if seen.delivered => return Step::Move(Late),
            _ => {}
        }
        // Its next agent would start without the replacement, which its present one may have.
        let would_strand = matches!(seen.stage, Stage::BackToOff | Stage::NodesBack)
            && *self == Late
            && !seen.kube_proxy.serves;
        let (next, is_possible) = match (&seen.kubelet_due, self.switch(seen)) {
            _ if !seen.outdated.is_empty() => {
                (Restarting { replace: seen.outdated.clone(), from: from() }, !would_strand)
            }
            (Some(settings), _) => (Configuring { settings: settings.clone(), from: from() }, true),
            (_, Some(first)) => {
                let is_possible = seen.may_start && first.may_be_entered(seen);
                (if seen.drains { Draining { from: from() } } else { first }, is_possible)
            }
            _ => return Step::Rest,
        };
        if is_possible && seen.eligible { Step::Begin(next) } else { Step::Hold }
    }

    /// The first state of the switch that a node at rest has before it, if any.
    fn switch(&self, seen: &Seen) -> Option<Self> {
        use Stage::*;
        let proxy = seen.kube_proxy;
        // Someone else's CNI has yet to show that it runs on a node that has only just joined.
        let joiner = seen.via(Overlap, StartingKpr { replace: None });
        Some(match (self, seen.stage) {
            (AtRest | Late, Nodes | DefaultOverlap | Parking) => StartingKpr { replace: None },
            // It joined when the default was the replacement already.
            (AtRest, DefaultFull) => joiner,
            (AtRest, Tidying | Replaced) if proxy.present && proxy.follows && seen.prepared => {
                joiner
            }
            (Kpr { .. }, Nodes | DefaultOverlap | Parking | DefaultFull) if proxy.is_stray => {
                StartingKpr { replace: None }
            }
            (Kpr { round }, Nodes | DefaultOverlap | Parking | DefaultFull)
                if *round != seen.round =>
            {
                Overlap
            }
            (Kpr { .. }, NodesBack | Proxy) => seen.release_ports(),
            (Late, NodesBack | Proxy) => StartingProxy,
            (AtRest, Reconfiguring) if proxy.needs_sweeping => StartingKpr { replace: None },
            _ => return None,
        })
    }

    /// A node with a broken agent may still be rescued by going back.
    fn may_be_entered(&self, seen: &Seen) -> bool {
        seen.kube_proxy.follows
            && (seen.agent_serves() || !matches!(self, StartingKpr { .. } | Overlap))
    }

    /// Marks the agent's pod, and takes the step `done` once another is Ready.
    fn restart(&self, seen: &Seen, done: Step) -> Step {
        match (self.marked(), &seen.agent) {
            (None, Some((uid, _))) => Step::Move(self.marking(Some(uid))),
            (Some(old), Some((uid, true))) if uid != old => done,
            // A corrected template must reach a node that is stuck on a broken one.
            (Some(old), Some((uid, false)))
                if uid != old && (seen.retry || seen.outdated.contains(uid)) =>
            {
                Step::Move(self.marking(Some(uid)))
            }
            _ => Step::Await("a new agent to be Ready"),
        }
    }
}
