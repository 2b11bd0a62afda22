//! Which part of an object each endpoint writes.

use serde_json::{Value, json};

use super::{apps::TEMPLATE_GENERATION, core::pods};
use crate::{
    api::{problems::At, resource::Resource},
    json::Json,
};

/// The fields that an endpoint puts back as they were.
pub(crate) fn reset_fields(resource: &Resource, subresource: &str) -> &'static [&'static str] {
    match (subresource, &*resource.id) {
        ("status", "deployments.apps") => &["spec", "metadata.labels"],
        ("status", "pods") => &["spec", "metadata.deletionTimestamp", "metadata.ownerReferences"],
        ("status" | "approval", _) => &["spec"],
        (_, "certificatesigningrequests.certificates.k8s.io") => &["spec", "status"],
        _ if resource.has("status") => &["status"],
        _ => &[],
    }
}

/// Undoes whatever an update changed outside its endpoint's part of the object.
pub(crate) fn confine(resource: &Resource, subresource: &str, body: &mut Value, old: &Value) {
    if subresource == "status" && resource.custom.is_some() {
        let status = body.as_object_mut().and_then(|map| map.remove("status"));
        let kept = old.entries().filter(|(name, _)| *name != "status");
        *body = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        body.make_map().extend(status.map(|status| ("status".to_owned(), status)));
        return;
    }
    if let "ephemeralcontainers" | "resize" = subresource {
        return *body = pods::confined(subresource, body, old);
    }
    for path in reset_fields(resource, subresource) {
        match path.split_once('.') {
            Some((outer, inner)) => body.field(outer).set(inner, old[outer][inner].clone()),
            None if body[path].is_object() && body[path] == old[path] => {}
            None => body.set(path, old[path].clone()),
        }
    }
    if &*resource.id == "daemonsets.apps" && subresource == "status" {
        // On the server it is part of the spec.
        let generation = old["metadata"]["annotations"][TEMPLATE_GENERATION].clone();
        body.field("metadata").field("annotations").set(TEMPLATE_GENERATION, generation);
    }
    if &*resource.id == "namespaces" && subresource.is_empty() {
        body.set("spec", old["spec"].clone());
    }
    if subresource == "approval" {
        body.field("status").set("certificate", old["status"]["certificate"].clone());
    }
}

pub(crate) fn blank_status(resource: &Resource) -> Value {
    if resource.custom.is_some() {
        return Value::Null;
    }
    let mut status = json!({});
    resource.schema.entry("status").round_trip(&mut status, &At::Root, &mut Vec::new()).ok();
    status
}

/// Whether a finalizer keeps the object from being removed.
pub(crate) fn is_held(resource: &Resource, body: &Value) -> bool {
    !body["metadata"]["finalizers"].items().is_empty()
        || (&*resource.id == "namespaces" && !body["spec"]["finalizers"].items().is_empty())
}
