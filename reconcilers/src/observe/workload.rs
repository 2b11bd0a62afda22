//! Cilium's and kube-proxy's workloads, and the DaemonSets of other CNIs.

use reconvoy::Editable;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::shape::{Metadata, Texts};
use crate::{
    api::{affinity::placement_of, names::*},
    model::Placement,
};

/// The DaemonSets of other CNIs start like this.
const OTHER_CNIS: &str = "antrea-agent aws-node azure-cns calico-node canal kindnet kube-flannel \
    kube-ovn-cni kube-router ovnkube-node rke2-canal weave-net";

#[derive(Clone, PartialEq)]
pub(crate) struct DaemonSetView {
    pub(crate) is_other_cni: bool,
    /// The Helm values that it came from.
    pub(crate) stamp: Option<String>,
    pub(crate) generation: i64,
    pub(crate) template: u64,
    pub(crate) image: String,
    /// Whether an agent reads its node's `CiliumNodeConfig` when it starts.
    pub(super) reads_profiles: bool,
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
    pub(super) is_updated: bool,
    pub(super) is_available: bool,
    /// How many replicas it should have, while some of them do not run.
    pub(super) short_of: Option<u32>,
}

shapes! {
    pub(super) struct Shape { metadata: Metadata, spec: Option<Box<RawValue>>, status: Status }
    struct Spec<'a> { replicas: u32, update_strategy: Strategy, #[serde(borrow)] template: Template<'a> }
    struct Strategy { r#type: String }
    struct Template<'a> { metadata: Metadata, #[serde(borrow)] spec: Option<&'a RawValue> }
    struct PodSpec { containers: Vec<Container>, init_containers: Vec<Container> }
    struct Container { image: String, command: Vec<String> }
    struct Status {
        observed_generation: i64,
        desired_number_scheduled: u32,
        replicas: u32,
        updated_replicas: u32,
        available_replicas: u32,
    }
}

pub(crate) fn add_on_manager(labels: &Texts) -> Option<&'static str> {
    let mode = labels.get("addonmanager.kubernetes.io/mode");
    let signs = [
        (labels.contains_key("kubernetes.azure.com/managedby"), "AKS"),
        (labels.contains_key("eks.amazonaws.com/component"), "the EKS add-on"),
        (mode.is_some_and(|it| it == "Reconcile"), "the add-on manager"),
    ];
    signs.into_iter().find_map(|(shows, name)| shows.then_some(name))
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
    pub(super) fn project(Shape { metadata, spec, status }: Shape) -> Option<Self> {
        let Metadata { name, generation, labels, mut annotations, .. } = metadata;
        let is_other_cni =
            OTHER_CNIS.split(' ').any(|it| name.starts_with(it)) && !name.contains("termination");
        let spec = spec.filter(|_| is_other_cni || name.parse::<Role>().is_ok())?;
        let Spec { update_strategy, mut template, .. } = serde_json::from_str(spec.get()).ok()?;
        let (is_kube_proxy, text) = (name == Role::KubeProxy.app(), template.spec?.get());
        let PodSpec { containers, init_containers } = serde_json::from_str(text).ok()?;
        let pod_spec = if is_kube_proxy { serde_json::from_str(text).ok()? } else { Value::Null };
        let on_delete = update_strategy.r#type == "OnDelete";
        let number = annotations.get("deprecated.daemonset.template.generation");
        let mut commands = init_containers.iter().flat_map(|it| &it.command);
        Some(Self {
            is_other_cni,
            generation,
            template: number.and_then(|it| it.parse().ok()).unwrap_or(0),
            image: containers.into_iter().next().map(|it| it.image).unwrap_or_default(),
            reads_profiles: commands.any(|it| it == "build-config"),
            placement: match placement_of(&pod_spec) {
                Placement::Steerable if !on_delete => Placement::Everywhere,
                placement => placement,
            },
            config: template.metadata.annotations.remove(CONFIG_STAMP).unwrap_or_default(),
            on_delete,
            was_on_delete: annotations.contains_key(WAS_ON_DELETE),
            was_rolling: annotations.contains_key(WAS_ROLLING),
            wants_no_pods: is_kube_proxy
                && status.observed_generation == generation
                && status.desired_number_scheduled == 0,
            manager: add_on_manager(&labels),
            stamp: annotations.remove(STAMP),
            pod_spec,
        })
    }
}

impl OperatorView {
    pub(super) fn project(Shape { mut metadata, spec, status }: Shape) -> Option<Self> {
        let spec = spec.filter(|_| metadata.name == "cilium-operator")?;
        let Spec { replicas, .. } = serde_json::from_str(spec.get()).ok()?;
        Some(Self {
            stamp: metadata.annotations.remove(STAMP),
            generation: metadata.generation,
            short_of: (replicas > status.available_replicas).then_some(replicas),
            is_updated: status.observed_generation == metadata.generation
                && status.replicas == status.updated_replicas,
            is_available: status.available_replicas > 0,
        })
    }
}
