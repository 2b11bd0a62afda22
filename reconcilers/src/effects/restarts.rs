//! Deleting the pods that a node's state replaces.

use std::sync::Arc;

use reconvoy::{Context, Deletes, Item, Output, Result, Source};

use crate::{
    api::names::Role,
    observe::{Kinds, NodeView, PodView, Pods},
    spec::Plan,
    support::macros::constant,
};

inputs! {
    pub(super) struct Restarts(kinds: &Kinds, plan: &Output<Plan>, pods: &Source<PodView>, roles: &'static [Role]) {
        pods: Pods = Pods::declare(kinds),
        plan: Arc<Plan> = plan,
        deletes: Deletes<PodView> = Deletes::declare(pods),
        roles: &'static [Role] = constant(roles),
    }
}

impl Restarts {
    pub(super) async fn reconcile<P>(
        self,
        _: P,
        node: Item<NodeView>,
        context: Context,
    ) -> Result<()> {
        let state =
            node.state.as_ref().filter(|it| !node.skipped && !it.pods_to_replace().is_empty());
        let Some(state) = state else { return Ok(()) };
        let mut pods = self.pods.on(node.key(), &self.plan).await?;
        pods.retain(|it| {
            self.roles.contains(&it.role) && !it.deleting && state.deletes(it.uid(), it.serves)
        });
        context.commit(self.deletes.delete_all(&pods)).await?;
        for note in pods.iter().map(|pod| format!("the pod {} is restarted", pod.key())) {
            tracing::info!("{note}");
            context.event(&node, "Restarted", &note).await;
        }
        Ok(())
    }
}
