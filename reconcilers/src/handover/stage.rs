//! The cluster's machine. The default that a new node gets walks the same states as any node: last
//! on the way to the replacement, and first on the way back.

use reconvoy::State;
use serde::{Deserialize, Serialize};

use self::Stage::*;
use crate::{cilium::Profile, node_report::Placement};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// The cluster has not been taken over.
    Unknown,
    /// At rest, with kube-proxy.
    Proxy,
    /// At rest, as it was found: with kube-proxy and the replacement on every node.
    Both,
    /// kube-proxy gets a new configuration, node by node.
    Reconfiguring,
    /// Profiles and kube-proxy's affinity are being put in place.
    Preparing,
    Nodes,
    /// New nodes get both kube-proxy and the replacement.
    DefaultOverlap,
    /// kube-proxy is no longer started anywhere.
    Parking,
    /// New nodes get the replacement with its health ports.
    DefaultFull,
    /// The labels come off the nodes.
    Tidying,
    /// At rest, without kube-proxy.
    Replaced,
    /// Every node is labelled to stay as it is, so that the default can go back.
    Pinning,
    BackToOverlap,
    Unparking,
    BackToOff,
    NodesBack,
}

impl State for Stage {
    const NAME: &str = "handover";
    const TRANSITIONS: &[(&str, &str)] = &[
        ("Unknown", "Proxy"),
        ("Unknown", "Both"),
        ("Unknown", "Replaced"),
        ("Unknown", "Reconfiguring"),
        ("Unknown", "Preparing"),
        ("Unknown", "DefaultOverlap"),
        ("Unknown", "DefaultFull"),
        ("Proxy", "Unknown"),
        ("Replaced", "Unknown"),
        ("Proxy", "Reconfiguring"),
        ("Reconfiguring", "Proxy"),
        ("Proxy", "Preparing"),
        ("Preparing", "Nodes"),
        ("Nodes", "DefaultOverlap"),
        ("DefaultOverlap", "Parking"),
        ("Parking", "DefaultFull"),
        ("DefaultFull", "Tidying"),
        ("Tidying", "Replaced"),
        ("Replaced", "Pinning"),
        ("Pinning", "BackToOverlap"),
        ("BackToOverlap", "Unparking"),
        ("Unparking", "BackToOff"),
        ("BackToOff", "NodesBack"),
        ("NodesBack", "Proxy"),
        ("Both", "DefaultOverlap"),
        ("Both", "Unparking"),
        // Turning round.
        ("Preparing", "NodesBack"),
        ("Nodes", "NodesBack"),
        ("NodesBack", "Preparing"),
        ("DefaultOverlap", "Unparking"),
        ("Unparking", "DefaultOverlap"),
        ("DefaultFull", "Pinning"),
        ("BackToOverlap", "DefaultFull"),
        ("Pinning", "Tidying"),
        // kube-proxy has come back uninvited.
        ("Replaced", "DefaultFull"),
    ];

    fn initial() -> Self {
        Unknown
    }
}

/// What is seen of the cluster.
#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    /// What a new node gets is as this stage wants it, for Cilium and for kube-proxy.
    pub(super) default_set: bool,
    pub(super) placed: bool,
    /// Every agent and the operator run the wanted chart and values.
    pub(super) rolled_out: bool,
    /// The same, but where canaries go first, the other agents need not.
    pub(super) may_switch: bool,
    /// No replica of Cilium's operator is available.
    pub(super) lacks_operator: bool,
    /// Profiles exist, kubeadm has been told, and kube-proxy can be kept off single nodes.
    pub(super) prepared: bool,
    pub(super) all_replaced: bool,
    pub(super) all_at_rest: bool,
    pub(super) any_pinned: bool,
    pub(super) any_unpinned: bool,
    pub(super) any_kube_proxy: bool,
    /// kube-proxy's image and configuration are fit to start with.
    pub(super) kube_proxy_current: bool,
    /// Every kube-proxy pod has the new configuration.
    pub(super) reconfigured: bool,
    /// kube-proxy has been on the nodes since they were all done.
    pub(super) intruded: bool,
}

/// How a cluster is found.
#[derive(Clone, Copy)]
pub(super) struct Found {
    pub(super) has_kube_proxy: bool,
    /// Whether the CNI's default is to replace kube-proxy; `None` if there is no Cilium, or it is not ours.
    pub(super) replaces: Option<bool>,
    /// Nodes bear the labels of a handover whose `ClusterNetwork` was deleted.
    pub(super) any_pinned: bool,
}

impl Stage {
    pub(crate) fn is_under_way(self) -> bool {
        !matches!(self, Unknown | Proxy | Both | Replaced)
    }

    /// Whether nodes that are on their way go towards the replacement.
    pub(crate) fn heads_for_replacement(self) -> bool {
        !matches!(self, Unknown | Proxy | Both | Reconfiguring | NodesBack)
    }

    /// Whether the cluster has, or is moving to, kube-proxy.
    pub(super) fn enables_kube_proxy(self) -> bool {
        !matches!(
            self,
            Preparing | Nodes | DefaultOverlap | Parking | DefaultFull | Tidying | Replaced
        )
    }

