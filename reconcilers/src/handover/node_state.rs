//! A node's states, and the labels that go with each.

use reconvoy::State;
use serde::{Deserialize, Serialize};

use self::NodeState::*;
use crate::cilium::Profile;

/// `replace` is the agent pod that was there after the node got its profile: `None` until one has
/// been seen. Only another pod is evidence that the profile is in effect. `round` is the number of
/// times that kube-proxy had come back uninvited when the node was cleaned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum NodeState {
    /// It follows the cluster's default. Nothing is stored.
    AtRest,
    /// At rest without kube-proxy, and pinned by labels until the default is the same.
    Kpr {
        round: u32,
    },
    /// At rest, having joined while the default went back: its agent may have started with any.
    Late,
    /// These pods are outdated, and are being replaced.
    Restarting {
        replace: Vec<String>,
        from: Box<Self>,
    },
    /// Its node agent applies these kubelet settings.
    Configuring {
        settings: String,
        from: Box<Self>,
    },
    Draining {
        from: Box<Self>,
    },
    /// The agent restarts with the replacement, beside kube-proxy.
    StartingKpr {
        replace: Option<String>,
    },
    /// kube-proxy is leaving.
    Overlap,
    /// The agent restarts to take the health ports.
    TakingPorts {
        replace: Option<String>,
    },
    /// kube-proxy's rules are being removed, for good.
    Cleaning {
        round: u32,
    },
    /// They are being removed before it comes back in another mode.
    Sweeping,
    /// The agent restarts to give up the health ports.
    ReleasingPorts {
        replace: Option<String>,
    },
    /// No clean-up may be left when kube-proxy comes back.
    Readmitting,
    StartingProxy,
    /// The agent restarts without the replacement.
    StoppingKpr {
        replace: Option<String>,
    },
    Soaking {
        then: Box<Self>,
    },
    /// kube-proxy has come back uninvited and may keep the agent from starting, so the agent
    /// restarts without its health listeners. The node is out of order already, so it waits for no
    /// slot. One that it had it keeps, since the trouble may be of our making.
    Rescuing {
        replace: Option<String>,
        slot: bool,
    },
    /// The replacement has failed here, and the agent restarts without. The rollout stays halted
    /// until the node is retried or the spec has another generation.
    Retreating {
        replace: Option<String>,
        generation: i64,
    },
    /// The same for the way back: the node has failed without the replacement, and gets it again.
    Reverting {
        replace: Option<String>,
        generation: i64,
    },
}

/// Why a node has left its course. It stays on the Node until the node is tried again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    /// The state in which it failed, and how.
    pub(crate) state: String,
    pub(crate) why: String,
    /// The spec's, at that time.
    pub(crate) generation: i64,
    /// The stamp of kube-proxy's new settings, if it is those that failed. The whole cluster then goes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) configuration: Option<String>,
}

impl Failure {
    pub(crate) const ANNOTATION: &str = "reconvoy.dev/failure";
}

macro_rules! transitions {
    ($($from:ident => $($to:ident)|+,)+) => { &[$($((stringify!($from), stringify!($to)),)+)+] };
}

impl State for NodeState {
    const NAME: &str = "node";
    const TRANSITIONS: &[(&str, &str)] = transitions! {
        AtRest => Restarting | Configuring | Draining | StartingKpr | Overlap | Kpr | Late | Rescuing,
        Kpr => Restarting | Configuring | Draining | StartingKpr | Overlap | ReleasingPorts | Readmitting | AtRest | Rescuing,
        Late => Restarting | Configuring | Draining | StartingKpr | StartingProxy,
        Restarting => Soaking | Rescuing | ReleasingPorts,
        Configuring => Soaking,
        Draining => StartingKpr | Overlap | ReleasingPorts | Readmitting | StartingProxy | AtRest | Kpr | Late,
        StartingKpr => Overlap | StartingProxy | Retreating,
        Overlap => TakingPorts | Cleaning | Sweeping | Readmitting | StartingKpr,
        TakingPorts => Cleaning | ReleasingPorts | Overlap | Rescuing,
        Cleaning => Soaking | Overlap | StartingKpr | ReleasingPorts | Readmitting | Rescuing,
        Sweeping => Readmitting,
        ReleasingPorts => Readmitting | Overlap,
        Readmitting => StartingProxy | Overlap,
        StartingProxy => StoppingKpr | Soaking | StartingKpr | Retreating,
        StoppingKpr => Soaking | StartingKpr | Reverting,
        Soaking => AtRest | Kpr | Late | Restarting | Overlap | Rescuing | ReleasingPorts,
        Rescuing => Overlap | Readmitting,
        Retreating => AtRest | StartingKpr,
        Reverting => StartingProxy,
    };

