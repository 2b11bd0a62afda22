//! The cluster's machine. The default that a new node gets walks the same states as any node, last.

use reconvoy::{Outcome, State};
use serde::{Deserialize, Serialize};

use crate::cilium::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// The cluster has not been looked at yet.
    Unknown,
    /// At rest, with kube-proxy.
    Proxy,
    /// Profiles and kube-proxy's affinity are being put in place.
    Preparing,
    Nodes,
    /// New nodes get both kube-proxy and the replacement.
    DefaultOverlap,
    /// kube-proxy's DaemonSet stops placing pods.
    Parking,
    /// New nodes get the replacement with its health ports.
    DefaultFull,
    /// The labels come off the nodes.
    Tidying,
    /// At rest, without kube-proxy.
    Replaced,
}

impl State for Stage {
    const NAME: &str = "handover";
    const TRANSITIONS: &[(&str, &str)] = &[
        ("Unknown", "Proxy"),
        ("Unknown", "Replaced"),
        ("Proxy", "Preparing"),
        ("Preparing", "Proxy"),
        ("Preparing", "Nodes"),
        ("Nodes", "DefaultOverlap"),
        ("DefaultOverlap", "Parking"),
        ("Parking", "DefaultFull"),
        ("DefaultFull", "Tidying"),
        ("Tidying", "Replaced"),
    ];

    fn initial() -> Self {
        Self::Unknown
    }
}

/// What is seen of the cluster.
#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    /// The profile in `cilium-config`, if there is one.
    pub(super) default: Option<Profile>,
    /// Every agent and the operator run the wanted chart and values, and no kubelet upgrade is under way.
    pub(super) rolled_out: bool,
    /// Profiles exist, and kube-proxy can be kept off single nodes.
    pub(super) prepared: bool,
    pub(super) all_nodes_done: bool,
    pub(super) any_node_pinned: bool,
    /// kube-proxy's DaemonSet is absent or places no pod, and none is left.
    pub(super) proxy_gone: bool,
}

impl Stage {
    pub(crate) fn is_under_way(self) -> bool {
        (Self::Preparing..=Self::Tidying).contains(&self)
    }

    pub(crate) fn is_replaced(self) -> bool {
        self >= Self::Tidying
    }

    pub(super) fn moves_nodes(self) -> bool {
        (Self::Nodes..=Self::DefaultFull).contains(&self)
    }

    pub(crate) fn default_profile(self) -> Profile {
        match self {
            _ if self >= Self::DefaultFull => Profile::Full,
            Self::DefaultOverlap | Self::Parking => Profile::Overlap,
            _ => Profile::Off,
        }
    }

    /// The stage of a cluster that we see for the first time.
    pub(super) fn adopt(
        has_kube_proxy: bool,
        default: Option<Profile>,
        wanted: Option<bool>,
    ) -> Result<Self, Outcome> {
        let refuse = |why: &str| {
            Err(Outcome::blocked(
                "Unsupported",
                format!("{why}, and this release cannot take over from there"),
            ))
        };
        match (has_kube_proxy, default) {
            (true, None | Some(Profile::Off)) => Ok(Self::Proxy),
            (true, _) => refuse("kube-proxy and Cilium's replacement both run"),
            (false, _) if wanted == Some(true) => {
                refuse("there is no DaemonSet kube-system/kube-proxy")
            }
            (false, None | Some(Profile::Full)) => Ok(Self::Replaced),
            (false, _) => refuse(
                "Services are routed by something other than kube-proxy's DaemonSet or Cilium",
            ),
        }
    }

    /// The next stage, or else how things stand. `wanted` is `kubeProxy.enabled`.
    pub(super) fn next(self, wanted: Option<bool>, facts: Facts) -> Result<Self, Outcome> {
        let default_set = facts.default == Some(self.default_profile());
        let step = |ready: bool, next: Self, awaited: &str| match ready {
            true => Ok(next),
            false => Err(Outcome::waiting(format!("{self:?}"), format!("waits for {awaited}"))),
        };
        match (self, wanted) {
            (Self::Proxy, Some(false)) => Ok(Self::Preparing),
            (Self::Preparing, Some(true)) => Ok(Self::Proxy),
            (Self::Unknown | Self::Proxy, _) if facts.rolled_out => {
                Err(Outcome::ready_with("KubeProxy", "kube-proxy routes Services"))
            }
            (Self::Unknown | Self::Proxy, _) => step(false, self, "Cilium's rollout"),
            (_, Some(true)) => Err(Outcome::blocked(
                "Unsupported",
                "spec.kubeProxy.enabled: this release cannot bring kube-proxy back; no further node moves until it is false or unset",
            )),
            (Self::Preparing, _) if !facts.rolled_out => step(false, self, "Cilium's rollout"),
            (Self::Preparing, _) => {
                step(facts.prepared, Self::Nodes, "the profiles and kube-proxy's affinity")
            }
            (Self::Nodes, _) => step(facts.all_nodes_done, Self::DefaultOverlap, "the nodes"),
            (Self::DefaultOverlap, _) => step(
                default_set && facts.all_nodes_done,
                Self::Parking,
                "the new default and late nodes",
            ),
            (Self::Parking, _) => {
                step(facts.proxy_gone, Self::DefaultFull, "kube-proxy to be parked")
            }
            (Self::DefaultFull, _) => step(
                default_set && facts.all_nodes_done,
                Self::Tidying,
                "the new default and late nodes",
            ),
            (Self::Tidying, _) => {
                step(!facts.any_node_pinned, Self::Replaced, "the labels to come off")
            }
            (Self::Replaced, _) if facts.rolled_out => {
                Err(Outcome::ready_with("Replaced", "Cilium routes Services"))
            }
            (Self::Replaced, _) => step(false, self, "Cilium's rollout"),
        }
    }
}
