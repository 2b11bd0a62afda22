//! A node's states, and the table that says all about each.

use serde::{Deserialize, Serialize};

use self::{Evidence::*, NodeState::*};
use super::{
    routing::{Admission, Profile, Router::*},
    stage::Stage,
};

/// `replace` is the agent's pod that was there after the node got its profile: `None` until one has
/// been seen. An agent's profile shows in no object, so only another pod is evidence that it is in
/// effect. `round` is that of the course when the node was cleaned.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[rustfmt::skip]
pub(crate) enum NodeState {
    /// It follows the cluster's default. Nothing is stored.
    AtRest,
    /// At rest without kube-proxy, and pinned until the default is the same.
    Kpr { round: u32 },
    /// At rest, having joined while the default went back: its agent may have any profile.
    Late,
    /// These pods are outdated, and are being replaced.
    Restarting { replace: Vec<String>, from: Box<Self> },
    /// Its node agent applies these kubelet settings.
    Configuring { settings: String, from: Box<Self> },
    Draining { from: Box<Self> },
    /// The agent restarts with the replacement, beside kube-proxy.
    StartingKpr { replace: Option<String> },
    /// kube-proxy is leaving. A node that is cleaned again still has the health ports.
    Overlap,
    /// The agent restarts to take the health ports.
    TakingPorts { replace: Option<String> },
    /// kube-proxy's rules are being removed, for good.
    Cleaning { round: u32 },
    /// They are being removed before it comes back in another mode.
    Sweeping,
    /// The agent restarts to give up the health ports.
    ReleasingPorts { replace: Option<String> },
    /// No clean-up may be left when kube-proxy comes back.
    Readmitting,
    StartingProxy,
    /// The agent restarts without the replacement.
    StoppingKpr { replace: Option<String> },
    Soaking { then: Box<Self> },
    /// An intruder may keep the agent from starting, so the agent restarts without the health ports.
    /// The node is out of order already, so it waits for no slot, but keeps one that it had.
    Rescuing { replace: Option<String>, slot: bool },
    /// The replacement has failed here, and the agent restarts without. The rollout stays halted
    /// until the node is retried or the spec has another generation.
    Retreating { replace: Option<String>, generation: i64 },
    /// The same for the way back: the node has failed without the replacement, and gets it again.
    Reverting { replace: Option<String>, generation: i64 },
}

/// The round of a node that is pinned to the overlap, since its agent may or may not have the ports.
pub(super) const NO_ROUND: u32 = u32::MAX;

/// What must be seen before a state can end. Each text is what the node then waits for.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[rustfmt::skip]
pub(crate) enum Evidence {
    #[strum(to_string = "its pods to be evicted")] Drained,
    #[strum(to_string = "its Cilium agent or its node agent to be Ready")] Fit,
    #[strum(to_string = "a new agent to be Ready")] NewAgent,
    #[strum(to_string = "its old agent to go")] OldAgentGone,
    #[strum(to_string = "its agent to be Ready")] AgentReady,
    #[strum(to_string = "its new pods to be Ready")] Healthy,
    /// The same, and an embedder's health gate agrees.
    #[strum(to_string = "the node to be healthy")] Gate,
    #[strum(to_string = "kube-proxy to follow the node's labels")] Steered,
    #[strum(to_string = "its kubelet to report on its pods")] Booted,
    #[strum(to_string = "proof that it routes")] Probe(super::routing::Router),
    #[strum(to_string = "kube-proxy to leave")] ProxyGone,
    #[strum(to_string = "kube-proxy to run")] ProxyReady,
    #[strum(to_string = "kube-proxy's rules to be removed")] RulesGone,
    #[strum(to_string = "the clean-up pod to go")] CleanUpGone,
    #[strum(to_string = "its node agent to apply the kubelet settings")] Configured,
    #[strum(to_string = "the node to stay healthy")] Soaked,
    #[strum(to_string = "your word")] Consent,
}

/// What a node's labels say. With a profile, it is pinned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Labels {
    pub(crate) profile: Option<Profile>,
    pub(crate) excludes_kube_proxy: bool,
    pub(crate) cleans: bool,
}

const NONE: Labels = Labels { profile: None, excludes_kube_proxy: false, cleans: false };
const OFF: Labels = Labels { profile: Some(Profile::Off), ..NONE };
const BOTH: Labels = Labels { profile: Some(Profile::Overlap), ..NONE };
const ALONE: Labels = Labels { excludes_kube_proxy: true, ..BOTH };
const SWEEP: Labels = Labels { cleans: true, ..ALONE };
const FULL: Labels = Labels { profile: Some(Profile::Full), ..ALONE };
const CLEAN: Labels = Labels { cleans: true, ..FULL };

