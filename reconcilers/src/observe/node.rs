//! A node, and what can be written to it.

use k8s_openapi::api::core::v1::Taint;
use reconvoy::{Context, Editable, Machine, Result, State};
use serde::Serialize;
use serde_json::json;

use super::shape::{Condition, Metadata, Texts, is_ready};
use crate::{
    api::{NodeReport, names::*},
    model::{Admission, Failure, NodeState, Standing},
};

#[derive(Clone, PartialEq)]
pub(crate) struct NodeView {
    pub(crate) labels: Texts,
    /// The annotations with its state, and that state; `None` if only a newer release knows it.
    pub(crate) stored: Texts,
    pub(crate) state: Option<NodeState>,
    pub(crate) ready: bool,
    pub(crate) cordoned: bool,
    pub(crate) cordoned_by_us: bool,
    pub(crate) unbalanced_by_us: bool,
    pub(crate) taints: Vec<Taint>,
    pub(crate) failure: Option<Failure>,
    pub(crate) retry: bool,
    pub(crate) skipped: bool,
    pub(crate) report: Option<NodeReport>,
    pub(crate) boot: String,
    pub(crate) seen_in_boot: Option<String>,
    pub(super) kubelet: String,
    pub(crate) kernel: Option<(u32, u32)>,
}

shapes! {
    pub(super) struct Shape { metadata: Metadata, spec: Spec, status: Status }
    struct Spec { unschedulable: bool, taints: Vec<Taint> }
    struct Status { conditions: Vec<Condition>, node_info: Info }
    struct Info { kubelet_version: String, kernel_version: String, #[serde(rename = "bootID")] boot: String }
}

impl Editable for NodeView {
    fn fields(&self) -> impl Serialize {
        let annotations = json!({
            CORDONED: self.cordoned_by_us.then_some("true"),
            UNBALANCED: self.unbalanced_by_us.then_some("true"),
            RETRY: self.retry.then_some("true"),
            SEEN_IN_BOOT: self.seen_in_boot,
            FAILURE: self.failure.as_ref().map(|it| json!(it).to_string()),
        });
        let taints = Some(&self.taints).filter(|it| !it.is_empty());
        let spec = json!({"unschedulable": self.cordoned.then_some(true), "taints": taints});
        json!({"metadata": {"labels": self.labels, "annotations": annotations}, "spec": spec})
    }
}

impl NodeView {
    pub(super) fn project(Shape { metadata, spec, status }: Shape) -> Option<Self> {
        let Metadata { labels, mut annotations, .. } = metadata;
        let stored: Texts =
            annotations.extract_if(.., |key, _| key.ends_with("/state.node")).collect();
        let machine = Machine::<NodeState>::read(stored.values().next().map(String::as_str));
        let report = annotations.get(REPORT).and_then(|it| serde_json::from_str(it).ok());
        // Cilium runs on Linux only.
        labels.get("kubernetes.io/os").is_none_or(|os| os == "linux").then(|| Self {
            labels,
            stored,
            state: machine.ok().map(|it| it.state().clone()),
            ready: is_ready(&status.conditions),
            cordoned: spec.unschedulable,
            cordoned_by_us: annotations.contains_key(CORDONED),
            unbalanced_by_us: annotations.contains_key(UNBALANCED),
            taints: spec.taints,
            failure: annotations.get(FAILURE).and_then(|it| serde_json::from_str(it).ok()),
            retry: annotations.contains_key(RETRY),
            skipped: annotations.get(SKIP).is_some_and(|it| it != "false"),
            report: report.filter(|it: &NodeReport| it.version == NodeReport::VERSION),
            seen_in_boot: annotations.remove(SEEN_IN_BOOT),
            boot: status.node_info.boot,
            kubelet: status.node_info.kubelet_version,
            kernel: major_minor(&status.node_info.kernel_version),
        })
    }

    pub(crate) fn machine(&self, context: &Context) -> Result<Machine<NodeState>> {
        Machine::read(self.stored.get(&context.state_annotation(NodeState::NAME)).map(|it| &**it))
    }

    pub(super) fn standing(&self) -> Standing {
        self.state.as_ref().map_or(Standing::Moving, NodeState::standing)
    }

    /// A distribution that runs kube-proxy by its own means.
    pub(super) fn distribution(&self) -> Option<&'static str> {
        let signs = [
            (self.labels.contains_key("kubernetes.azure.com/cluster"), "AKS"),
            (self.labels.contains_key("cloud.google.com/gke-nodepool"), "GKE"),
            (self.kubelet.contains("+k3s"), "k3s"),
            (self.kubelet.contains("+rke2"), "RKE2"),
        ];
        signs.into_iter().find_map(|(shows, name)| shows.then_some(name))
    }

    pub(super) fn is_ready_worker(&self) -> bool {
        self.ready && !self.skipped && !self.is_control_plane()
    }

    pub(super) fn is_control_plane(&self) -> bool {
        self.labels.contains_key("node-role.kubernetes.io/control-plane")
    }

    pub(crate) fn has_label(&self, admission: Admission) -> bool {
        self.labels.get(KUBE_PROXY_LABEL).is_some_and(|it| it == <&str>::from(admission))
    }

    /// Whether its node agent has acted on the label that keeps kube-proxy off.
    pub(super) fn has_acknowledged(&self) -> bool {
        self.report.as_ref().is_some_and(|it| it.excluded == self.has_label(Admission::Excluded))
    }

    pub(crate) fn problem(&self) -> Option<&String> {
        self.report.as_ref()?.problem.as_ref()
    }
}
