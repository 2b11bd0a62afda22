//! What the handover and its dependants see of nodes, pods and workloads.

mod node;
mod pod;
mod workload;

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Node, Pod},
};
use kube::core::Expression;
use reconvoy::{Context, Found, Key, Result, Source};
use serde::Deserialize;

pub(crate) use self::{
    node::NodeView,
    pod::{PodView, Role, term},
    workload::{DaemonSetView, OperatorView, add_on_manager},
};
use crate::{SYSTEM, cilium::CiliumSettings, handover::Plan};

/// The sources that several sub-reconcilers read, built once so that each is kept once.
#[derive(Clone)]
pub(crate) struct Sources {
    pub(crate) nodes: Source<NodeView>,
    pub(crate) pods: Source<PodView>,
    pub(crate) daemon_sets: Source<DaemonSetView>,
    pub(crate) operators: Source<OperatorView>,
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

    /// Whether Cilium's agents, if there are any yet, read their node's profile when they start.
    pub(crate) async fn agents_read_profiles(
        &self,
        cilium: &CiliumSettings,
        context: &Context,
    ) -> Result<bool> {
        let set = context
            .read(&self.daemon_sets)
            .await?
            .get(Key::new(&cilium.release.namespace, Role::Agent.app()))?;
        Ok(set.is_none_or(|it| it.reads_profiles))
    }

    /// The pods on a node that matter to the handover. Anyone can use these labels, so only the
    /// system namespaces count.
    pub(crate) async fn pods_on(
        &self,
        node: &Key,
        plan: &Plan,
        context: &Context,
    ) -> Result<Vec<Found<PodView>>> {
        let mut pods = context.read(&self.pods).await?.find(&format!("node:{node}"));
        pods.retain(|pod| match pod.role {
            Role::Agent | Role::Envoy => {
                pod.key().namespace() == plan.cilium.as_ref().map(|it| &*it.release.namespace)
            }
            Role::KubeProxy | Role::CleanUp | Role::Probe => pod.key().namespace() == Some(SYSTEM),
        });
        Ok(pods)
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
