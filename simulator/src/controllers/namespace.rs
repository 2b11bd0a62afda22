//! The controller that empties a namespace before it goes.

use std::sync::Arc;

use super::{Controller, writer};
use crate::{Change, Model, Object, World, api::error::Result, json::Json};

const CONTROLLER: Controller = Controller { resource: "namespaces", kind: "Namespace", sync };

pub(super) struct Namespaces;

impl Model for Namespaces {
    fn observe(&self, world: &mut World, change: &Change) {
        let object = change.object();
        let name = if change.is("namespaces") { object.name() } else { object.namespace() };
        if world.get("namespaces", "", name).is_some_and(|namespace| namespace.is_deleting()) {
            CONTROLLER.enqueue(world, name.to_owned());
        }
    }
}

fn sync(world: &mut World, namespace: &Arc<Object>) -> Result<()> {
    let store = &world.server.store;
    let content: Vec<_> =
        store.resources().flat_map(|id| store.list(id, namespace.name())).cloned().collect();
    if !content.is_empty() {
        let mut remaining = content.iter().filter(|object| !object.is_deleting());
        return remaining.try_for_each(|object| writer(world).delete(object));
    }
    let mut body = namespace.to_json();
    let finalizers =
        namespace["spec"]["finalizers"].items().iter().filter(|it| *it != "kubernetes");
    body.field("spec").set("finalizers", finalizers.cloned().collect::<Vec<_>>());
    writer(world).put(body, "finalize").map(drop)
}
