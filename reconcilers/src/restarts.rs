//! Restarting the pods that the handover has marked on a node.

use std::sync::Arc;

use reconvoy::{Context, Deletes, Input, Inputs, Item, Output, Result, Source};

use crate::{
    ClusterNetwork,
    handover::{NodeState, Plan},
    observe::{Kinds, NodeView, PodView, Role, Sources},
};

pub(crate) struct Restarts {
    sources: Sources,
    plan: Arc<Plan>,
    pods: Deletes<PodView>,
    roles: &'static [Role],
}

impl Restarts {
    pub(crate) fn declare(
        kinds: &Kinds,
        plan: &Output<Plan>,
        pods: &Source<PodView>,
        roles: &'static [Role],
    ) -> Input<Self> {
        (kinds.sources(), plan, Deletes::declare(pods))
            .given_as(move |(sources, plan, pods)| Self { sources, plan, pods, roles })
    }

    pub(crate) async fn reconcile(
        self,
        _: Arc<ClusterNetwork>,
        node: Item<NodeView>,
        context: Context,
    ) -> Result<()> {
        let machine = node.machine(&context)?;
        let marked = machine.state().pods_to_replace();
        if marked.is_empty() || node.skipped {
            return Ok(());
        }
        let is_rescue = matches!(machine.state(), NodeState::Rescuing { .. });
        let mut pods = self.sources.pods_on(node.key(), &self.plan).await?;
        pods.retain(|pod| {
            self.roles.contains(&pod.role)
                && !(pod.deleting || is_rescue && pod.serves())
                && marked.iter().any(|uid| uid == pod.uid())
        });
        context.commit(self.pods.delete_all(&pods)).await?;
        for pod in pods {
            let note = format!("the pod {} is restarted", pod.key());
            tracing::info!("{note}");
            context.event(&node, "Restarted", &note).await;
        }
        Ok(())
    }
}
