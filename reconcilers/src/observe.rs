//! What the handover and its dependants see of nodes, pods and Cilium's workloads.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{ConfigMap, Node, Pod},
};
use kube::core::Expression;
use reconvoy::{Context, Found, Key, Machine, Result, Source, State};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    cilium::{Profile, STAMP, Version},
    config::CiliumSettings,
    handover::{CORDON_ANNOTATION, NodeState, PROFILE_LABEL},
};

/// The sources that several sub-reconcilers read, built once so that each is kept once.
#[derive(Clone)]
pub(crate) struct Sources {
    pub(crate) nodes: Source<NodeView>,
    pub(crate) pods: Source<PodView>,
    pub(crate) daemon_sets: Source<DaemonSetView>,
    pub(crate) operators: Source<OperatorView>,
}

#[derive(PartialEq)]
pub(crate) struct NodeView {
    pub(crate) labels: BTreeMap<String, String>,
    states: BTreeMap<String, String>,
    pub(crate) ready: bool,
    pub(crate) cordoned: bool,
    pub(crate) cordoned_by_us: bool,
    kubelet_minor: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Agent,
    Envoy,
    KubeProxy,
    CleanUp,
}

#[derive(PartialEq)]
pub(crate) struct PodView {
    pub(crate) role: Role,
    node: String,
    pub(crate) ready: bool,
    pub(crate) deleting: bool,
    pub(crate) phase: String,
    /// The generation of the DaemonSet's template that it was made from.
    pub(crate) template: u64,
    minor: Option<u32>,
}

#[derive(PartialEq)]
pub(crate) struct DaemonSetView {
    pub(crate) stamp: Option<String>,
    pub(crate) template: u64,
    pub(crate) pod_spec: Value,
    pub(crate) on_delete: bool,
    /// Its controller has seen the current spec and wants no pod anywhere.
    pub(crate) wants_no_pods: bool,
}

#[derive(PartialEq)]
pub(crate) struct OperatorView {
    pub(crate) stamp: Option<String>,
    pub(crate) rolled_out: bool,
}

impl Role {
    const ALL: [Self; 4] = [Self::Agent, Self::Envoy, Self::KubeProxy, Self::CleanUp];

    /// The value of the label `k8s-app`, which is also the name of its DaemonSet.
    pub(crate) fn app(self) -> &'static str {
        match self {
            Self::Agent => "cilium",
            Self::Envoy => "cilium-envoy",
            Self::KubeProxy => "kube-proxy",
            Self::CleanUp => "kube-proxy-cleanup",
        }
    }
}

impl Sources {
    pub(crate) fn new() -> Self {
        let apps = Expression::In("k8s-app".into(), Role::ALL.map(|role| role.app().into()).into());
        Self {
            nodes: Source::<Node>::all().project(NodeView::project).index(NodeView::terms),
            pods: Source::<Pod>::all().labels(apps).project(PodView::project).index(PodView::terms),
            daemon_sets: Source::<DaemonSet>::all().project(DaemonSetView::project),
            operators: Source::<Deployment>::all().project(OperatorView::project),
        }
    }

    /// The pods on a node that matter to the handover. Anyone can use these labels, so only the
    /// system namespaces count.
    pub(crate) async fn pods_on(
        &self,
        node: &Found<NodeView>,
        context: &Context,
    ) -> Result<Vec<Found<PodView>>> {
        let plan = context.input::<crate::handover::Plan>()?;
        let mut pods = context.read(&self.pods).await?.find(&format!("node:{}", node.key()));
        pods.retain(|pod| match pod.role {
            Role::Agent | Role::Envoy => {
                pod.key().namespace() == plan.cilium.as_ref().map(|it| &*it.release.namespace)
            }
            Role::KubeProxy | Role::CleanUp => pod.key().namespace() == Some("kube-system"),
        });
        Ok(pods)
    }
}

/// The index term under which the pods of a role are filed, with a detail after it.
pub(crate) fn term(namespace: &str, role: Role, detail: &str) -> String {
    format!("{namespace}/{}:{detail}", role.app())
}

/// An object with its metadata typed and the rest left as JSON.
#[derive(Deserialize)]
struct Shape {
    metadata: Metadata,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    generation: i64,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    deletion_timestamp: Option<String>,
}

impl Shape {
    fn is_ready(&self) -> bool {
        self.status["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|it| it["type"] == "Ready" && it["status"] == "True")
    }

    fn is_observed(&self) -> bool {
        self.status["observedGeneration"] == self.metadata.generation
    }
}

impl NodeView {
    fn project(node: Shape) -> Option<Self> {
        let (ready, Metadata { labels, mut annotations, .. }) = (node.is_ready(), node.metadata);
        let cordoned_by_us = annotations.contains_key(CORDON_ANNOTATION);
        annotations.retain(|key, _| {
            key.rsplit_once("/state.").is_some_and(|(_, name)| name == NodeState::NAME)
        });
        let version = node.status["nodeInfo"]["kubeletVersion"].as_str().unwrap_or_default();
        // Cilium runs on Linux only.
        labels.get("kubernetes.io/os").is_none_or(|os| os == "linux").then(|| Self {
            labels,
            states: annotations,
            ready,
            cordoned: node.spec["unschedulable"] == true,
            cordoned_by_us,
            kubelet_minor: version.split('.').nth(1).unwrap_or_default().into(),
        })
    }

