//! The pod that removes kube-proxy's rules from a node, since they outlive it.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{Container, Pod, PodSecurityContext, PodSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use reconvoy::{Context, Creates, Deletes, Input, Inputs, Item, Output, Result, Source};
use serde::Deserialize;

use super::{
    manifests::{self, one_entry},
    steering,
};
use crate::{
    ClusterNetwork, SYSTEM,
    handover::{CLEANING_LABEL, Plan},
    observe::{Kinds, NodeView, PodView, Role, Sources},
};

/// How long a failed pod stays, so that its log can be read and it is not retried in a loop.
const KEEP_FAILED: Duration = Duration::from_secs(20);
const CONTAINER: &str = "cleanup";

pub(super) struct CleanUp {
    sources: Sources,
    plan: Arc<Plan>,
    old_pods: Deletes<PodView>,
    new_pods: Creates<Pod>,
}

impl CleanUp {
    pub(super) fn declare(
        kinds: &Kinds,
        plan: &Output<Plan>,
        pods: &Source<PodView>,
    ) -> Input<Self> {
        (
            kinds.sources(),
            plan,
            Deletes::declare(pods),
            Creates::declare(Source::all().namespace(SYSTEM)),
        )
            .given_as(|(sources, plan, old_pods, new_pods)| Self {
                sources,
                plan,
                old_pods,
                new_pods,
            })
    }

    pub(super) async fn reconcile(
        self,
        _: Arc<ClusterNetwork>,
        node: Item<NodeView>,
        context: Context,
    ) -> Result<()> {
        let (pods, wanted) = (
            self.sources.pods_on(node.key(), &self.plan).await?,
            node.labels.contains_key(CLEANING_LABEL),
        );
        let is_clear = pods.iter().all(|pod| pod.role != Role::KubeProxy)
            && !self.plan.settings.kube_proxy.on_host;
        match pods.iter().find(|pod| pod.role == Role::CleanUp) {
            Some(pod) if pod.deleting => Ok(()),
            Some(pod)
                if !wanted
                    || (pod.phase == "Failed" && context.has_lasted(pod.uid(), KEEP_FAILED)) =>
            {
                context.commit(self.old_pods.delete(pod)).await
            }
            None if wanted && is_clear => {
                let spec = match &self.plan.image {
                    Some(image) => own_pod(image),
                    None => self.kube_proxys_pod().await?,
                };
                let name = format!("{}-{}", Role::CleanUp.app(), crate::digest(node.key().name()));
                context.commit(self.new_pods.create(name, &pod(node.key().name(), spec))).await
            }
            _ => Ok(()),
        }
    }

    /// Without an image of ours, `kube-proxy --cleanup` has to be taken at its word.
    async fn kube_proxys_pod(&self) -> Result<PodSpec> {
        let set = self.sources.daemon_sets.get(super::KEY).await?;
        let theirs =
            set.map(|it| PodSpec::deserialize(&it.pod_spec)).transpose()?.unwrap_or_default();
        let Container { image, command, .. } =
            theirs.containers.into_iter().next().unwrap_or_default();
        let image = match image {
            None => steering::newer_image(&self.sources, manifests::REPOSITORY).await?,
            image => image,
        };
        let program = command.into_iter().flatten().next().filter(|it| it.ends_with("kube-proxy"));
        let command = Some(vec![program.unwrap_or("kube-proxy".into()), "--cleanup".into()]);
        let container =
            Container { name: CONTAINER.into(), image, command, ..Container::default() };
        Ok(PodSpec {
            image_pull_secrets: theirs.image_pull_secrets,
            ..manifests::host_pod(container)
        })
    }
}

/// It succeeds only once it has seen that the rules are gone.
fn own_pod(image: &str) -> PodSpec {
    let spec = manifests::host_pod(Container {
        name: CONTAINER.into(),
        image: Some(image.into()),
        args: Some(vec!["clean-up".into()]),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    });
    PodSpec {
        security_context: Some(PodSecurityContext { run_as_user: Some(0), ..Default::default() }),
        ..spec
    }
}

fn pod(node: &str, spec: PodSpec) -> Pod {
    let spec = PodSpec {
        node_name: Some(node.into()),
        // A creation cannot be guarded, and may land late. The kubelet then refuses the pod.
        node_selector: one_entry(CLEANING_LABEL, "true"),
        restart_policy: Some("Never".into()),
        automount_service_account_token: Some(false),
        ..spec
    };
    let metadata =
        ObjectMeta { labels: one_entry("k8s-app", Role::CleanUp.app()), ..ObjectMeta::default() };
    Pod { metadata, spec: Some(spec), status: None }
}