    fn initial() -> Self {
        AtRest
    }
}

/// What a node's labels say.
#[derive(Default)]
pub(crate) struct Pins {
    pub(crate) profile: Option<Profile>,
    pub(super) excludes_kube_proxy: bool,
    pub(crate) cleans: bool,
}

impl NodeState {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            AtRest => "AtRest",
            Kpr { .. } => "Kpr",
            Late => "Late",
            Restarting { .. } => "Restarting",
            Configuring { .. } => "Configuring",
            Draining { .. } => "Draining",
            StartingKpr { .. } => "StartingKpr",
            Overlap => "Overlap",
            TakingPorts { .. } => "TakingPorts",
            Cleaning { .. } => "Cleaning",
            Sweeping => "Sweeping",
            ReleasingPorts { .. } => "ReleasingPorts",
            Readmitting => "Readmitting",
            StartingProxy => "StartingProxy",
            StoppingKpr { .. } => "StoppingKpr",
            Soaking { .. } => "Soaking",
            Rescuing { .. } => "Rescuing",
            Retreating { .. } => "Retreating",
            Reverting { .. } => "Reverting",
        }
    }

    pub(crate) fn pins(&self) -> Pins {
        let (profile, excludes_kube_proxy) = match self {
            AtRest => return Pins::default(),
            Restarting { from, .. }
            | Configuring { from, .. }
            | Draining { from }
            | Soaking { then: from } => return from.pins(),
            Late | StoppingKpr { .. } | Retreating { .. } => (Profile::Off, false),
            StartingKpr { .. } | StartingProxy | Reverting { .. } => (Profile::Overlap, false),
            Overlap | Sweeping | ReleasingPorts { .. } | Readmitting | Rescuing { .. } => {
                (Profile::Overlap, true)
            }
            TakingPorts { .. } | Cleaning { .. } | Kpr { .. } => (Profile::Full, true),
        };
        Pins {
            profile: Some(profile),
            excludes_kube_proxy,
            cleans: matches!(self, Cleaning { .. } | Sweeping),
        }
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        matches!(self, AtRest | Kpr { .. } | Late)
    }

    pub(super) fn holds_slot(&self) -> bool {
        !self.is_at_rest() && !matches!(self, Rescuing { slot: false, .. })
    }

    /// Whether it is between kube-proxy and the replacement, and so cordoned.
    pub(crate) fn is_switching(&self) -> bool {
        !self.is_at_rest()
            && !matches!(self, Restarting { .. } | Configuring { .. } | Soaking { .. })
    }

    /// Whether it has gone back, and waits for an administrator's word.
    pub(super) fn has_given_up(&self) -> bool {
        matches!(self, Retreating { .. } | Reverting { .. })
    }

    /// The agent pod that a change of profile replaces.
    pub(super) fn marked(&self) -> Option<&String> {
        match self {
            StartingKpr { replace }
            | TakingPorts { replace }
            | ReleasingPorts { replace }
            | StoppingKpr { replace }
            | Rescuing { replace, .. }
            | Retreating { replace, .. }
            | Reverting { replace, .. } => replace.as_ref(),
            _ => None,
        }
    }

    /// The same state with another pod marked, if it is one that restarts the agent.
    pub(super) fn marking(&self, uid: Option<&str>) -> Self {
        let mut state = self.clone();
        if let StartingKpr { replace }
        | TakingPorts { replace }
        | ReleasingPorts { replace }
        | StoppingKpr { replace }
        | Rescuing { replace, .. }
        | Retreating { replace, .. }
        | Reverting { replace, .. } = &mut state
        {
            *replace = uid.map(String::from);
        }
        state
    }

    pub(crate) fn pods_to_replace(&self) -> &[String] {
        match self {
            Restarting { replace, .. } => replace,
            other => other.marked().map_or(&[], std::slice::from_ref),
        }
    }
}
