//! The Scale that an object shows.

use serde_json::{Value, json};

use super::{resource::Resource, selector::Selector};
use crate::json::{Json, dotted};

fn path<'a>(resource: &'a Resource, which: &str, builtin: &'a str) -> &'a str {
    let custom = resource.custom.as_ref();
    custom.map_or(builtin, |custom| custom.definition["subresources"]["scale"][which].text())
}

pub(crate) fn replicas_path(resource: &Resource) -> &str {
    path(resource, "specReplicasPath", "spec.replicas")
}

pub(crate) fn view(resource: &Resource, object: &Value) -> Value {
    let at = |which, builtin| dotted(object, path(resource, which, builtin));
    let mut scale = json!({
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "spec": {},
        "status": {"replicas": at("statusReplicasPath", "status.replicas").int()},
    });
    for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
        scale.field("metadata").set(field, object["metadata"][field].clone());
    }
    let replicas = dotted(object, replicas_path(resource)).as_i64();
    scale.field("spec").set("replicas", replicas.filter(|count| *count != 0));
    let selector = match at("labelSelectorPath", "spec.selector") {
        selector if resource.custom.is_some() => selector.as_str().map(String::from),
        labels if resource.group.is_empty() => Some(Selector::from_labels(labels).to_string()),
        selector => Some(Selector::from_json(selector).to_string()),
    };
    scale.field("status").set("selector", selector);
    scale
}
