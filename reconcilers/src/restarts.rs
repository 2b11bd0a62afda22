//! Restarting the pods that the handover has marked on a node.

use reconvoy::{Context, FanOut, Found, Outcome, Result, Source, async_trait};

use crate::{
    ClusterNetwork,
    handover::{NodeState, Plan},
    observe::{NodeView, Role, Sources},
};

pub(crate) struct Restarts {
    pub(crate) sources: Sources,
    pub(crate) roles: &'static [Role],
}

#[async_trait]
impl FanOut<ClusterNetwork> for Restarts {
    type Item = NodeView;

    fn items(&self) -> Vec<Source<NodeView>> {
        vec![self.sources.nodes.clone()]
    }

    async fn reconcile(
        &self,
        _: &ClusterNetwork,
        node: &Found<NodeView>,
        context: &Context,
    ) -> Result<Outcome> {
        let machine = node.machine(context)?;
        let marked = machine.state().pods_to_replace();
        let is_rescue = matches!(machine.state(), NodeState::Rescuing { .. });
        if !marked.is_empty() && !node.skipped {
            // Pods are marked by UID, so however stale our view, no other pod can be hit.
            for pod in self.sources.pods_on(node.key(), &*context.input::<Plan>()?, context).await?
            {
                if self.roles.contains(&pod.role)
                    && !(pod.deleting || is_rescue && pod.serves())
                    && marked.iter().any(|uid| uid == pod.uid())
                {
                    context.delete(&pod).await?;
                    let note = format!("the pod {} is restarted", pod.key());
                    tracing::info!("{note}");
                    context.event(node, "Restarted", &note).await;
                }
            }
        }
        Ok(Outcome::ready())
    }
}
