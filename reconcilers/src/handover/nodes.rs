//! Stepping each node's machine, under the budget.

use std::{sync::Arc, time::Duration};

use reconvoy::{Context, Edits, Item, Outcome, Output, Result};

use super::{gate::HealthGate, status::Account, transit::Transit};
use crate::{
    api::names::{KUBELET_LABEL, SKIP},
    effects::labels,
    model::{Failure, NodeState, Seen, Step},
    observe::{Kinds, NodeView, Sources, node_facts, occupants},
    spec::Plan,
};

/// The pods that keep a node from being drained are not watched.
const RECHECK: Duration = Duration::from_secs(20);

inputs! {
    pub(super) struct Nodes(kinds: &Kinds, plan: &Output<Plan>, gate: Option<Arc<dyn HealthGate>>) {
        sources: Sources = Sources::declare(kinds),
        plan: Arc<Plan> = plan,
        edits: Edits<NodeView> = Edits::declare(&kinds.nodes),
        transit: Transit = Transit::declare(gate),
    }
}

impl Nodes {
    pub(super) async fn reconcile<P>(
        self,
        _: P,
        node: Item<NodeView>,
        context: Context,
    ) -> Result<Outcome> {
        let (Self { sources, plan, edits, .. }, node, context) = (&self, &node, &context);
        if node.skipped {
            let remedy = format!("remove its annotation {SKIP} to go on");
            return Ok(ready!(
                "Skipped",
                "is left as it is, and no change ends without it; {remedy}"
            ));
        }
        // A state that only a newer release knows is somewhere on the way.
        if node.state.as_ref().is_none_or(NodeState::holds_slot) {
            node.keep_slot();
        }
        let machine = node.machine(context)?;
        let (state, pods) = (machine.state(), &sources.pods.on(node.key(), plan).await?);
        let facts = node_facts::of(sources, plan, (node, state), pods, context).await?;
        let seen = Seen { orders: &plan.orders, state, facts };
        let mut account = Account { plan, node, pods, seen, awaited: None, failed_probe: None };
        self.transit.follow(&mut account, context).await?;

        let (next, failure, turn) = match account.seen.step() {
            Step::Move(next) => (next, None, None),
            Step::FallBack(next) => (next, Some(account.failure()), None),
            Step::Begin(next) => {
                let turn = node.turn(plan.settings.pace.limit)?;
                if matches!(next, NodeState::Draining { .. }) {
                    self.refuse_endless_drain(node, context).await?;
                    // The node that had this slot has only just been offered to them again.
                    if self.transit.drain.awaits_load_balancers(node, context).await? {
                        node.keep_slot();
                        return Ok(waiting!("Next", "begins once load balancers have caught up"));
                    }
                }
                (next, None, Some(turn))
            }
            Step::Abandon => {
                let configuration = plan.orders.course.change().map(|it| it.stamp.clone());
                if node.failure.as_ref().is_none_or(|it| it.configuration != configuration) {
                    let failure = Some(Failure { configuration, ..account.failure() });
                    context.commit(edits.edit(node, |it| it.failure = failure)).await?;
                }
                return Ok(account.outcome(&Step::Await("kube-proxy's earlier settings")));
            }
            step => {
                if node.retry || node.labels.contains_key(KUBELET_LABEL) {
                    edits.edit(node, |it| labels::tidy(it, plan, state)).await?;
                }
                return Ok(account.outcome(&step));
            }
        };
        // The state, the labels and the cordon change in one write.
        let stored = (&machine, Some(next.clone()).filter(|it| *it != NodeState::AtRest));
        let edit = edits.advance(node, stored, |it| labels::enter(it, [state, &next], failure));
        match turn {
            Some(turn) => context.commit(turn.begin(edit)).await?,
            None => context.commit(edit).await?,
        }
        // The time keeps it apart from the same move in an earlier switch.
        let (from, to, at) =
            (state.name(), next.name(), humantime::format_rfc3339_seconds(context.now()));
        if from != to {
            context.event(node, to, &format!("goes from {from} to {to} at {at}")).await;
        }
        Ok(waiting!(to, "has just begun"))
    }

    /// Fails if the node would be cordoned for a drain that could not end.
    async fn refuse_endless_drain(&self, node: &Item<NodeView>, context: &Context) -> Result<()> {
        let (client, pace) = (|| self.sources.lists.client(), &self.plan.settings.pace);
        if let Some(why) = occupants::obstacles(&client(), Some(node.key()), pace).await?.first() {
            context.recheck_after(RECHECK);
            block!("Undrainable", "cannot be drained, since {why}");
        }
        Ok(())
    }
}
