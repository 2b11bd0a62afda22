//! The objects that a new cluster has: default roles, the `kubernetes` Service and more.

use std::sync::LazyLock;

use serde_json::Value;

use super::{change::Actor, names, object::Object, registry::Registry, store::Store};
use crate::{
    Moment,
    json::Json,
    time::{self, EPOCH},
};

pub(super) fn store(epoch: jiff::Timestamp) -> Store {
    static OF_EVERY_RUN: LazyLock<Store> = LazyLock::new(|| fill(EPOCH));
    if epoch == EPOCH { OF_EVERY_RUN.clone() } else { fill(epoch) }
}

fn fill(epoch: jiff::Timestamp) -> Store {
    let objects: Vec<Value> =
        serde_json::from_str(include_str!("generated/objects.json")).unwrap_or_default();
    let (registry, mut store, mut rng) =
        (Registry::default(), Store::default(), fastrand::Rng::with_seed(u64::MAX));
    for mut body in objects {
        let Some(resource) = registry.by_kind(body["apiVersion"].text(), body["kind"].text())
        else {
            continue;
        };
        body.field("metadata").set("uid", names::uid(rng.u128(..)));
        body.field("metadata").set("creationTimestamp", time::rfc3339(epoch));
        let object = Object::new(body, Default::default(), 0);
        store.put(&resource.id, object, &Actor::Environment("kube-apiserver"), Moment::START);
    }
    store.end_bootstrap();
    store
}
