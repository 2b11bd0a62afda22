//! A node's machine, and the pure decision of its next step.

use reconvoy::State;
use serde::{Deserialize, Serialize};

use crate::cilium::Profile;

/// `replace` is the agent pod that was there after the node got its profile: `None` until one has
/// been seen. Only another pod is evidence that the profile is in effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum NodeState {
    /// It follows the cluster's default. Nothing is stored.
    AtRest,
    /// These pods are outdated, and are being replaced.
    Restarting {
        replace: Vec<String>,
        pinned: bool,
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
    /// kube-proxy's rules are being removed.
    Cleaning,
    Soaking,
    /// Done, and pinned by labels until the default has caught up.
    Kpr,
    /// The agent did not come up with the replacement, and restarts without. The rollout stays
    /// halted until the spec has another generation.
    Retreating {
        replace: Option<String>,
        generation: i64,
    },
}

impl State for NodeState {
    const NAME: &str = "node";
    const TRANSITIONS: &[(&str, &str)] = &[
        ("AtRest", "Restarting"),
        ("Restarting", "AtRest"),
        ("Kpr", "Restarting"),
        ("Restarting", "Kpr"),
        ("AtRest", "StartingKpr"),
        ("StartingKpr", "Overlap"),
        ("StartingKpr", "Retreating"),
        ("Retreating", "AtRest"),
        ("Overlap", "TakingPorts"),
        ("TakingPorts", "Cleaning"),
        ("Cleaning", "Soaking"),
        ("Soaking", "Kpr"),
        ("Kpr", "AtRest"),
    ];

    fn initial() -> Self {
        Self::AtRest
    }
}

