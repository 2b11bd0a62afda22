//! Running `kube-proxy --cleanup` on a node, since kube-proxy's rules outlive it.

use std::time::Duration;

use reconvoy::{Context, FanOut, Found, Outcome, Result, Source, async_trait};
use serde_json::{Value, json};

use crate::{
    ClusterNetwork,
    handover::NodeState,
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
        let wanted = *node.machine(context)?.state() == NodeState::Cleaning;
        match self.0.pods_on(node, context).await?.iter().find(|pod| pod.role == Role::CleanUp) {
            Some(pod) if pod.deleting => {}
            Some(pod)
                if pod.phase == "Failed"
                    && wanted
                    && context.has_lasted(pod.uid(), KEEP_FAILED) =>
            {
                context.delete(pod).await?
            }
            // If our view of the node is the stale one, the pod is still needed.
            Some(pod) if !wanted && !self.is_cleaning(node, context).await? => {
                context.delete(pod).await?
            }
            None if wanted && self.is_cleaning(node, context).await? => {
                let Some(set) = context.read(&self.0.daemon_sets).await?.get(super::KEY)? else {
                    let message = "kube-proxy's DaemonSet is gone, and with it the image to clean up with; restore it";
                    return Ok(Outcome::blocked("NoImage", message));
                };
                context.create(&self.0.pods, pod(node.key().name(), &set.pod_spec)).await?;
            }
            _ => {}
        }
        Ok(Outcome::ready())
    }
}

impl CleanUp {
    async fn is_cleaning(&self, node: &Found<NodeView>, context: &Context) -> Result<bool> {
        let Some(live) = context.fetch(&self.0.nodes, node.key()).await? else { return Ok(false) };
        Ok(*live.machine(context)?.state() == NodeState::Cleaning)
    }
}

/// It runs kube-proxy's own image, which knows the rules that it made.
fn pod(node: &str, kube_proxy: &Value) -> Value {
    let (container, app) = (&kube_proxy["containers"][0], Role::CleanUp.app());
    let host_path = |name: &str, path: &str, kind: &str| json!({"name": name, "hostPath": {"path": path, "type": kind}});
    json!({
        "metadata": {"name": format!("{app}-{}", crate::digest(node)), "namespace": "kube-system", "labels": {"k8s-app": app}},
        "spec": {
            "nodeName": node,
            "hostNetwork": true,
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists"}],
            "imagePullSecrets": kube_proxy["imagePullSecrets"],
            "containers": [{
                "name": "cleanup",
                "image": container["image"],
                "command": [container["command"][0].as_str().filter(|it| it.ends_with("kube-proxy")).unwrap_or("kube-proxy"), "--cleanup"],
                "securityContext": {"privileged": true},
                "volumeMounts": [
                    {"name": "xtables-lock", "mountPath": "/run/xtables.lock"},
                    {"name": "modules", "mountPath": "/lib/modules", "readOnly": true},
                ],
            }],
            "volumes": [host_path("xtables-lock", "/run/xtables.lock", "FileOrCreate"), host_path("modules", "/lib/modules", "")],
        },
    })
}
