//! Cilium's and kube-proxy's workloads, and the DaemonSets of other CNIs.

use std::collections::BTreeMap;

use reconvoy::Editable;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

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

#[derive(Clone, PartialEq)]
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
struct Spec<'a> {
    replicas: Option<i64>,
    update_strategy: Strategy,
    #[serde(borrow)]
    template: Template<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Strategy {
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    image: String,
    command: Vec<String>,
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

impl Editable for DaemonSetView {
    fn fields(&self) -> impl Serialize {
        let annotations = json!({
            STAMP: self.stamp,
            WAS_ON_DELETE: self.was_on_delete.then_some("true"),
            WAS_ROLLING: self.was_rolling.then_some("true"),
        });
        let strategy = json!({"type": if self.on_delete { "OnDelete" } else { "RollingUpdate" }});
        let template = json!({"metadata": {"annotations": {CONFIG_STAMP: self.config}}, "spec": self.pod_spec});
        json!({"metadata": {"annotations": annotations}, "spec": {"updateStrategy": strategy, "template": template}})
    }
}

impl DaemonSetView {
    pub(super) fn project(Shape { mut metadata, spec, status }: Shape) -> Option<Self> {
        let is_other_cni = OTHER_CNIS
            .iter()
            .any(|name| metadata.name.starts_with(name) && !metadata.name.contains("termination"));
        if !is_other_cni && Role::ALL.iter().all(|role| role.app() != metadata.name) {
            return None;
        }
        let Spec { update_strategy, mut template, .. } = serde_json::from_str(spec.get()).ok()?;
        let (is_kube_proxy, on_delete) =
            (metadata.name == Role::KubeProxy.app(), update_strategy.r#type == "OnDelete");
        let text = template.spec?.get();
        let PodSpec { containers, init_containers } = serde_json::from_str(text).ok()?;
        let pod_spec = if is_kube_proxy { serde_json::from_str(text).ok()? } else { Value::Null };
        Some(Self {
            is_other_cni,
            generation: metadata.generation,
            was_on_delete: metadata.annotations.contains_key(WAS_ON_DELETE),
            template: metadata
                .annotations
                .get("deprecated.daemonset.template.generation")
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            image: containers.into_iter().next().map(|it| it.image).unwrap_or_default(),
            reads_profiles: init_containers
                .iter()
                .flat_map(|it| &it.command)
                .any(|it| it == "build-config"),
            placement: match kube_proxy::placement_of(&pod_spec) {
                Placement::Steerable if !on_delete => Placement::Everywhere,
                placement => placement,
            },
            config: template.metadata.annotations.remove(CONFIG_STAMP).unwrap_or_default(),
            on_delete,
            was_rolling: metadata.annotations.contains_key(WAS_ROLLING),
            wants_no_pods: is_kube_proxy
                && status.observed_generation == metadata.generation
                && status.desired_number_scheduled == 0,
            manager: add_on_manager(&metadata.labels),
            stamp: metadata.annotations.remove(STAMP),
            pod_spec,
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
            short_of: serde_json::from_str::<Spec>(spec.get())
                .ok()
                .and_then(|it| it.replicas)
                .filter(|it| *it > status.available_replicas)
                .and_then(|it| it.try_into().ok()),
            is_updated,
            is_available: status.available_replicas > 0,
        })
    }
}
