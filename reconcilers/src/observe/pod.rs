//! The pods that route Services, or clean up after one that did.

use serde_json::{Value, value::RawValue};

use super::shape::{Condition, Metadata, is_ready};
use crate::api::names::{CONFIG_STAMP, Role};

#[derive(PartialEq)]
pub(crate) struct PodView {
    pub(crate) role: Role,
    pub(super) namespace: String,
    pub(super) node: String,
    /// It is Ready, and staying.
    pub(crate) serves: bool,
    pub(crate) deleting: bool,
    pub(crate) phase: String,
    pub(crate) restarts: u32,
    /// Why a container does not run, such as `CrashLoopBackOff`, or its last words if it has failed.
    pub(crate) trouble: Option<String>,
    /// The generation of the DaemonSet's template that it was made from.
    pub(super) template: u64,
    pub(super) image: String,
    /// For kube-proxy, the stamp of the settings that it was made for, if we ever changed those.
    pub(super) stamp: String,
}

shapes! {
    pub(super) struct Shape { metadata: Metadata, spec: Spec, status: Status }
    struct Spec { node_name: Option<String>, affinity: Option<Box<RawValue>>, containers: Vec<Container> }
    struct Container { image: String }
    struct Status {
        phase: String,
        conditions: Vec<Condition>,
        init_container_statuses: Vec<ContainerStatus>,
        container_statuses: Vec<ContainerStatus>,
    }
    struct ContainerStatus { restart_count: u32, state: ContainerState }
    struct ContainerState { waiting: Account, terminated: Account }
    struct Account { reason: String, message: String }
}

impl Status {
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    fn trouble(&self) -> Option<String> {
        let mut states = self.containers().map(|it| &it.state);
        if self.phase == "Failed" {
            let last = states.find_map(|it| it.terminated.message.lines().next_back());
            let printable = last.unwrap_or("Error").chars().filter(|it| !it.is_control());
            return Some(printable.take(160).collect());
        }
        let usual = ["", "ContainerCreating", "PodInitializing"];
        states.map(|it| &it.waiting.reason).find(|it| !usual.contains(&it.as_str())).cloned()
    }
}

impl PodView {
    pub(super) fn project(Shape { mut metadata, spec, status }: Shape) -> Option<Self> {
        // Until it is bound, a DaemonSet's pod names its node in its affinity.
        let node = spec.node_name.or_else(|| {
            let affinity: Value = serde_json::from_str(spec.affinity?.get()).ok()?;
            let rule = &affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
            rule["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str().map(String::from)
        })?;
        let template = metadata.labels.get("pod-template-generation");
        Some(Self {
            role: metadata.labels.get("k8s-app")?.parse().ok()?,
            template: template.and_then(|it| it.parse().ok()).unwrap_or(0),
            node,
            serves: is_ready(&status.conditions) && metadata.deletion_timestamp.is_none(),
            deleting: metadata.deletion_timestamp.is_some(),
            restarts: status.containers().map(|it| it.restart_count).fold(0, u32::saturating_add),
            trouble: status.trouble(),
            phase: status.phase,
            image: spec.containers.into_iter().next()?.image,
            stamp: metadata.annotations.remove(CONFIG_STAMP).unwrap_or_default(),
            namespace: metadata.namespace,
        })
    }
}
