//! The cluster's stages. The default, which a new node gets, takes the same steps as any node: last
//! on the way to the replacement, and first on the way back.

use serde::{Deserialize, Serialize};

use self::Stage::*;
use super::routing::{Placement, Profile};

macro_rules! stages {
    ($($(#[$doc:meta])* $stage:ident: $default:ident, $place:ident => $($next:ident)|+;)+) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize)]
        pub(crate) enum Stage { $($(#[$doc])* $stage,)+ }

        impl Stage {
            pub(crate) const TRANSITIONS: &[(&str, &str)] =
                &[$($((stringify!($stage), stringify!($next)),)+)+];

            /// The profile of a node without labels.
            pub(crate) fn default_profile(self) -> Profile {
                match self { $($stage => Profile::$default,)+ }
            }

            pub(crate) fn placement(self) -> Placement {
                match self { $($stage => Placement::$place,)+ }
            }
        }
    };
}

stages! {
    /// The cluster has not been taken over.
    #[default]
    Unknown:        Off,     Everywhere => Proxy | Both | Replaced | Reconfiguring | Preparing
                                           | DefaultOverlap | DefaultFull;
    /// At rest, with kube-proxy.
    Proxy:          Off,     Everywhere => Preparing | Reconfiguring | Unknown;
    /// At rest, as it was found: with kube-proxy and the replacement on every node.
    Both:           Overlap, Everywhere => DefaultOverlap | Unparking;
    /// kube-proxy gets new settings, node by node.
    Reconfiguring:  Off,     Steerable  => Proxy;
    /// Profiles and kube-proxy's affinity are put in place.
    Preparing:      Off,     Steerable  => Nodes | NodesBack;
    Nodes:          Off,     Steerable  => DefaultOverlap | NodesBack;
    DefaultOverlap: Overlap, Steerable  => Parking | Unparking;
    Parking:        Overlap, Parked     => DefaultFull | Unparking;
    DefaultFull:    Full,    Parked     => Tidying | Pinning;
    /// The labels come off the nodes.
    Tidying:        Full,    Parked     => Replaced;
    /// At rest, without kube-proxy.
    Replaced:       Full,    Parked     => Pinning | DefaultFull | Unknown;
    /// Every node is pinned as it is, so that the default can go back.
    Pinning:        Full,    Parked     => BackToOverlap | Tidying;
    BackToOverlap:  Overlap, Parked     => Unparking | DefaultFull;
    Unparking:      Overlap, Steerable  => BackToOff | DefaultOverlap;
    BackToOff:      Off,     Steerable  => NodesBack;
    NodesBack:      Off,     Steerable  => Proxy | Preparing;
}

impl Stage {
    pub(crate) fn is_under_way(self) -> bool {
        !matches!(self, Unknown | Proxy | Both | Replaced)
    }

    /// Whether the nodes that are switching go towards the replacement.
    pub(crate) fn heads_for_replacement(self) -> bool {
        !matches!(self, Unknown | Proxy | Both | Reconfiguring | NodesBack)
    }

    pub(super) fn enables_kube_proxy(self) -> bool {
        !(Preparing..=Replaced).contains(&self)
    }
}
