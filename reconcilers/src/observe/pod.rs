//! The pods that route Services, or clean up after one that did.

use serde::Deserialize;
use serde_json::Value;

use super::{Condition, Metadata, is_ready};
use crate::kube_proxy::CONFIG_STAMP;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Agent,
    Envoy,
    KubeProxy,
    CleanUp,
    Probe,
}

#[derive(PartialEq)]
pub(crate) struct PodView {
    pub(crate) role: Role,
    pub(super) namespace: String,
    pub(crate) node: String,
    ready: bool,
    pub(crate) deleting: bool,
    pub(crate) phase: String,
    pub(crate) restarts: u32,
    /// Why a container does not run, such as `CrashLoopBackOff`, or its last words if it has failed for good.
    pub(crate) trouble: Option<String>,
    /// The generation of the DaemonSet's template that it was made from.
    pub(crate) template: u64,
    pub(crate) image: String,
    /// For kube-proxy, the configuration that it was made for, if we ever changed that.
    config: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Shape {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    affinity: Option<Box<serde_json::value::RawValue>>,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    image: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    restart_count: u32,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Account,
    terminated: Account,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Account {
    reason: String,
    message: String,
}

impl Status {
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    fn trouble(&self) -> Option<String> {
        if self.phase == "Failed" {
            let last =
                self.containers().find_map(|it| it.state.terminated.message.lines().next_back());
            return Some(
                last.unwrap_or("Error").chars().filter(|it| !it.is_control()).take(160).collect(),
            );
        }
        let mut reasons = self.containers().map(|it| &it.state.waiting.reason);
        reasons
            .find(|it| !["", "ContainerCreating", "PodInitializing"].contains(&it.as_str()))
            .cloned()
    }
}

impl Role {
    pub(super) const ALL: [Self; 5] =
        [Self::Agent, Self::Envoy, Self::KubeProxy, Self::CleanUp, Self::Probe];

    /// The value of the label `k8s-app`, which is also the name of its DaemonSet.
    pub(crate) fn app(self) -> &'static str {
        match self {
            Self::Agent => "cilium",
            Self::Envoy => "cilium-envoy",
            Self::KubeProxy => "kube-proxy",
            Self::CleanUp => "kube-proxy-cleanup",
            Self::Probe => "reconvoy-probe",
        }
    }
}

impl PodView {
    pub(super) fn project(Shape { mut metadata, spec, status }: Shape) -> Option<Self> {
        // Until it is bound, a DaemonSet's pod names its node in its affinity.
        let node = spec.node_name.or_else(|| {
            let affinity: Value = serde_json::from_str(spec.affinity?.get()).ok()?;
            let terms = &affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
                ["nodeSelectorTerms"];
            terms[0]["matchFields"][0]["values"][0].as_str().map(String::from)
        })?;
        let label = |key: &str| metadata.labels.get(key).map(String::as_str);
        Some(Self {
            role: Role::ALL.into_iter().find(|role| label("k8s-app") == Some(role.app()))?,
            template: label("pod-template-generation").and_then(|it| it.parse().ok()).unwrap_or(0),
            node,
            ready: is_ready(&status.conditions),
            deleting: metadata.deletion_timestamp.is_some(),
            restarts: status.containers().map(|it| it.restart_count).fold(0, u32::saturating_add),
            trouble: status.trouble(),
            phase: status.phase,
            image: spec.containers.into_iter().next()?.image,
            config: metadata.annotations.remove(CONFIG_STAMP).unwrap_or_default(),
            namespace: metadata.namespace,
        })
    }

    /// For kube-proxy: its stamp, with a `+` if it has read its ConfigMap again since it was made.
    pub(crate) fn configuration(&self) -> String {
        format!("{}{}", self.config, if self.restarts > 0 { "+" } else { "" })
    }

    pub(crate) fn serves(&self) -> bool {
        self.ready && !self.deleting
    }
}
