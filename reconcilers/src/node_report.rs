//! What the operator and a node's agent say to each other on the Node itself.

use serde::{Deserialize, Serialize};

/// With the value [`EXCLUDED`], it keeps kube-proxy off a node.
pub(crate) const KUBE_PROXY_LABEL: &str = "reconvoy.dev/kube-proxy";
pub(crate) const EXCLUDED: &str = "excluded";
/// With this value, the node gets kube-proxy's DaemonSet even while that is parked.
pub(crate) const WANTED: &str = "wanted";
/// The boot in which the replacement was seen to run. In a later one it has yet to start, so an
/// agent that has not acted on the label by then ignores it, and the node's switch begins again.
pub(crate) const SEEN_IN_BOOT_ANNOTATION: &str = "reconvoy.dev/seen-in-boot";
/// The id of the kubelet settings that a node is to take. Without it, it takes the settled ones.
pub(crate) const KUBELET_LABEL: &str = "reconvoy.dev/kubelet-settings";
pub(crate) const REPORT_ANNOTATION: &str = "reconvoy.dev/agent";

/// Where kube-proxy runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Placement {
    Everywhere,
    /// Everywhere but on the nodes that are labelled as excluded.
    Steerable,
    /// It is started nowhere.
    Parked,
}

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
