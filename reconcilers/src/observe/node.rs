//! A node, and what can be written to it.

use std::collections::BTreeMap;

use reconvoy::{Context, Editable, Machine, Result, State};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Condition, Metadata, is_ready, major_minor};
use crate::{
    handover::{
        CORDON_ANNOTATION, Failure, NodeState, RETRY_ANNOTATION, SKIP_ANNOTATION,
        UNBALANCED_ANNOTATION,
    },
    node_report::{
        EXCLUDED, KUBE_PROXY_LABEL, NodeReport, REPORT_ANNOTATION, SEEN_IN_BOOT_ANNOTATION,
    },
};

#[derive(Clone, PartialEq)]
pub(crate) struct NodeView {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) states: BTreeMap<String, String>,
    pub(crate) ready: bool,
    pub(crate) cordoned: bool,
    pub(crate) cordoned_by_us: bool,
    pub(crate) unbalanced_by_us: bool,
    pub(crate) failure: Option<Failure>,
    pub(crate) retry: bool,
    pub(crate) skipped: bool,
    pub(crate) report: Option<NodeReport>,
    pub(crate) boot: String,
    /// The boot in which the replacement was seen to run on it.
    pub(crate) seen_in_boot: Option<String>,
    kubelet: String,
    pub(super) kernel: Option<(u32, u32)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Shape {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    node_info: Info,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Info {
    kubelet_version: String,
    kernel_version: String,
    #[serde(rename = "bootID")]
    boot: String,
}

impl Editable for NodeView {
    fn fields(&self) -> impl Serialize {
        let annotations = json!({
            CORDON_ANNOTATION: self.cordoned_by_us.then_some("true"),
            UNBALANCED_ANNOTATION: self.unbalanced_by_us.then_some("true"),
            RETRY_ANNOTATION: self.retry.then_some("true"),
            SEEN_IN_BOOT_ANNOTATION: self.seen_in_boot,
            Failure::ANNOTATION: self.failure.as_ref().map(|it| json!(it).to_string()),
        });
        let spec = json!({"unschedulable": self.cordoned.then_some(true)});
        json!({"metadata": {"labels": self.labels, "annotations": annotations}, "spec": spec})
    }
}

impl NodeView {
    pub(super) fn project(Shape { metadata, spec, status }: Shape) -> Option<Self> {
        let Metadata { labels, annotations, .. } = metadata;
        let is_state = |key: &String| {
            key.rsplit_once("/state.").is_some_and(|(_, name)| name == NodeState::NAME)
        };
        let report = annotations
            .get(REPORT_ANNOTATION)
            .and_then(|it| serde_json::from_str::<NodeReport>(it).ok());
        // Cilium runs on Linux only.
        labels.get("kubernetes.io/os").is_none_or(|os| os == "linux").then(|| Self {
            labels,
            ready: is_ready(&status.conditions),
            cordoned: spec.unschedulable,
            cordoned_by_us: annotations.contains_key(CORDON_ANNOTATION),
            unbalanced_by_us: annotations.contains_key(UNBALANCED_ANNOTATION),
            failure: annotations
                .get(Failure::ANNOTATION)
                .and_then(|it| serde_json::from_str(it).ok()),
            retry: annotations.contains_key(RETRY_ANNOTATION),
            skipped: annotations.get(SKIP_ANNOTATION).is_some_and(|it| it != "false"),
            report: report.filter(|it| it.version == NodeReport::VERSION),
            seen_in_boot: annotations.get(SEEN_IN_BOOT_ANNOTATION).cloned(),
            states: annotations.into_iter().filter(|(key, _)| is_state(key)).collect(),
            boot: status.node_info.boot,
            kubelet: status.node_info.kubelet_version,
            kernel: major_minor(&status.node_info.kernel_version),
        })
    }

    /// `None` if only a newer release knows it.
    pub(super) fn state(&self) -> Option<NodeState> {
        let machine = Machine::<NodeState>::read(self.states.values().next().map(String::as_str));
        machine.ok().map(|it| it.state().clone())
    }

    pub(super) fn kubelet_minor(&self) -> Option<u32> {
        major_minor(&self.kubelet).map(|(_, minor)| minor)
    }

    /// Whether it has rebooted since the replacement was seen to run on it.
    pub(crate) fn has_rebooted(&self) -> bool {
        self.seen_in_boot.as_ref().is_some_and(|it| *it != self.boot)
    }

    /// A distribution that runs kube-proxy by its own means.
    pub(super) fn distribution(&self) -> Option<&'static str> {
        let by_label =
            [("kubernetes.azure.com/cluster", "AKS"), ("cloud.google.com/gke-nodepool", "GKE")];
        let by_version = [("+k3s", "k3s"), ("+rke2", "RKE2")];
        let labelled = by_label.into_iter().find(|(label, _)| self.labels.contains_key(*label));
        labelled
            .or_else(|| by_version.into_iter().find(|(mark, _)| self.kubelet.contains(mark)))
            .map(|(_, name)| name)
    }

    pub(crate) fn is_ready_worker(&self) -> bool {
        self.ready && !self.skipped && !self.is_control_plane()
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.labels.contains_key("node-role.kubernetes.io/control-plane")
    }

    /// Whether its agent has acted on the label that keeps kube-proxy off.
    pub(crate) fn has_acknowledged(&self) -> bool {
        let excluded = self.labels.get(KUBE_PROXY_LABEL).is_some_and(|it| it == EXCLUDED);
        self.report.as_ref().is_some_and(|report| report.excluded == excluded)
    }

    pub(crate) fn machine(&self, context: &Context) -> Result<Machine<NodeState>> {
        Machine::read(
            self.states.get(&context.state_annotation(NodeState::NAME)).map(String::as_str),
        )
    }
}
