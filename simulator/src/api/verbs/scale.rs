//! The `scale` subresource: a view of an object's replica counts.

use serde_json::{Value, json};

use super::Patch;
use crate::{
    api::{
        ApiServer, Caller, Target,
        error::{ApiError, Result},
        object::Object,
        resource::Resource,
        schema::BUILTIN,
        selector::Selector,
    },
    json::Json,
};

impl ApiServer {
    pub(crate) fn get_scale(&self, target: Target) -> Result<Value> {
        Ok(view(target.resource, &*self.get(target)?))
    }

    pub(crate) fn update_scale(
        &mut self,
        target: Target,
        scale: &Value,
        caller: &mut Caller,
    ) -> Result<Value> {
        let patch = Patch::Merge(parent_fields(target, scale, json!(0))?);
        Ok(view(target.resource, &self.patch(target, patch, caller)?.object))
    }

    pub(crate) fn patch_scale(
        &mut self,
        target: Target,
        patch: Patch,
        caller: &mut Caller,
    ) -> Result<Value> {
        if let Patch::Apply { config, force } = patch {
            let config = parent_fields(target, &config, Value::Null)?;
            let written = self.patch(target, Patch::Apply { config, force }, caller)?;
            return Ok(view(target.resource, &written.object));
        }
        let mut scale = self.get_scale(target)?;
        patch.edit(&mut scale, &BUILTIN.schema("io.k8s.api.autoscaling.v1.Scale"))?;
        self.update_scale(target, &scale, caller)
    }
}

fn path<'a>(resource: &'a Resource, which: &str, builtin: &'a str) -> &'a str {
    let custom = resource.custom.as_ref();
    custom.map_or(builtin, |custom| custom.definition["subresources"]["scale"][which].text())
}

fn view(resource: &Resource, object: &Object) -> Value {
    let at = |which, builtin| object.dotted(path(resource, which, builtin));
    let mut scale = json!({
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "spec": {},
        "status": {"replicas": at("statusReplicasPath", "status.replicas").int()},
    });
    for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
        scale.field("metadata").set(field, object["metadata"][field].clone());
    }
    let replicas = at("specReplicasPath", "spec.replicas").as_i64();
    scale.field("spec").set("replicas", replicas.filter(|count| *count != 0));
    let selector = match at("labelSelectorPath", "spec.selector") {
        selector if resource.custom.is_some() => selector.as_str().map(String::from),
        selector => Some(Selector::from_json(selector).to_string()),
    };
    scale.field("status").set("selector", selector);
    scale
}

/// The part of the parent object that a Scale sets.
fn parent_fields(target: Target, scale: &Value, when_absent: Value) -> Result<Value> {
    if !scale.is_object() {
        return Err(ApiError::bad_request("the body must be a Scale"));
    }
    let resource = target.resource;
    let mut parent = json!({"apiVersion": resource.api_version, "kind": resource.kind});
    parent.field("metadata").set("name", target.name);
    for field in ["uid", "resourceVersion"] {
        parent.field("metadata").set(field, scale["metadata"][field].clone());
    }
    let replicas = scale["spec"].get("replicas").cloned().unwrap_or(when_absent);
    if !replicas.is_null() {
        let steps = path(resource, "specReplicasPath", "spec.replicas").split('.');
        *steps.filter(|it| !it.is_empty()).fold(&mut parent, |value, step| value.field(step)) =
            replicas;
    }
    Ok(parent)
}
