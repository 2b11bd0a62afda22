//! The two programs that can route a node's Services, and how each is steered.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

/// What a Cilium agent does about Services. It reads this once, when it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Profile {
    /// It leaves them to kube-proxy.
    Off,
    /// It routes them too, but leaves the health ports to kube-proxy.
    Overlap,
    /// It routes them, and has the health ports.
    Full,
}

impl Profile {
    pub(crate) fn label(self) -> &'static str {
        self.into()
    }
}

/// Where kube-proxy runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Placement {
    Everywhere,
    /// Everywhere but on the nodes that exclude it.
    Steerable,
    /// Only on the nodes that want it.
    Parked,
}

impl Placement {
    /// Whether a default with the health ports could meet kube-proxy: on a new node, unless its
    /// DaemonSet wants no pod anywhere, or on an unpinned one where it still runs.
    pub(crate) fn meets_the_default(self, is_unused: bool, runs_on_unpinned: bool) -> bool {
        runs_on_unpinned || (self != Self::Parked && !is_unused)
    }
}

/// What a node's label says about kube-proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Admission {
    Excluded,
    /// The node has failed without it, and gets it even from a parked DaemonSet.
    Wanted,
}

/// Which of two routers that both run must be seen at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Router {
    /// Whichever answers.
    Any,
    /// Cilium's replacement, which translates the address in the socket itself.
    Replacement,
    /// kube-proxy, whose rules then have the address. Reading them needs privileges.
    KubeProxy,
}