    fn terms(&self) -> Vec<String> {
        let stored = self.states.values().next().map(String::as_str);
        let state =
            Machine::<NodeState>::read(stored).map_or("Unknown", |machine| machine.state().name());
        let pinned = self.labels.contains_key(PROFILE_LABEL).then(|| "pinned".into());
        [format!("state:{state}"), format!("kubelet:{}", self.kubelet_minor)]
            .into_iter()
            .chain(pinned)
            .collect()
    }

    pub(crate) fn machine(&self, context: &Context) -> Result<Machine<NodeState>> {
        Machine::read(
            self.states.get(&context.state_annotation(NodeState::NAME)).map(String::as_str),
        )
    }
}

impl PodView {
    fn project(pod: Shape) -> Option<Self> {
        let (labels, spec) = (&pod.metadata.labels, &pod.spec);
        // Until it is bound, a DaemonSet's pod names its node in its affinity.
        let terms = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            ["nodeSelectorTerms"];
        let node = spec["nodeName"].as_str().or(terms[0]["matchFields"][0]["values"][0].as_str())?;
        Some(Self {
            role: Role::ALL
                .into_iter()
                .find(|role| labels.get("k8s-app").is_some_and(|app| app == role.app()))?,
            node: format!("{}/{node}", pod.metadata.namespace),
            ready: pod.is_ready(),
            deleting: pod.metadata.deletion_timestamp.is_some(),
            phase: pod.status["phase"].as_str().unwrap_or_default().into(),
            template: labels
                .get("pod-template-generation")
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            minor: spec["containers"][0]["image"]
                .as_str()
                .and_then(Version::of_image)
                .map(|it| it.minor),
        })
    }

    fn terms(&self) -> Vec<String> {
        let (namespace, node) = self.node.split_once('/').unwrap_or_default();
        let details = [format!("template:{}", self.template)]
            .into_iter()
            .chain(self.minor.map(|it| format!("minor:{it}")));
        details
            .map(|detail| term(namespace, self.role, &detail))
            .chain([format!("node:{node}")])
            .collect()
    }

    pub(crate) fn serves(&self) -> bool {
        self.ready && !self.deleting
    }
}

impl DaemonSetView {
    fn project(mut set: Shape) -> Option<Self> {
        Role::ALL.iter().any(|role| role.app() == set.metadata.name).then(|| Self {
            wants_no_pods: set.is_observed() && set.status["desiredNumberScheduled"] == 0,
            stamp: set.metadata.annotations.remove(STAMP),
            template: (set.metadata.annotations.get("deprecated.daemonset.template.generation"))
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            on_delete: set.spec["updateStrategy"]["type"] == "OnDelete",
            pod_spec: set.spec.pointer_mut("/template/spec").map(Value::take).unwrap_or_default(),
        })
    }

    /// Whether an agent reads its node's `CiliumNodeConfig` when it starts.
    pub(crate) fn reads_profiles(&self) -> bool {
        let init = self.pod_spec["initContainers"].as_array().into_iter().flatten();
        init.flat_map(|it| it["command"].as_array().into_iter().flatten())
            .any(|word| word == "build-config")
    }
}

impl OperatorView {
    fn project(mut deployment: Shape) -> Option<Self> {
        let count = |name: &str| deployment.status[name].as_i64().unwrap_or(0);
        let rolled_out = deployment.is_observed()
            && count("replicas") == count("updatedReplicas")
            && count("availableReplicas") > 0;
        (deployment.metadata.name == "cilium-operator")
            .then(|| Self { stamp: deployment.metadata.annotations.remove(STAMP), rolled_out })
    }
}

#[derive(PartialEq, Deserialize)]
pub(crate) struct Data {
    #[serde(default)]
    pub(crate) data: BTreeMap<String, String>,
}

pub(crate) fn config_map(key: &Key) -> Source<Data> {
    Source::<ConfigMap>::all().only(key).decoded_as()
}

/// The profile in `cilium-config`, as the cache has it.
pub(crate) async fn default_profile(
    cilium: &CiliumSettings,
    context: &Context,
) -> Result<Option<Profile>> {
    let key = Key::new(&cilium.release.namespace, "cilium-config");
    Ok(context.read(&config_map(&key)).await?.get(key)?.map(|it| Profile::of_config(&it.data)))
}

/// The profile in `cilium-config`, as the server has it now.
pub(crate) async fn live_default_profile(
    cilium: &CiliumSettings,
    context: &Context,
) -> Result<Option<Profile>> {
    let key = Key::new(&cilium.release.namespace, "cilium-config");
    Ok(context.fetch(&config_map(&key), &key).await?.map(|it| Profile::of_config(&it.data)))
}
