//! The pod that removes kube-proxy's rules from a node, since they outlive it.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use reconvoy::{Access, Context, Creates, Deletes, Item, Output, Result, Rights, Source, Watched};
use serde::Deserialize;

use super::manifests::REPOSITORY;
use crate::{
    api::names::*,
    effects::pod_parts::{self, host_pod, once_on, one_entry},
    model::{CleanUp, digest},
    observe::{DaemonSetView, Kinds, NodeView, PodView, Pods, kube_proxy::newer_image},
    spec::Plan,
};

/// How long a failed pod stays, so that its log can be read and it is not retried in a loop.
const KEEP_FAILED: Duration = Duration::from_secs(20);
const CONTAINER: &str = "cleanup";
/// From this kernel, nftables can translate addresses beside iptables.
const SHARED_NAT: (u32, u32) = (4, 18);

inputs! {
    pub(super) struct Cleaner(kinds: &Kinds, plan: &Output<Plan>, pods: &Source<PodView>) {
        pods: Pods = Pods::declare(kinds),
        plan: Arc<Plan> = plan,
        sets: Watched<DaemonSetView> = Watched::declare(kinds.daemon_sets.clone()),
        server: Access = Access::declare(Rights::default()),
        old_pods: Deletes<PodView> = Deletes::declare(pods),
        new_pods: Creates<Pod> = Creates::declare(Source::all().namespace(SYSTEM)),
    }
}

impl Cleaner {
    pub(super) async fn reconcile<P>(
        self,
        _: P,
        node: Item<NodeView>,
        context: Context,
    ) -> Result<()> {
        let pods = self.pods.on(node.key(), &self.plan).await?;
        let pod = pods.iter().find(|pod| pod.role == Role::CleanUp);
        let failed =
            pod.map(|it| it.phase == "Failed" && context.has_lasted(it.uid(), KEEP_FAILED));
        let is_clear = pods.iter().all(|pod| pod.role != Role::KubeProxy);
        match self.plan.orders.clean_up(node.labels.contains_key(CLEANING_LABEL), is_clear, failed)
        {
            CleanUp::Leave => Ok(()),
            CleanUp::Delete => {
                context.commit(self.old_pods.delete_all(pod.filter(|it| !it.deleting))).await
            }
            CleanUp::Create => {
                let mut spec = once_on(node.key().name(), self.spec(&node).await?);
                // A creation cannot be guarded, and may land late. The kubelet then refuses the pod.
                spec.node_selector = one_entry(CLEANING_LABEL, "true");
                let pod = Pod {
                    metadata: pod_parts::metadata(Role::CleanUp),
                    spec: Some(spec),
                    status: None,
                };
                let name = format!("{}-{}", Role::CleanUp.app(), digest(node.key().name()));
                context.commit(self.new_pods.create(name, &pod)).await
            }
        }
    }

    /// Ours succeeds only once it has seen that the rules are gone. Without our image,
    /// `kube-proxy --cleanup` has to be trusted.
    async fn spec(&self, node: &NodeView) -> Result<PodSpec> {
        if let Some(image) = &self.plan.image {
            let mut arguments = vec!["clean-up".into()];
            if self.plan.orders.needs_stopgap() && node.kernel.is_none_or(|it| it >= SHARED_NAT) {
                arguments.push("--stopgap".into());
            }
            let mut spec = host_pod(pod_parts::reconvoy(CONTAINER, image, arguments));
            spec.security_context.get_or_insert_default().run_as_user = Some(0);
            return Ok(spec);
        }
        let theirs = self.sets.get(KUBE_PROXY).await?.map(|it| PodSpec::deserialize(&it.pod_spec));
        let PodSpec { containers, image_pull_secrets, .. } =
            theirs.transpose()?.unwrap_or_default();
        let Container { mut image, command, .. } =
            containers.into_iter().next().unwrap_or_default();
        if image.is_none() {
            image = newer_image(&self.server.client(), REPOSITORY).await?;
        }
        let program = command.into_iter().flatten().next().filter(|it| it.ends_with("kube-proxy"));
        let command = Some(vec![program.unwrap_or("kube-proxy".into()), "--cleanup".into()]);
        let container = Container { name: CONTAINER.into(), image, command, ..Default::default() };
        Ok(PodSpec { image_pull_secrets, ..host_pod(container) })
    }
}
