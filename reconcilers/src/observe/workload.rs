//! Cilium's and kube-proxy's workloads, and the DaemonSets of other CNIs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Metadata, Role};
use crate::{
    cilium::{STAMP, stamps::WAS_ON_DELETE},
    kube_proxy::{self, CONFIG_STAMP, WAS_ROLLING},
    node_report::Placement,
};

/// The DaemonSets of other CNIs start like this.
const OTHER_CNIS: [&str; 12] = [
    "antrea-agent",
    "aws-node",
    "azure-cns",
    "calico-node",
    "canal",
    "kindnet",
    "kube-flannel",
    "kube-ovn-cni",
    "kube-router",
    "ovnkube-node",
    "rke2-canal",
    "weave-net",
];

#[derive(PartialEq)]
pub(crate) struct DaemonSetView {
    pub(crate) is_other_cni: bool,
    /// The Helm values that it came from.
    pub(crate) stamp: Option<String>,
    pub(crate) generation: i64,
    pub(crate) template: u64,
    pub(crate) image: String,
    /// Whether an agent reads its node's `CiliumNodeConfig` when it starts.
    pub(crate) reads_profiles: bool,
    /// Whether Cilium's was `OnDelete` before we made it so.
    pub(crate) was_on_delete: bool,
    /// The rest is for kube-proxy.
    pub(crate) pod_spec: Value,
    pub(crate) placement: Placement,
    pub(crate) config: String,
    pub(crate) on_delete: bool,
    /// Whether it was we who made it `OnDelete`.
    pub(crate) was_rolling: bool,
    /// Its controller has seen the current spec and wants no pod anywhere.
    pub(crate) wants_no_pods: bool,
    /// An add-on manager that would undo our edits.
    pub(crate) manager: Option<&'static str>,
}

#[derive(PartialEq)]
pub(crate) struct OperatorView {
    pub(crate) stamp: Option<String>,
    pub(crate) generation: i64,
    /// No replica of an earlier template is left.
    pub(crate) is_updated: bool,
    pub(crate) is_available: bool,
    /// How many replicas it should have, while some of them do not run.
    pub(crate) short_of: Option<u32>,
}

#[derive(Deserialize)]
pub(super) struct Shape {
    metadata: Metadata,
    spec: Box<RawValue>,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    desired_number_scheduled: i64,
    replicas: i64,
    updated_replicas: i64,
    available_replicas: i64,
}

pub(crate) fn add_on_manager(labels: &BTreeMap<String, String>) -> Option<&'static str> {
    let managers = [
        ("kubernetes.azure.com/managedby", "AKS"),
        ("eks.amazonaws.com/component", "the EKS add-on"),
    ];
    let by_label =
        managers.into_iter().find(|(label, _)| labels.contains_key(*label)).map(|(_, name)| name);
    let is_reconciled =
        labels.get("addonmanager.kubernetes.io/mode").is_some_and(|it| it == "Reconcile");
    by_label.or(is_reconciled.then_some("the add-on manager"))
}

impl DaemonSetView {
    pub(super) fn project(Shape { mut metadata, spec, status }: Shape) -> Option<Self> {
        let is_other_cni = OTHER_CNIS
            .iter()
            .any(|name| metadata.name.starts_with(name) && !metadata.name.contains("termination"));
        if !is_other_cni && Role::ALL.iter().all(|role| role.app() != metadata.name) {
            return None;
        }
        let mut spec: Value = serde_json::from_str(spec.get()).ok()?;
        let pod_spec = spec.pointer_mut("/template/spec").map(Value::take)?;
        let (is_kube_proxy, on_delete) =
            (metadata.name == Role::KubeProxy.app(), spec["updateStrategy"]["type"] == "OnDelete");
        let builds_config = |container: &Value| {
            container["command"].as_array().is_some_and(|it| it.contains(&"build-config".into()))
        };
        Some(Self {
            is_other_cni,
            generation: metadata.generation,
            was_on_delete: metadata.annotations.contains_key(WAS_ON_DELETE),
            template: metadata
                .annotations
                .get("deprecated.daemonset.template.generation")
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            image: pod_spec["containers"][0]["image"].as_str().unwrap_or_default().into(),
            reads_profiles: pod_spec["initContainers"]
                .as_array()
                .is_some_and(|all| all.iter().any(builds_config)),
            placement: match kube_proxy::placement_of(&pod_spec) {
                Placement::Steerable if !on_delete => Placement::Everywhere,
                placement => placement,
            },
            config: spec["template"]["metadata"]["annotations"][CONFIG_STAMP]
                .as_str()
                .unwrap_or_default()
                .into(),
            on_delete,
            was_rolling: metadata.annotations.contains_key(WAS_ROLLING),
            wants_no_pods: is_kube_proxy
                && status.observed_generation == metadata.generation
                && status.desired_number_scheduled == 0,
            manager: add_on_manager(&metadata.labels),
            stamp: metadata.annotations.remove(STAMP),
            pod_spec: if is_kube_proxy { pod_spec } else { Value::Null },
        })
    }
}

impl OperatorView {
    pub(super) fn project(Shape { mut metadata, spec, status }: Shape) -> Option<Self> {
        let is_updated = status.observed_generation == metadata.generation
            && status.replicas == status.updated_replicas;
        (metadata.name == "cilium-operator").then(|| Self {
            stamp: metadata.annotations.remove(STAMP),
            generation: metadata.generation,
            short_of: serde_json::from_str::<Value>(spec.get())
                .ok()
                .and_then(|it| it["replicas"].as_i64())
                .filter(|it| *it > status.available_replicas)
                .and_then(|it| it.try_into().ok()),
            is_updated,
            is_available: status.available_replicas > 0,
        })
    }
}