/// How long a state may last before the rollout halts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Timeout {
    Never,
    /// `rollout.timeout`.
    Step,
    /// That, and `rollout.soak`.
    Soak,
}

/// Where a node goes from a state when its goal is no longer the one that the state leads to.
pub(super) enum WayBack {
    ToProxy(NodeState),
    ToCilium(NodeState),
}

pub(super) struct Row {
    pub(super) labels: Labels,
    pub(super) evidence: &'static [Evidence],
    pub(super) timeout: Timeout,
    pub(super) way_back: Option<WayBack>,
}

macro_rules! table {
    ($($state:ident $({$origin:ident})?: $labels:expr, $evidence:expr, $timeout:ident
        $(, $way:ident($back:ident $({$field:ident})?))? => $($next:ident)|+ $(, $($detour:ident)|+)?;
    )+) => {
        impl NodeState {
            pub(crate) const TRANSITIONS: &[(&str, &str)] = &[$(
                $((stringify!($state), stringify!($next)),)+
                $((stringify!($state), stringify!($back)),)?
                $($((stringify!($state), stringify!($detour)),)+)?
            )+];
            #[cfg(test)]
            pub(super) const USUAL: &[(&str, &[&str])] =
                &[$((stringify!($state), &[$(stringify!($next)),+]),)+];

            pub(super) fn row(&self) -> Row {
                match self {$($state { $($origin,)? .. } => Row {
                    labels: $labels,
                    evidence: &$evidence,
                    timeout: Timeout::$timeout,
                    way_back: None $(.or(Some(WayBack::$way($back $({ $field: None })?))))?,
                },)+}
            }
        }
    };
}

// Each state has its labels, the evidence that ends it, its timeout and its way back. After the
// arrow come the states that usually follow, and then the detours.
table! {
    AtRest: NONE, [], Never
        => Draining | Restarting | Configuring | Kpr | Late, StartingKpr | Overlap | Rescuing;
    Kpr { round }: if *round == NO_ROUND { ALONE } else { FULL }, [], Never => Draining | AtRest,
        Restarting | Configuring | StartingKpr | Overlap | ReleasingPorts | Rescuing;
    Late: OFF, [], Never => Draining, Configuring | StartingKpr | StartingProxy;
    Restarting { from }: from.labels(), [Healthy, Probe(Any)], Step
        => Soaking, Rescuing | ReleasingPorts;
    Configuring { from }: from.labels(), [Configured], Step => Soaking;
    Draining { from }: from.labels(), [Drained, Fit], Step
        => StartingKpr | ReleasingPorts, Overlap | StartingProxy | AtRest | Kpr | Late;

    StartingKpr: BOTH, [NewAgent, Gate, Steered, Booted, Probe(Replacement)], Step,
        ToProxy(StartingProxy) => Overlap;
    Overlap: ALONE, [ProxyGone, CleanUpGone, Steered], Step,
        ToProxy(ReleasingPorts { replace }) => TakingPorts | Sweeping, Readmitting | StartingKpr | Rescuing;
    TakingPorts: FULL, [NewAgent, Steered, Probe(Replacement)], Step,
        ToProxy(ReleasingPorts { replace }) => Cleaning, Overlap | Rescuing;
    Cleaning: CLEAN, [ProxyGone, RulesGone, Probe(Replacement)], Step,
        ToProxy(ReleasingPorts { replace }) => Soaking, Overlap | StartingKpr | Rescuing;
    Sweeping: SWEEP, [RulesGone], Step => Readmitting, Overlap;

    ReleasingPorts: ALONE, [CleanUpGone, OldAgentGone], Step, ToCilium(Overlap) => Readmitting;
    Readmitting: ALONE, [CleanUpGone], Step, ToCilium(Overlap) => StartingProxy;
    StartingProxy: BOTH, [ProxyReady, Gate, Probe(KubeProxy)], Step,
        ToCilium(StartingKpr { replace }) => StoppingKpr, Soaking | Retreating | Overlap;
    StoppingKpr: OFF, [NewAgent, Probe(Any)], Step,
        ToCilium(StartingKpr { replace }) => Soaking, Reverting;

    Soaking { then }: then.labels(), [Soaked, Gate], Soak
        => AtRest | Kpr, Late | Restarting | Overlap | Rescuing | ReleasingPorts;
    Rescuing: ALONE, [AgentReady, Steered], Step => Overlap, ReleasingPorts;
    Retreating: OFF, [NewAgent, Consent], Never => AtRest, StartingKpr;
    Reverting: BOTH, [NewAgent, Consent], Never => StartingProxy;
}

