//! All that the handover decides by. Those who carry out its decisions read the same.

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Node, Pod},
};
use kube::core::Expression;
use reconvoy::{Access, Found, Key, Result, Rights, Source, Stored, Verb::List, Watched};
use strum::VariantNames;

use super::{
    node::NodeView,
    pod::PodView,
    terms::{Distribution, OnNode, Template},
    views::{KubeadmConfig, NodeConfig},
    workload::{DaemonSetView, OperatorView},
};
use crate::{
    api::{Custody, LiveConfig, ProxyConfig, names::*},
    node_config::{self, K8SD_CONFIG_MAP},
    spec::{CiliumSettings, Plan},
    support::references::Content,
};

/// The projections that several sub-reconcilers share, built once so that each is kept once.
pub(crate) struct Kinds {
    pub(crate) nodes: Source<NodeView>,
    pub(crate) pods: Source<PodView>,
    pub(crate) daemon_sets: Source<DaemonSetView>,
    operators: Source<OperatorView>,
}

impl Kinds {
    pub(crate) fn new() -> Self {
        let apps = Role::VARIANTS.iter().map(ToString::to_string).collect();
        let pods = Source::<Pod>::all().labels(Expression::In("k8s-app".into(), apps));
        Self {
            nodes: Source::<Node>::all().project(NodeView::project),
            pods: pods.project(PodView::project),
            daemon_sets: Source::<DaemonSet>::all().project(DaemonSetView::project),
            operators: Source::<Deployment>::all().project(OperatorView::project),
        }
    }
}

inputs! {
    pub(crate) struct Pods(kinds: &Kinds) {
        pub(crate) all: Watched<PodView> = Watched::declare(kinds.pods.clone()),
    }
}

inputs! {
    pub(crate) struct Sources(kinds: &Kinds) {
        pub(crate) nodes: Watched<NodeView> = Watched::declare(kinds.nodes.clone()),
        pub(crate) pods: Pods = Pods::declare(kinds),
        pub(crate) daemon_sets: Watched<DaemonSetView> = Watched::declare(kinds.daemon_sets.clone()),
        operators: Watched<OperatorView> = Watched::declare(kinds.operators.clone()),
        cilium_config: Watched<LiveConfig> = Watched::on_demand(LiveConfig::source()),
        pub(super) node_configs: Vec<Watched<NodeConfig>> =
            Vec::from(NodeConfig::versions().map(|it| Watched::on_demand(it.decoded_as()))),
        pub(crate) proxy_config: Watched<ProxyConfig> = Watched::on_demand(ProxyConfig::source()),
        pub(super) kubeadm: Watched<KubeadmConfig> = Watched::on_demand(KubeadmConfig::source()),
        k8sd_config: Watched<Content> = Watched::on_demand(node_config::source(K8SD_CONFIG_MAP)),
        pub(crate) custody: Stored<Custody> = Stored::declare(Custody::RECORD),
        /// When the cluster was taken over, something that the API does not show routed Services.
        pub(crate) unseen_router: Stored<bool> = Stored::declare("unseen-router"),
        /// For lists that are too seldom needed to be watched.
        pub(crate) lists: Access =
            Access::declare(Rights::on("", &["persistentvolumes", "pods", "services"], &[List])),
    }
}

impl Pods {
    /// Those on a node. Anyone can use their labels, so only the system namespaces count.
    pub(crate) async fn on(&self, node: &Key, plan: &Plan) -> Result<Vec<Found<PodView>>> {
        let mut pods = self.all.read().await?.find(&OnNode(node.name().into()));
        pods.retain(|pod| match (pod.role, &plan.cilium) {
            (Role::Agent | Role::Envoy, Some(cilium)) => pod.namespace == cilium.release.namespace,
            (Role::Agent | Role::Envoy, None) => false,
            _ => pod.namespace == SYSTEM,
        });
        Ok(pods)
    }

    /// The generations of the templates that the pods of a role were made from.
    pub(crate) async fn templates(&self, namespace: &str, role: Role) -> Result<Vec<u64>> {
        let all = self.all.read().await?.terms().into_iter().map(|Template(it)| it);
        Ok(all.filter(|it| it.0 == namespace && it.1 == role).map(|it| it.2).collect())
    }
}

type Seen<T> = Result<Option<Found<T>>>;

impl Sources {
    pub(crate) async fn kube_proxy(&self) -> Seen<DaemonSetView> {
        self.daemon_sets.get(KUBE_PROXY).await
    }

    /// The DaemonSet of Cilium's agents, or of Envoy.
    pub(crate) async fn set(&self, cilium: &CiliumSettings, role: Role) -> Seen<DaemonSetView> {
        self.daemon_sets.get(cilium.key(role.app())).await
    }

    pub(crate) async fn operator(&self, cilium: &CiliumSettings) -> Seen<OperatorView> {
        self.operators.get(cilium.key("cilium-operator")).await
    }

    pub(crate) async fn live_config(&self, cilium: &CiliumSettings) -> Seen<LiveConfig> {
        let configs = self.cilium_config.namespace(&cilium.release.namespace);
        configs.get(cilium.key(LiveConfig::NAME)).await
    }

    /// A distribution that runs kube-proxy by its own means.
    pub(crate) async fn distribution(&self) -> Result<Option<&'static str>> {
        Ok(self.nodes.read().await?.terms().pop().map(|Distribution(name)| name))
    }

    pub(crate) async fn k8sd_is_told_off(&self) -> Result<bool> {
        let found = self.k8sd_config.get(Key::new(SYSTEM, K8SD_CONFIG_MAP)).await?;
        let word = found.as_ref().and_then(|it| it.data.get(node_config::k8sd::KUBE_PROXY));
        Ok(word.is_some_and(|it| it == "false"))
    }
}
