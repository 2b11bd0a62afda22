//! The controller that fills aggregated ClusterRoles, such as `view` and `edit`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{insist, writer};
use crate::{
    Change, Model, Object, Selector, World, api::access::rules::CLUSTER_ROLES, json::Json,
};

pub(super) struct Aggregation;

impl Model for Aggregation {
    fn observe(&self, world: &mut World, change: &Change) {
        let takes_part = |it: &Arc<Object>| {
            it["aggregationRule"].is_object() || it["metadata"]["labels"].is_object()
        };
        if change.is(CLUSTER_ROLES) && change.before.iter().chain(&change.after).any(takes_part) {
            aggregate(world);
        }
    }
}

pub(super) fn aggregate(world: &mut World) {
    // One may take in another, as `admin` does `edit`, and that `view`.
    let wholes: Vec<_> = world
        .list(CLUSTER_ROLES, "")
        .filter(|it| it["aggregationRule"].is_object())
        .map(|it| it.name().to_owned())
        .collect();
    for name in wholes.iter().rev() {
        let Some(whole) = world.get(CLUSTER_ROLES, "", name).cloned() else { continue };
        let mut rules: Vec<&Value> = Vec::new();
        for selector in
            whole["aggregationRule"]["clusterRoleSelectors"].items().iter().map(Selector::from_json)
        {
            let parts = world
                .list(CLUSTER_ROLES, "")
                .filter(|it| it.name() != name && selector.matches(&it["metadata"]["labels"]));
            for rule in parts.flat_map(|it| it["rules"].items()) {
                rules.extend(Some(rule).filter(|it| !rules.contains(it)));
            }
        }
        let is_same = rules.len() == whole["rules"].items().len()
            && rules.iter().all(|it| whole["rules"].items().contains(it));
        if !is_same {
            let patch = json!({"rules": rules});
            insist(world, move |world| writer(world).merge(&whole, patch.clone()).map(drop));
        }
    }
}
