//! The controller that keeps the status of each ResourceQuota true.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Controller, writer};
use crate::{
    Change, Model, Object, World,
    api::{
        admission::quota::{QUOTAS, usage},
        error::Result,
        schema::quantity::spell_like,
    },
    json::Json,
};

const CONTROLLER: Controller = Controller { resource: QUOTAS, kind: "ResourceQuota", sync };

pub(super) struct Quotas;

impl Model for Quotas {
    fn observe(&self, world: &mut World, change: &Change) {
        let namespace = change.object().namespace();
        if world.server.store.has_any(QUOTAS) && !namespace.is_empty() {
            for key in world.list(QUOTAS, namespace).map(|it| it.key()).collect::<Vec<_>>() {
                CONTROLLER.enqueue(world, key);
            }
        }
    }
}

fn sync(world: &mut World, quota: &Arc<Object>) -> Result<()> {
    let (store, hard) = (&world.server.store, &quota["spec"]["hard"]);
    let usages: Vec<_> = (store.resources())
        .flat_map(|id| store.list(id, quota.namespace()).map(|it| usage(quota, id, it.json())))
        .collect();
    let used = hard.entries().map(|(name, most)| {
        let sum = usages
            .iter()
            .filter_map(|it| it.get(name))
            .fold(0, |sum: i128, it| sum.saturating_add(*it));
        (name.clone(), spell_like(sum, most.text()))
    });
    let status = json!({"hard": hard, "used": used.collect::<Value>()});
    writer(world).set_status(quota, status)
}
