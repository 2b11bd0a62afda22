//! What a node agent says to the operator, on the Node itself.

use serde::{Deserialize, Serialize};

use crate::model::Placement;

/// kube-proxy as a host service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum HostProxy {
    #[default]
    Running,
    /// It is stopped, and its rules are still there.
    Stale,
    Stopped,
}

/// An agent's account of its node. Fields that a newer agent adds are ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeReport {
    pub(crate) version: u32,
    /// The agent's release, and the formats that it reads.
    pub(crate) agent: String,
    pub(crate) reads: Vec<String>,
    /// The ids of the keys that it trusts.
    pub(crate) keys: Vec<String>,
    /// The ids of the kubelet settings that it takes as settled, and that are in effect.
    pub(crate) settled: Option<String>,
    pub(crate) kubelet: Option<String>,
    /// The placement and the label that it has acted on.
    pub(crate) placement: Option<Placement>,
    pub(crate) excluded: bool,
    pub(crate) kube_proxy: HostProxy,
    pub(crate) problem: Option<String>,
}

impl NodeReport {
    pub(crate) const VERSION: u32 = 1;
}
