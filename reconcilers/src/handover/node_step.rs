//! The pure decision of a node's next step. Both directions pass through the overlap, so a change
//! of goal turns a node round from wherever it is.

use super::{NodeState, NodeState::*, Stage};
use crate::{cilium::Profile, on_node::Router};

/// No pod has this UID, so whichever agent is there counts as the replacement of the old one.
const NO_POD: &str = "none";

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
    /// It is Ready, the rollout is not paused, and no worker has to go before it.
    pub(super) eligible: bool,
    pub(super) selected: bool,
    /// Whether the old rules must be removed before kube-proxy comes back in another mode.
    pub(super) sweeps: bool,
    /// Whether kube-proxy could still be brought back to it.
    pub(super) may_fall_back: bool,
    /// The spec's generation when it failed, while it is going back for that.
    pub(super) failed_in: Option<i64>,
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
    /// It has been healthy for the whole soak.
    pub(super) settled: bool,
    /// The [proof](NodeState::proof) that this state waits for has been given.
    pub(super) proven: bool,
    /// What this state started does not work: it keeps crashing, its probes fail, or its time is up.
    pub(super) has_failed: bool,
    /// Its pods may still show as they were before a reboot.
    pub(super) has_just_booted: bool,
    pub(super) timed_out: bool,
    pub(super) retry: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct KubeProxy {
    /// Whatever steers it has acted on the node's labels. A node agent may be behind, or missing.
    pub(super) follows: bool,
    pub(super) is_on_host: bool,
    pub(super) present: bool,
    pub(super) serves: bool,
    /// A host service that runs although it was stopped, or whose node rebooted before it was.
    pub(super) is_stray: bool,
    /// It is a stray for the second reason.
    pub(super) has_outlived_a_boot: bool,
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
    /// Give up this direction, and go back to what worked.
    FallBack(NodeState),
    /// kube-proxy's new settings do not work, and the whole cluster has to go back.
    Abandon,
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

    /// Whether it has been taken out of the selector while canaries go first.
    fn is_recalled(&self) -> bool {
        self.stage == Stage::Nodes && !self.selected
    }

    /// Whether it is to end with kube-proxy, by whatever way it came.
    fn goes_back(&self) -> bool {
        let is_the_goal = !self.stage.heads_for_replacement() && self.stage != Stage::Reconfiguring;
        is_the_goal || self.is_recalled() || self.failed_in.is_some()
    }

    fn retreat(&self) -> NodeState {
        Retreating { replace: None, generation: self.failed_in.unwrap_or(self.generation) }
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

    /// The router that must be seen at work before this state can end, once its pods have started.
    pub(super) fn proof(&self, seen: &Seen) -> Option<Router> {
        let replacement = if seen.switches_agent { Router::Replacement } else { Router::Any };
        let has_restarted = !seen.switches_agent || self.marked().is_some();
        match self {
            _ if !seen.healthy => None,
            StartingKpr { .. } | TakingPorts { .. } if has_restarted => Some(replacement),
            // Someone else's CNI cannot be told from kube-proxy until that is gone.
            Overlap
                if !seen.switches_agent
                    && seen.stage != Stage::Reconfiguring
                    && !seen.kube_proxy.present =>
            {
                Some(Router::Any)
            }
            Cleaning { .. } if seen.kube_proxy.cleaned => Some(replacement),
            StartingProxy => Some(Router::KubeProxy),
            StoppingKpr { .. } if has_restarted => Some(Router::Any),
            Restarting { .. } => Some(Router::Any),
            _ => None,
        }
    }

    /// The first step back to the last means of routing that worked, if it has failed and there is one.
    fn fallback(&self, seen: &Seen) -> Option<Step> {
        if !seen.has_failed || seen.retry || seen.failed_in.is_some() {
            return None;
        }
        let may_fall_back = seen.may_fall_back && !seen.goes_back();
        let is_new_mode = seen.stage == Stage::Reconfiguring && !seen.kube_proxy.needs_sweeping;
        Some(Step::FallBack(match self {
            StartingKpr { .. }
                if seen.switches_agent && seen.kube_proxy.serves && !seen.goes_back() =>
            {
                seen.retreat()
            }
            Overlap if may_fall_back && !seen.switches_agent && !seen.kube_proxy.present => {
                Readmitting
            }
            TakingPorts { .. } | Cleaning { .. } if may_fall_back => seen.release_ports(),
            Restarting { from, .. } | Soaking { then: from }
                if may_fall_back
                    && seen.switches_agent
                    && matches!(**from, Kpr { .. })
                    && seen.outdated.is_empty() =>
            {
                seen.release_ports()
            }
            StartingProxy | Restarting { .. }
                if is_new_mode
                    && seen.outdated.is_empty()
                    && (seen.agent_serves() || *self == StartingProxy) =>
            {
                return Some(Step::Abandon);
            }
            StoppingKpr { .. } => Reverting { replace: None, generation: seen.generation },
            _ => return None,
        }))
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
        if let Some(step) = self.fallback(seen) {
            return step;
        }
        let once_proven = |next: Self| when(seen.proven, next, "proof that it routes");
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
            Rescuing { replace: None, .. } if !proxy.serves => Step::Await("its agent to be Ready"),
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
            Restarting { .. } if !seen.healthy => Step::Await("its new pods to be Ready"),
            Restarting { from, .. } => once_proven(soak(from)),
            Configuring { settings, from } => match &seen.kubelet_due {
                Some(due) if due != settings || seen.retry => {
                    Step::Move(Configuring { settings: due.clone(), from: from.clone() })
                }
                due => {
                    when(due.is_none(), soak(from), "its node agent to apply the kubelet settings")
                }
            },
            Draining { from } => match from.switch(seen).filter(|_| {
                seen.may_start && (seen.selected || seen.is_recalled() && **from != AtRest)
            }) {
                Some(first) => when(
                    (seen.drained || !seen.drains) && first.may_be_entered(seen),
                    first,
                    "its pods to be evicted",
                ),
                None => Step::Move(*from.clone()),
            },
            StartingKpr { .. } => {
                let step = match seen.healthy && proxy.follows && seen.prepared {
                    true => once_proven(Overlap),
                    false => Step::Await("the node to be healthy"),
                };
                if seen.switches_agent { self.restart(seen, step) } else { step }
            }
            // The reboot has restarted the agent under this profile, so only the proof is due again.
            Overlap if proxy.has_outlived_a_boot => {
                Step::Move(StartingKpr { replace: seen.switches_agent.then(|| NO_POD.to_owned()) })
            }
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
            Overlap if seen.stage == Stage::Reconfiguring => {
                Step::Move(if seen.sweeps { Sweeping } else { Readmitting })
            }
            Overlap if seen.switches_agent => Step::Move(TakingPorts { replace: None }),
            Overlap => once_proven(Cleaning { round: seen.round }),
            TakingPorts { .. } if proxy.present && !proxy.is_stray => {
                when(seen.agent_serves(), Overlap, "its agent to be Ready")
            }
            TakingPorts { .. } => self.restart(seen, once_proven(Cleaning { round: seen.round })),
            Cleaning { round } if *round != seen.round => {
                when(seen.agent_serves(), Overlap, "its agent to be Ready")
            }
            // It has come back, which may show in its pods before it is counted as a round.
            Cleaning { .. } if proxy.present => Step::Await("kube-proxy to leave"),
            Cleaning { .. } if !proxy.cleaned => Step::Await("kube-proxy's rules to be removed"),
            Cleaning { round } => once_proven(soak(&Kpr { round: *round })),
            Sweeping => when(proxy.cleaned, Readmitting, "kube-proxy's rules to be removed"),
            // The ports are free once the old agent is gone, even if the new one is broken.
            ReleasingPorts { replace: Some(old) }
                if seen.agent.as_ref().is_some_and(|(uid, _)| uid != old) =>
            {
                Step::Move(Readmitting)
            }
            ReleasingPorts { .. } => self.restart(seen, Step::Move(Readmitting)),
            Readmitting => when(!proxy.has_clean_up_pod, StartingProxy, "the clean-up pod to go"),
            // Its settings have changed again.
            StartingProxy if proxy.needs_sweeping && seen.failed_in.is_none() => {
                Step::Move(StartingKpr { replace: None })
            }
            StartingProxy if !seen.healthy => Step::Await("kube-proxy to run"),
            StartingProxy if seen.failed_in.is_some() => once_proven(seen.retreat()),
            StartingProxy => once_proven(seen.via(StoppingKpr { replace: None }, soak(&AtRest))),
            StoppingKpr { .. } => self.restart(seen, once_proven(soak(&AtRest))),
            Soaking { then }
                if matches!(**then, Kpr { round } if round != seen.round)
                    && then.switch(seen).is_some()
                    && seen.agent_serves() =>
            {
                Step::Move(Overlap)
            }
            Soaking { then } => when(seen.settled, *then.clone(), "the node to stay healthy"),
            Retreating { generation, .. } | Reverting { generation, .. } => {
                let next = match self {
                    Reverting { .. } => Some(StartingProxy),
                    _ if seen.stage.default_profile() == Profile::Off => Some(AtRest),
                    // Without its labels it would lose kube-proxy at once.
                    _ => Some(StartingKpr { replace: None }).filter(|_| seen.may_start),
                };
                let word = next
                    .filter(|_| seen.retry || seen.generation != *generation)
                    .map_or(Step::Await("your word"), Step::Move);
                if seen.switches_agent { self.restart(seen, word) } else { word }
            }
        }
    }

    /// The state in which it goes the other way, if it is heading away from the goal.
    fn turned(&self, seen: &Seen) -> Option<Self> {
        let backwards = seen.goes_back();
        let forwards = !backwards
            && seen.stage.heads_for_replacement()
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
        let is_selected = seen.selected || (seen.is_recalled() && matches!(self, Kpr { .. }));
        if is_possible && seen.eligible && is_selected { Step::Begin(next) } else { Step::Hold }
    }

    /// The first state of the switch that a node at rest has before it, if any.
    fn switch(&self, seen: &Seen) -> Option<Self> {
        use Stage::*;
        let proxy = seen.kube_proxy;
        // On a node that has only just joined, no kube-proxy goes before the CNI has shown that it routes.
        let has_none_to_lose = seen.switches_agent && !proxy.present && !proxy.is_on_host;
        let joiner = if has_none_to_lose { Overlap } else { StartingKpr { replace: None } };
        Some(match (self, seen.stage) {
            (Kpr { .. }, Nodes) if seen.is_recalled() => seen.release_ports(),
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