    pub(crate) fn default_profile(self) -> Profile {
        match self {
            DefaultFull | Tidying | Replaced | Pinning => Profile::Full,
            Both | DefaultOverlap | Parking | BackToOverlap | Unparking => Profile::Overlap,
            _ => Profile::Off,
        }
    }

    pub(crate) fn placement(self) -> Placement {
        match self {
            Unknown | Proxy | Both => Placement::Everywhere,
            Parking | DefaultFull | Tidying | Replaced | Pinning | BackToOverlap => {
                Placement::Parked
            }
            _ => Placement::Steerable,
        }
    }

    /// The stage of a cluster that we see for the first time, or why there is none.
    pub(super) fn adopt(found: Found, wanted: Option<bool>) -> Result<Self, &'static str> {
        Ok(match (found.has_kube_proxy, found.replaces) {
            _ if found.any_pinned && wanted.is_none() => {
                return Err(
                    "a handover was left unfinished; set spec.kubeProxy.enabled to say which way it goes",
                );
            }
            (true, Some(true)) if found.any_pinned => DefaultOverlap,
            (true, _) if found.any_pinned => Preparing,
            (false, _) if found.any_pinned => DefaultFull,
            (true, Some(true)) => Both,
            (true, _) | (false, Some(false)) => Proxy,
            (false, None) if wanted == Some(true) => Proxy,
            (false, _) => Replaced,
        })
    }

    /// The next stage, or else what this one waits for. `None` is at rest. `wanted` is the goal
    /// for kube-proxy. A stage turns round only once its own change has landed, or that change
    /// could land in the middle of the way back.
    pub(super) fn next(
        self,
        wanted: Option<bool>,
        facts: Facts,
    ) -> Result<Self, Option<&'static str>> {
        let back = wanted.unwrap_or(self.enables_kube_proxy());
        let (rollout, default) =
            ((facts.rolled_out, "Cilium's rollout"), (facts.default_set, "Cilium's new default"));
        let (placed, pins) = (
            (facts.placed, "kube-proxy's placement"),
            (!facts.any_unpinned, "every node to be labelled"),
        );
        let (prepared, nodes) = (
            (facts.prepared, "the profiles and kube-proxy's affinity"),
            (facts.all_replaced, "the nodes"),
        );
        // kube-proxy is not touched for the sake of a Cilium that may never be ours.
        let release =
            (facts.default_set, "Cilium to have the spec's values; CiliumReady says more");
        let unfinished =
            [release, rollout].into_iter().find(|(holds, _)| !holds).map(|(_, what)| what);
        let (conditions, next): (&[(bool, &'static str)], _) = match (self, back) {
            (Replaced, false) if facts.intruded => (&[], DefaultFull),
            (Unknown, _) => return Err(None),
            (Proxy, true) | (Replaced, false) => return Err(unfinished),
            (Both, _) if wanted.is_none() => return Err(unfinished),
            (Both, true) => (&[release], Unparking),
            (Both, false) => (&[release], DefaultOverlap),
            (Unparking, false) => (&[placed], DefaultOverlap),
            (Reconfiguring, _) => (
                &[(facts.reconfigured && facts.all_at_rest && !facts.any_pinned, "the nodes")],
                Proxy,
            ),
            (Proxy, false) => (&[release], Preparing),
            (NodesBack, false) => (&[], Preparing),
            (Preparing | Nodes, true) => (&[], NodesBack),
            (Preparing, false) => {
                (&[(facts.may_switch && !facts.lacks_operator, rollout.1), prepared], Nodes)
            }
            (Nodes, false) => (&[nodes], DefaultOverlap),
            (DefaultOverlap, false) => (&[default, prepared, nodes], Parking),
            (DefaultOverlap, true) => (&[default], Unparking),
            (Parking, _) => (
                &[placed, (!facts.any_kube_proxy, "kube-proxy to leave the last nodes")],
                DefaultFull,
            ),
            (DefaultFull, false) => (&[default, placed, nodes, rollout], Tidying),
            (DefaultFull, true) => (&[default], Pinning),
            (Tidying, _) => (&[(!facts.any_pinned, "the labels to come off")], Replaced),
            (Replaced, true) => (&[rollout], Pinning),
            (Pinning, false) => (&[pins], Tidying),
            (Pinning, true) => (&[pins, placed], BackToOverlap),
            (BackToOverlap, false) => (&[default], DefaultFull),
            (BackToOverlap, true) => (
                &[
                    default,
                    placed,
                    (facts.kube_proxy_current, "kube-proxy's DaemonSet to be rebuilt"),
                ],
                Unparking,
            ),
            (Unparking, true) => (&[default, placed], BackToOff),
            (BackToOff, _) => (&[default, pins], NodesBack),
            (NodesBack, true) => (&[(facts.all_at_rest && !facts.any_pinned, "the nodes")], Proxy),
        };
        conditions
            .iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(next), |(_, awaited)| Err(Some(*awaited)))
    }
}
