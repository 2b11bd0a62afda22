//! Storage that provisions and expands every claim, and protects those that pods use.

use std::sync::Arc;

use serde_json::json;

use super::{Controller, garbage, writer};
use crate::{
    Change, Model, Object, World,
    api::{error::Result, object::key},
    json::Json,
};

const CONTROLLER: Controller =
    Controller { resource: "persistentvolumeclaims", kind: "PersistentVolumeClaim", sync };

pub(super) struct Claims;

/// The class that stands for this storage. Without one, no claim would be allowed to grow.
pub(super) fn offer_class(world: &mut World) -> Result<()> {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "sim.reconvoy.dev/storage", "allowVolumeExpansion": true,
    });
    writer(world).create(class).map(drop)
}

pub(super) fn used_by(pod: &Object) -> impl Iterator<Item = &str> {
    let volumes = pod["spec"]["volumes"].items().iter();
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

impl Model for Claims {
    fn observe(&self, world: &mut World, change: &Change) {
        CONTROLLER.observe(world, change);
        if change.is("pods") && change.after.is_none() {
            for claim in used_by(change.object()) {
                CONTROLLER.enqueue(world, key(change.object().namespace(), claim));
            }
        }
    }
}

fn sync(world: &mut World, claim: &Arc<Object>) -> Result<()> {
    let spec = &claim["spec"];
    if !claim.is_deleting() {
        let capacity = &spec["resources"]["requests"];
        let status =
            json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": capacity});
        return writer(world).set_status(claim, status);
    }
    let uses = |pod: &Arc<Object>| {
        pod["spec"]["nodeName"].is_string() && used_by(pod).any(|it| it == claim.name())
    };
    if world.list("pods", claim.namespace()).any(uses) {
        return Ok(());
    }
    garbage::remove_finalizer(world, claim, "kubernetes.io/pvc-protection")
}
