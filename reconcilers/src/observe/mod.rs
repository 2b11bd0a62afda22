//! What the handover and its dependants see of nodes, pods and workloads.

mod node;
mod pod;
pub(crate) mod terms;
mod workload;

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Node, Pod},
};
use kube::{Client, core::Expression};
use reconvoy::{Access, Found, Input, Inputs, Key, Result, Rights, Source, Stored, Verb, Watched};
use serde::Deserialize;

pub(crate) use self::{
    node::NodeView,
    pod::{PodView, Role},
    workload::{DaemonSetView, OperatorView, add_on_manager},
};
use crate::{
    SYSTEM,
    cilium::{
        CiliumSettings, LiveConfig, NodeConfigs,
        custody::{self, Custody},
    },
    handover::Plan,
    kube_proxy::{KubeadmConfig, ProxyConfig},
    node_config,
    stored::Data,
};

/// The projections that several sub-reconcilers share, built once so that each is kept once.
pub(crate) struct Kinds {
    pub(crate) nodes: Source<NodeView>,
    pub(crate) pods: Source<PodView>,
    pub(crate) daemon_sets: Source<DaemonSetView>,
    operators: Source<OperatorView>,
}

/// All that the handover decides by. Those who carry out its decisions read the same.
pub(crate) struct Sources {
    pub(crate) nodes: Watched<NodeView>,
    pub(crate) pods: Watched<PodView>,
    pub(crate) daemon_sets: Watched<DaemonSetView>,
    pub(crate) operators: Watched<OperatorView>,
    pub(crate) cilium_config: Watched<LiveConfig>,
    pub(crate) node_configs: NodeConfigs,
    pub(crate) proxy_config: Watched<ProxyConfig>,
    pub(crate) kubeadm_config: Watched<KubeadmConfig>,
    pub(crate) k8sd_config: Watched<Data>,
    pub(crate) custody: Stored<Custody>,
    /// When the cluster was taken over, something that the API does not show routed Services.
    pub(crate) unseen_router: Stored<bool>,
    lists: Access,
}

impl Kinds {
    pub(crate) fn new() -> Self {
        let apps = Expression::In("k8s-app".into(), Role::ALL.map(|role| role.app().into()).into());
        Self {
            nodes: Source::<Node>::all().project(NodeView::project),
            pods: Source::<Pod>::all().labels(apps).project(PodView::project),
            daemon_sets: Source::<DaemonSet>::all().project(DaemonSetView::project),
            operators: Source::<Deployment>::all().project(OperatorView::project),
        }
    }

    pub(crate) fn sources(&self) -> Input<Sources> {
        let workloads = (
            Watched::declare(self.nodes.clone()),
            Watched::declare(self.pods.clone()),
            Watched::declare(self.daemon_sets.clone()),
            Watched::declare(self.operators.clone()),
        );
        let configs = (
            Watched::on_demand(LiveConfig::source()),
            NodeConfigs::declare(),
            Watched::on_demand(ProxyConfig::source()),
            Watched::on_demand(KubeadmConfig::source()),
            Watched::on_demand(node_config::source(node_config::K8SD_CONFIG_MAP)),
        );
        let records = (Stored::declare(custody::RECORD), Stored::declare("unseen-router"));
        let lists = Rights::on("", &["persistentvolumes", "pods", "services"], &[Verb::List]);
        (workloads, configs, records, Access::declare(lists)).given_as(
            |(workloads, configs, records, lists)| {
                let ((nodes, pods, daemon_sets, operators), (custody, unseen_router)) =
                    (workloads, records);
                let (cilium_config, node_configs, proxy_config, kubeadm_config, k8sd_config) =
                    configs;
                Sources {
                    nodes,
                    pods,
                    daemon_sets,
                    operators,
                    cilium_config,
                    node_configs,
                    proxy_config,
                    kubeadm_config,
                    k8sd_config,
                    custody,
                    unseen_router,
                    lists,
                }
            },
        )
    }
}

impl Sources {
    /// For lists that are too seldom needed to be watched.
    pub(crate) fn client(&self) -> Client {
        self.lists.client()
    }

    /// Whether Cilium's agents, if there are any yet, read their node's profile when they start.
    pub(crate) async fn agents_read_profiles(&self, cilium: &CiliumSettings) -> Result<bool> {
        let set =
            self.daemon_sets.get(Key::new(&cilium.release.namespace, Role::Agent.app())).await?;
        Ok(set.is_none_or(|it| it.reads_profiles))
    }

    /// The pods on a node that matter to the handover. Anyone can use these labels, so only the
    /// system namespaces count.
    pub(crate) async fn pods_on(&self, node: &Key, plan: &Plan) -> Result<Vec<Found<PodView>>> {
        let mut pods = self.pods.read().await?.find(&terms::OnNode(node.name().into()));
        pods.retain(|pod| match pod.role {
            Role::Agent | Role::Envoy => {
                pod.key().namespace() == plan.cilium.as_ref().map(|it| &*it.release.namespace)
            }
            Role::KubeProxy | Role::CleanUp | Role::Probe => pod.key().namespace() == Some(SYSTEM),
        });
        Ok(pods)
    }

    /// The generations of the templates that the pods of a role were made from.
    pub(crate) async fn templates(&self, namespace: &str, role: Role) -> Result<Vec<u64>> {
        let mut all = self.pods.read().await?.terms::<terms::Template>();
        all.retain(|it| it.namespace == namespace && it.role == role);
        Ok(all.iter().map(|it| it.generation).collect())
    }

    /// A distribution that runs kube-proxy by its own means.
    pub(crate) async fn distribution(&self) -> Result<Option<&'static str>> {
        Ok(self.nodes.read().await?.terms().pop().map(|terms::Distribution(name)| name))
    }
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

fn is_ready(conditions: &[Condition]) -> bool {
    conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True")
}

/// The first two numbers of a version such as `v1.34.3+k3s1` or `5.15.0-91`.
pub(crate) fn major_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split(|it: char| !it.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// An image's repository and tag.
pub(crate) fn split_image(image: &str) -> (&str, &str) {
    let named = image.split('@').next().unwrap_or_default();
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, ""))
}
