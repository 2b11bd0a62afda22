//! What every namespace is given: a default ServiceAccount and, once the server listens, its CA.

use serde_json::json;

use super::writer;
use crate::{Change, Model, World, json::Json};

const ROOT_CA: &str = "kube-root-ca.crt";

pub(super) struct Accounts;

/// The state of a world whose server listens on a port. Tests in the same process have no use for
/// a certificate, and count their ConfigMaps.
#[derive(Default)]
struct Listening;

#[cfg(feature = "serve")]
pub(crate) fn publish_root_ca(world: &mut World) {
    if world.get("serviceaccounts", "default", "default").is_some() {
        world.state_mut::<Listening>();
        furnish_all(world);
    }
}

pub(super) fn furnish_all(world: &mut World) {
    for namespace in world.list("namespaces", "").cloned().collect::<Vec<_>>() {
        furnish(world, namespace.name());
    }
}

impl Model for Accounts {
    fn observe(&self, world: &mut World, change: &Change) {
        let object = change.object();
        match (&*change.resource, object.name(), &change.after) {
            ("namespaces", name, Some(_)) => furnish(world, name),
            ("serviceaccounts", "default", None) | ("configmaps", ROOT_CA, None) => {
                furnish(world, object.namespace())
            }
            _ => {}
        }
    }
}

/// At once, so that a pod which is created together with its namespace is not refused.
fn furnish(world: &mut World, namespace: &str) {
    if world.get("namespaces", "", namespace).is_none_or(|it| it.is_deleting()) {
        return;
    }
    let certificate = json!({"kind": "ConfigMap", "data": {"ca.crt": "The simulated API server has no certificate.\n"}});
    for (resource, name, mut object) in [
        ("serviceaccounts", "default", json!({"kind": "ServiceAccount"})),
        ("configmaps", ROOT_CA, certificate),
    ] {
        object.set("apiVersion", "v1");
        object.set("metadata", json!({"name": name, "namespace": namespace}));
        if (name != ROOT_CA || world.state::<Listening>().is_some())
            && world.get(resource, namespace, name).is_none()
            && let Err(error) = writer(world).create(object)
        {
            let namespace = namespace.to_owned();
            return world.schedule(super::retry_after(world, &error), move |world| {
                furnish(world, &namespace)
            });
        }
    }
}
