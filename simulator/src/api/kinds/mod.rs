//! What sets one kind apart from another, beyond its schema.

mod config;
mod crd;
mod jobs;
mod metadata;
mod pod;
mod pod_spec;
mod service;
mod table;
mod workloads;

use serde_json::{Value, json};

pub(crate) use self::{
    config::convert_event,
    crd::CRD_FINALIZER,
    table::{CUSTOM, strategy},
    workloads::validate_status,
};
use super::{
    Target,
    error::{ApiError, At, Problems, Result},
    names,
    resource::{Generation, Resource, Strategy},
    schema::rules,
};
use crate::json::Json;

pub(crate) const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub(crate) const BUDGETS: &str = "poddisruptionbudgets.policy";

/// The fields that an endpoint puts back as they were.
pub(crate) fn reset_fields(resource: &Resource, subresource: &str) -> &'static [&'static str] {
    match (subresource, &*resource.id) {
        ("status", "deployments.apps") => &["spec", "metadata.labels"],
        ("status", "pods") => &["spec", "metadata.deletionTimestamp", "metadata.ownerReferences"],
        ("status", _) => &["spec"],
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
    for path in reset_fields(resource, subresource) {
        match path.split_once('.') {
            Some((outer, inner)) => body.field(outer).set(inner, old[outer][inner].clone()),
            None if body[path].is_object() && body[path] == old[path] => {}
            None => body.set(path, old[path].clone()),
        }
    }
    if &*resource.id == "daemonsets.apps" && subresource == "status" {
        // On the server it is part of the spec.
        let generation = old["metadata"]["annotations"][workloads::TEMPLATE_GENERATION].clone();
        body.field("metadata").field("annotations").set(workloads::TEMPLATE_GENERATION, generation);
    }
    if &*resource.id == "namespaces" && subresource.is_empty() {
        body.set("spec", old["spec"].clone());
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

pub(crate) fn validate(target: Target, body: &Value, old: Option<&Value>, out: &mut Problems) {
    let resource = target.resource;
    metadata::validate(resource, &body["metadata"], old.map(|old| &old["metadata"]), out);
    match &resource.custom {
        Some(custom) => {
            resource.schema.validate(body, old, &At::Root, out);
            if let Some(rules) =
                custom.rules.as_ref().filter(|it| out.is_empty() && !it.is_settled(body, old))
            {
                rules.check(body, old, out);
            }
        }
        None if target.subresource == "status" => {
            validate_status(&resource.id, &body["status"], out)
        }
        None => (resource.strategy.validate)(body, old, out),
    }
}

/// Refuses objects whose whole purpose is an effect that the simulator would not have.
pub(crate) fn refuse_unmodelled(resource: &Resource, body: &Value) -> Result<()> {
    let has_rules = |version: &Value| rules::any_in(&version["schema"]["openAPIV3Schema"]);
    Err(ApiError::not_modelled(match &*resource.kind {
        _ if resource.custom.is_some() => return Ok(()),
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            "calls to webhooks; register them as Rust functions with reconvoy_sim::Webhooks"
        }
        "ValidatingAdmissionPolicyBinding" => {
            "admission policies; register a Rust function with Webhooks::validate"
        }
        "APIService" => "aggregated APIs",
        "ResourceQuota" | "LimitRange" => "quota and limit-range admission",
        "CustomResourceDefinition"
            if !rules::SUPPORTED && body["spec"]["versions"].items().iter().any(has_rules) =>
        {
            "CEL rules without its Cargo feature \"cel\""
        }
        _ => return Ok(()),
    }))
}

/// Sets a condition, keeping its transition time while its status stays the same.
pub(crate) fn set_condition(status: &mut Value, mut condition: Value, now: &str) {
    let conditions = status.field("conditions");
    let existing = conditions.items_mut().iter_mut().find(|it| it["type"] == condition["type"]);
    let unchanged = existing.as_ref().filter(|it| it["status"] == condition["status"]);
    let since = unchanged.map_or_else(|| now.into(), |it| it["lastTransitionTime"].clone());
    condition.set("lastTransitionTime", since);
    match existing {
        Some(existing) => *existing = condition,
        None => conditions.push(condition),
    }
}
