//! Restarting the pods that the handover has marked on a node.

use reconvoy::{Context, FanOut, Found, Outcome, Result, Source, async_trait};

use crate::{
    ClusterNetwork,
    observe::{NodeView, Sources},
};

pub(super) struct Restarts(pub(super) Sources);

#[async_trait]
impl FanOut<ClusterNetwork> for Restarts {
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
        let machine = node.machine(context)?;
        let marked = machine.state().pods_to_replace();
        if !marked.is_empty() {
            // Pods are marked by UID, so however stale our view, no other pod can be hit.
            for pod in self.0.pods_on(node, context).await? {
                if !pod.deleting && marked.iter().any(|uid| uid == pod.uid()) {
                    context.delete(&pod).await?;
                }
            }
        }
        Ok(Outcome::ready())
    }
}
