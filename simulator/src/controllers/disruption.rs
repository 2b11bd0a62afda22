//! The controller that tells each PodDisruptionBudget how many evictions it can afford.

use std::{collections::BTreeMap, sync::Arc};

use super::{Controller, pods, writer};
use crate::{
    Change, Model, Object, Selector, World,
    api::{error::Result, kinds::BUDGETS},
    json::Json,
};

const CONTROLLER: Controller = Controller { resource: BUDGETS, kind: "PodDisruptionBudget", sync };

pub(super) struct Budgets;

impl Model for Budgets {
    fn observe(&self, world: &mut World, change: &Change) {
        CONTROLLER.observe(world, change);
        if change.is("pods") {
            let budgets = world.list(BUDGETS, change.object().namespace());
            for key in budgets.map(|budget| budget.key()).collect::<Vec<_>>() {
                CONTROLLER.enqueue(world, key);
            }
        }
    }
}

fn sync(world: &mut World, budget: &Arc<Object>) -> Result<()> {
    let spec = &budget["spec"];
    let selector = Selector::from_json(&spec["selector"]);
    let covered: Vec<_> = (world.list("pods", budget.namespace()))
        .filter(|pod| spec["selector"].is_object() && selector.matches(&pod["metadata"]["labels"]))
        .collect();
    let healthy = pods::count(&covered, |pod| !pod.is_deleting() && pod.has_condition("Ready"));
    let expected = if spec["minAvailable"].is_number() {
        covered.len() as i64
    } else {
        let owners = covered.iter().filter_map(|pod| scalable_owner(world, pod));
        let sizes: BTreeMap<_, _> =
            owners.map(|it| (it.uid(), it["spec"]["replicas"].int())).collect();
        sizes.values().sum()
    };
    let desired = match spec.get("maxUnavailable") {
        Some(unavailable) => (expected - pods::amount(unavailable, expected, true)).max(0),
        None => pods::amount(&spec["minAvailable"], expected, true),
    };
    let counters = [
        ("currentHealthy", healthy),
        ("desiredHealthy", desired),
        ("expectedPods", expected),
        ("disruptionsAllowed", if expected > 0 { (healthy - desired).max(0) } else { 0 }),
    ];
    writer(world).set_status(budget, pods::counters(budget, &counters, &[]))
}

/// The topmost controller of a pod.
fn scalable_owner<'a>(world: &'a World, pod: &Object) -> Option<&'a Arc<Object>> {
    let parent = |child: &Object| {
        let owner = child.controller()?;
        world.get(
            &world.server.registry.of_owner(owner)?.id,
            child.namespace(),
            owner["name"].text(),
        )
    };
    let first = parent(pod)?;
    parent(first).filter(|it| it["kind"] == "Deployment").or(Some(first))
}
