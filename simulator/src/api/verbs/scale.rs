//! The `scale` subresource: a view of an object's replica counts.

use serde_json::{Value, json};

use super::Patch;
use crate::{
    api::{
        ApiServer, Caller, Target,
        error::{ApiError, Result},
        scale::{replicas_path, view},
        schema::BUILTIN,
    },
    json::Json,
};

impl ApiServer {
    pub(crate) fn get_scale(&self, target: Target) -> Result<Value> {
        Ok(view(target.resource, self.get(target)?.json()))
    }

    pub(crate) fn update_scale(
        &mut self,
        target: Target,
        scale: &Value,
        caller: &Caller,
    ) -> Result<Value> {
        let patch = Patch::Merge(parent_fields(target, scale, json!(0))?);
        Ok(view(target.resource, self.patch(target, patch, caller)?.object.json()))
    }

    pub(crate) fn patch_scale(
        &mut self,
        target: Target,
        patch: Patch,
        caller: &Caller,
    ) -> Result<Value> {
        if let Patch::Apply { config, force } = patch {
            let config = parent_fields(target, &config, Value::Null)?;
            let written = self.patch(target, Patch::Apply { config, force }, caller)?;
            return Ok(view(target.resource, written.object.json()));
        }
        let mut scale = self.get_scale(target)?;
        patch.edit(&mut scale, &BUILTIN.schema("io.k8s.api.autoscaling.v1.Scale"))?;
        self.update_scale(target, &scale, caller)
    }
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
        *parent.within(replicas_path(resource)) = replicas;
    }
    Ok(parent)
}