/// What is seen of one node and of the plan.
#[derive(Default)]
pub(super) struct Seen {
    /// The UID of its agent pod, and whether that is Ready and staying.
    pub(super) agent: Option<(String, bool)>,
    /// The UIDs of its Cilium pods that come from an older template.
    pub(super) outdated: Vec<String>,
    pub(super) has_kube_proxy: bool,
    pub(super) cleaned: bool,
    /// It is Ready and selected, and the rollout is not paused.
    pub(super) eligible: bool,
    pub(super) may_start: bool,
    pub(super) follows_default: bool,
    pub(super) soaked: bool,
    pub(super) timed_out: bool,
    pub(super) generation: i64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Rest,
    /// Move on, once the budget has a slot.
    Begin(NodeState),
    Move(NodeState),
    Await(&'static str),
}

impl NodeState {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::AtRest => "AtRest",
            Self::Restarting { .. } => "Restarting",
            Self::StartingKpr { .. } => "StartingKpr",
            Self::Overlap => "Overlap",
            Self::TakingPorts { .. } => "TakingPorts",
            Self::Cleaning => "Cleaning",
            Self::Soaking => "Soaking",
            Self::Kpr => "Kpr",
            Self::Retreating { .. } => "Retreating",
        }
    }

    pub(crate) fn pods_to_replace(&self) -> &[String] {
        match self {
            Self::Restarting { replace, .. } => replace,
            Self::StartingKpr { replace }
            | Self::TakingPorts { replace }
            | Self::Retreating { replace, .. } => replace.as_slice(),
            _ => &[],
        }
    }

    /// The labels that go with this state: the agent's profile, and whether kube-proxy is kept off.
    pub(super) fn pins(&self) -> (Option<Profile>, bool) {
        match self {
            Self::AtRest | Self::Restarting { pinned: false, .. } => (None, false),
            Self::Retreating { .. } => (Some(Profile::Off), false),
            Self::StartingKpr { .. } => (Some(Profile::Overlap), false),
            Self::Overlap => (Some(Profile::Overlap), true),
            _ => (Some(Profile::Full), true),
        }
    }

    pub(super) fn is_at_rest(&self) -> bool {
        matches!(self, Self::AtRest | Self::Kpr)
    }

    pub(super) fn step(&self, seen: &Seen) -> Step {
        let restart = |replace: &Option<String>,
                       marked: &dyn Fn(Option<String>) -> Self,
                       done: Option<Self>| match (replace, &seen.agent) {
            (None, Some((uid, _))) => Step::Move(marked(Some(uid.clone()))),
            (Some(old), Some((uid, true))) if uid != old => {
                done.map_or(Step::Await("a change to the spec"), Step::Move)
            }
            // A corrected template must reach a node that is stuck on a broken one.
            (Some(old), Some((uid, false))) if uid != old && seen.outdated.contains(uid) => {
                Step::Move(marked(Some(uid.clone())))
            }
            _ => Step::Await("a new agent to be Ready"),
        };
        let healthy = seen.agent.as_ref().is_some_and(|(_, serves)| *serves);
        match self {
            Self::Kpr if seen.follows_default => Step::Move(Self::AtRest),
            Self::AtRest | Self::Kpr if seen.eligible && !seen.outdated.is_empty() => {
                Step::Begin(Self::Restarting {
                    replace: seen.outdated.clone(),
                    pinned: *self == Self::Kpr,
                })
            }
            Self::AtRest if seen.eligible && seen.may_start && healthy => {
                Step::Begin(Self::StartingKpr { replace: None })
            }
            Self::AtRest | Self::Kpr => Step::Rest,
            Self::Restarting { replace, pinned }
                if seen.outdated.iter().any(|uid| !replace.contains(uid)) =>
            {
                Step::Move(Self::Restarting { replace: seen.outdated.clone(), pinned: *pinned })
            }
            Self::Restarting { pinned, .. } if seen.soaked => {
                Step::Move(if *pinned { Self::Kpr } else { Self::AtRest })
            }
            Self::Restarting { .. } => Step::Await("its new pods to stay Ready"),
            Self::StartingKpr { replace } => match restart(
                replace,
                &|replace| Self::StartingKpr { replace },
                Some(Self::Overlap),
            ) {
                // Unless kube-proxy is there to fall back on, going back would help nobody.
                Step::Await(_) if seen.timed_out && seen.has_kube_proxy => {
                    Step::Move(Self::Retreating { replace: None, generation: seen.generation })
                }
                step => step,
            },
            Self::Overlap if seen.has_kube_proxy => Step::Await("kube-proxy's pod to go"),
            Self::Overlap => Step::Move(Self::TakingPorts { replace: None }),
            Self::TakingPorts { replace } => {
                restart(replace, &|replace| Self::TakingPorts { replace }, Some(Self::Cleaning))
            }
            Self::Cleaning if seen.cleaned => Step::Move(Self::Soaking),
            Self::Cleaning => Step::Await("kube-proxy's rules to be removed"),
            Self::Soaking if seen.soaked => Step::Move(Self::Kpr),
            Self::Soaking => Step::Await("its agent to stay Ready"),
            Self::Retreating { replace, generation } => {
                let marked = |replace| Self::Retreating { replace, generation: *generation };
                restart(replace, &marked, (seen.generation != *generation).then_some(Self::AtRest))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{NodeState::*, *};

    fn agent(uid: &str, serves: bool) -> Seen {
        Seen { agent: Some((uid.into(), serves)), has_kube_proxy: true, ..Seen::default() }
    }

    #[test]
    fn only_another_pod_being_ready_lets_kube_proxy_go() {
        let marked = StartingKpr { replace: Some("old".into()) };
        assert_eq!(
            StartingKpr { replace: None }.step(&agent("old", true)),
            Step::Move(marked.clone())
        );
        assert!(matches!(marked.step(&agent("old", true)), Step::Await(_)));
        assert!(matches!(marked.step(&agent("new", false)), Step::Await(_)));
        assert_eq!(marked.step(&agent("new", true)), Step::Move(Overlap));
    }

    #[test]
    fn an_agent_that_stays_down_is_taken_back_and_waits_for_a_new_spec() {
        let late = Seen { timed_out: true, generation: 4, ..agent("new", false) };
        let step = StartingKpr { replace: Some("old".into()) }.step(&late);
        assert_eq!(step, Step::Move(Retreating { replace: None, generation: 4 }));
        let back = Retreating { replace: Some("new".into()), generation: 4 };
        assert!(matches!(
            back.step(&Seen { generation: 4, ..agent("third", true) }),
            Step::Await(_)
        ));
        assert_eq!(back.step(&Seen { generation: 5, ..agent("third", true) }), Step::Move(AtRest));
    }
}
