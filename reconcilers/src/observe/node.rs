//! A node, and the terms by which nodes are counted without a scan.

use std::collections::BTreeMap;

use reconvoy::{Context, Machine, Result, State};
use serde::Deserialize;

use super::{Condition, Metadata, is_ready, major_minor};
use crate::{
    handover::{
        CORDON_ANNOTATION, FENCE_ANNOTATION, Failure, NodeState, RETRY_ANNOTATION, SKIP_ANNOTATION,
        UNBALANCED_ANNOTATION,
    },
    node_report::{
        EXCLUDED, HostProxy, KUBE_PROXY_LABEL, NodeReport, REPORT_ANNOTATION,
        SEEN_IN_BOOT_ANNOTATION,
    },
};

#[derive(PartialEq)]
pub(crate) struct NodeView {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) states: BTreeMap<String, String>,
    pub(crate) ready: bool,
    pub(crate) cordoned: bool,
    pub(crate) cordoned_by_us: bool,
    pub(crate) unbalanced_by_us: bool,
    pub(crate) failure: Option<Failure>,
    pub(crate) fenced: bool,
    pub(crate) retry: bool,
    pub(crate) skipped: bool,
    pub(crate) report: Option<NodeReport>,
    pub(crate) boot: String,
    /// It has rebooted since the replacement was seen to run on it.
    pub(crate) has_rebooted: bool,
    kubelet: String,
    kernel: Option<(u32, u32)>,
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
            fenced: annotations.contains_key(FENCE_ANNOTATION),
            retry: annotations.contains_key(RETRY_ANNOTATION),
            skipped: annotations.get(SKIP_ANNOTATION).is_some_and(|it| it != "false"),
            report: report.filter(|it| it.version == NodeReport::VERSION),
            has_rebooted: annotations
                .get(SEEN_IN_BOOT_ANNOTATION)
                .is_some_and(|it| *it != status.node_info.boot),
            states: annotations.into_iter().filter(|(key, _)| is_state(key)).collect(),
            boot: status.node_info.boot,
            kubelet: status.node_info.kubelet_version,
            kernel: major_minor(&status.node_info.kernel_version),
        })
    }

    pub(super) fn terms(&self) -> Vec<String> {
        let machine =
            Machine::<NodeState>::read(self.states.values().next().map(String::as_str)).ok();
        let state = machine.as_ref().map(Machine::state);
        let mut terms = vec![match state {
            Some(NodeState::Kpr { round }) => format!("state:Kpr{round}"),
            Some(state) if state.is_at_rest() => format!("state:{}", state.name()),
            _ => "state:Moving".into(),
        }];
        let minor = major_minor(&self.kubelet).map(|(_, minor)| minor);
        let facts = [
            ("pinned", state.is_none_or(|it| it.pins().profile.is_some())),
            ("unpinned", state.is_some_and(|it| it.pins().profile.is_none())),
            ("moving", !self.skipped && state.is_none_or(|it| !it.is_at_rest())),
            ("switching", !self.skipped && state.is_none_or(NodeState::is_switching)),
            ("ready-worker", self.is_ready_worker()),
            ("kernel-before-nftables", self.kernel.is_some_and(|it| it < (5, 13))),
            ("silent", self.report.is_none()),
            ("no-agent", self.report.is_none() && !self.skipped),
            ("unacknowledged", self.report.is_some() && !self.has_acknowledged()),
            (
                "runs-kube-proxy",
                self.report.as_ref().is_some_and(|it| it.kube_proxy == HostProxy::Running),
            ),
        ];
        terms.extend(facts.into_iter().filter(|(_, holds)| *holds).map(|(term, _)| term.into()));
        if self.is_ready_worker() {
            terms.push(format!(
                "worker:{}",
                state.filter(|it| it.is_at_rest()).map_or("Moving", NodeState::name)
            ));
        }
        terms.extend(
            self.failure
                .iter()
                .filter_map(|it| Some(format!("failed-with:{}", it.configuration.as_ref()?))),
        );
        terms.extend(minor.map(|minor| format!("kubelet:{minor}")));
        terms
            .extend(minor.filter(|_| self.report.is_none()).map(|minor| format!("silent:{minor}")));
        terms.extend(self.distribution().map(|name| format!("managed:{name}")));
        if let Some(report) = &self.report {
            terms.push(format!("placement:{:?}", report.placement));
            terms.push(format!("settings:{}", report.kubelet.as_deref().unwrap_or_default()));
            terms.push(format!("keys:{}", report.keys.join(",")));
        }
        terms
    }

    /// A distribution that runs kube-proxy by its own means.
    fn distribution(&self) -> Option<&'static str> {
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
