//! The pod that removes kube-proxy's rules from a node, since they outlive it.

use std::time::Duration;

use reconvoy::{Context, FanOut, Found, Outcome, Result, Source, async_trait};
use serde_json::{Value, json};

use super::{manifests, steering};
use crate::{
    ClusterNetwork, SYSTEM,
    handover::{CLEANING_LABEL, Plan},
    observe::{NodeView, Role, Sources},
};

/// How long a failed pod stays, so that its log can be read and it is not retried in a loop.
const KEEP_FAILED: Duration = Duration::from_secs(20);

pub(super) struct CleanUp(pub(super) Sources);

#[async_trait]
impl FanOut<ClusterNetwork> for CleanUp {
    type Item = NodeView;

    fn items(&self) -> Vec<Source<NodeView>> {
        vec![self.0.nodes.clone()]
    }

    async fn reconcile(
        &self,
        _: &ClusterNetwork,
        node: &Found<NodeView>,
        context: &Context,
    ) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        let (pods, wanted) = (
            self.0.pods_on(node.key(), &plan, context).await?,
            node.labels.contains_key(CLEANING_LABEL),
        );
        let is_wanted_now = async || {
            Ok::<_, reconvoy::Error>(
                context
                    .fetch(&self.0.nodes, node.key())
                    .await?
                    .is_some_and(|it| it.labels.contains_key(CLEANING_LABEL)),
            )
        };
        let is_clear =
            pods.iter().all(|pod| pod.role != Role::KubeProxy) && !plan.settings.kube_proxy.on_host;
        match pods.iter().find(|pod| pod.role == Role::CleanUp) {
            Some(pod) if pod.deleting => {}
            Some(pod)
                if pod.phase == "Failed"
                    && wanted
                    && context.has_lasted(pod.uid(), KEEP_FAILED) =>
            {
                context.delete(pod).await?
            }
            // If our view of the node is the stale one, the pod is still needed.
            Some(pod) if !wanted && !is_wanted_now().await? => context.delete(pod).await?,
            None if wanted && is_clear && is_wanted_now().await? => {
                let spec = match &plan.image {
                    Some(image) => own_pod(image),
                    None => self.kube_proxys_pod(context).await?,
                };
                context.create(&self.0.pods, pod(node.key().name(), spec)).await?;
            }
            _ => {}
        }
        Ok(Outcome::ready())
    }
}

/// It succeeds only once it has seen that the rules are gone.
fn own_pod(image: &str) -> Value {
    let container = json!({"name": "cleanup", "image": image, "args": ["clean-up"], "terminationMessagePolicy": "FallbackToLogsOnError"});
    let mut spec = manifests::host_pod(container);
    spec["securityContext"] = json!({"runAsUser": 0});
    spec
}

impl CleanUp {
    /// Without an image of ours, `kube-proxy --cleanup` has to be taken at its word.
    async fn kube_proxys_pod(&self, context: &Context) -> Result<Value> {
        let kube_proxy = match context.read(&self.0.daemon_sets).await?.get(super::KEY)? {
            Some(set) => set.pod_spec.clone(),
            None => {
                json!({"containers": [{"image": steering::newer_image(manifests::REPOSITORY, context).await?}]})
            }
        };
        let container = &kube_proxy["containers"][0];
        let program = container["command"][0]
            .as_str()
            .filter(|it| it.ends_with("kube-proxy"))
            .unwrap_or("kube-proxy");
        let mut spec = manifests::host_pod(
            json!({"name": "cleanup", "image": container["image"], "command": [program, "--cleanup"]}),
        );
        json_patch::merge(&mut spec, &json!({"imagePullSecrets": kube_proxy["imagePullSecrets"]}));
        Ok(spec)
    }
}

fn pod(node: &str, mut spec: Value) -> Value {
    let app = Role::CleanUp.app();
    let own = json!({
        "nodeName": node,
        // A creation cannot be guarded, and may land late. The kubelet then refuses the pod.
        "nodeSelector": {CLEANING_LABEL: "true"},
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
    });
    json_patch::merge(&mut spec, &own);
    json!({"metadata": {"name": format!("{app}-{}", crate::digest(node)), "namespace": SYSTEM, "labels": {"k8s-app": app}}, "spec": spec})
}