/// What a node does next.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Rest,
    /// There is work, and for this reason it cannot begin.
    Hold(&'static str),
    /// Move on, once the budget has a slot.
    Begin(NodeState),
    Move(NodeState),
    /// Give up this direction, and go back to what worked.
    FallBack(NodeState),
    /// kube-proxy's new settings do not work, and the whole cluster has to go back.
    Abandon,
    Await(&'static str),
}

/// Why a node has fallen back. It stays on the Node until the node is tried again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Failure {
    /// The state in which it failed, and how.
    pub(crate) state: String,
    pub(crate) why: String,
    /// The spec's, at that time.
    pub(crate) generation: i64,
    /// The stamp of kube-proxy's new settings, if it is those that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) configuration: Option<String>,
}

/// As much of a node's state as the cluster's stage depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    AtRest,
    Kpr(u32),
    Late,
    /// In transit, with the cluster's default.
    MovingUnpinned,
    /// In transit, or in a state that only a newer release knows.
    Moving,
}

impl Standing {
    pub(crate) fn is_at_rest(self) -> bool {
        !matches!(self, Self::Moving | Self::MovingUnpinned)
    }

    /// Whether a worker that stands so goes before the control plane.
    pub(crate) fn has_work_in(self, stage: Stage) -> bool {
        match self {
            Self::Moving | Self::MovingUnpinned => {
                matches!(stage, Stage::Nodes | Stage::NodesBack | Stage::Reconfiguring)
            }
            Self::AtRest => stage == Stage::Nodes,
            Self::Kpr(_) | Self::Late => stage == Stage::NodesBack,
        }
    }
}

impl NodeState {
    pub(crate) fn name(&self) -> &'static str {
        self.into()
    }

    pub(crate) fn labels(&self) -> Labels {
        self.row().labels
    }

    pub(crate) fn awaits(&self, evidence: Evidence) -> bool {
        self.row().evidence.contains(&evidence)
    }

    pub(crate) fn standing(&self) -> Standing {
        match self {
            AtRest => Standing::AtRest,
            Kpr { round } => Standing::Kpr(*round),
            Late => Standing::Late,
            _ if self.labels().profile.is_none() => Standing::MovingUnpinned,
            _ => Standing::Moving,
        }
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        self.standing().is_at_rest()
    }

    pub(crate) fn holds_slot(&self) -> bool {
        !self.is_at_rest() && !matches!(self, Rescuing { slot: false, .. })
    }

    /// Whether it is between kube-proxy and the replacement, and so cordoned.
    pub(crate) fn is_switching(&self) -> bool {
        !self.is_at_rest()
            && !matches!(self, Restarting { .. } | Configuring { .. } | Soaking { .. })
    }

    pub(crate) fn counts_as_swept(&self) -> bool {
        matches!(self, Sweeping | Readmitting)
    }

    /// The label for kube-proxy. `is_wanted` says that the node has failed, or is labelled so already.
    pub(crate) fn admission(&self, is_wanted: bool) -> Option<Admission> {
        match self.labels() {
            Labels { excludes_kube_proxy: true, .. } => Some(Admission::Excluded),
            Labels { profile, .. } => profile.filter(|_| is_wanted).map(|_| Admission::Wanted),
        }
    }

    /// Whether a failure still stands after this move.
    pub(crate) fn keeps(&self, failure: &Failure, next: &Self) -> bool {
        let is_tried_again = next.is_at_rest() || (self.awaits(Consent) && !next.awaits(Consent));
        failure.configuration.is_none() && !is_tried_again
    }

    /// The UIDs of the pods that have to go.
    pub(crate) fn pods_to_replace(&self) -> &[String] {
        match self {
            Restarting { replace, .. } => replace,
            StartingKpr { replace }
            | TakingPorts { replace }
            | ReleasingPorts { replace }
            | StoppingKpr { replace }
            | Rescuing { replace, .. }
            | Retreating { replace, .. }
            | Reverting { replace, .. } => replace.as_slice(),
            _ => &[],
        }
    }

    /// Whether this pod is deleted now. A rescue may have no slot, so it spares one that works.
    pub(crate) fn deletes(&self, uid: &str, serves: bool) -> bool {
        self.pods_to_replace().iter().any(|it| it == uid)
            && !(serves && matches!(self, Rescuing { .. }))
    }

    /// The same state with this agent to replace; `None` if it restarts no agent.
    pub(super) fn replacing(&self, replace: Option<String>) -> Option<Self> {
        Some(match *self {
            StartingKpr { .. } => StartingKpr { replace },
            TakingPorts { .. } => TakingPorts { replace },
            ReleasingPorts { .. } => ReleasingPorts { replace },
            StoppingKpr { .. } => StoppingKpr { replace },
            Rescuing { slot, .. } => Rescuing { replace, slot },
            Retreating { generation, .. } => Retreating { replace, generation },
            Reverting { generation, .. } => Reverting { replace, generation },
            _ => return None,
        })
    }
}
