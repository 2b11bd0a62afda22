//! Replacing an object, which is also how every patch ends.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Draft, Written};
use crate::{
    api::{
        ApiServer, Caller, Target,
        admission::Request,
        error::{ApiError, Result},
        kinds,
        object::Object,
        problems::Problems,
    },
    json::Json,
};

impl ApiServer {
    pub(crate) fn update(
        &mut self,
        target: Target,
        body: Value,
        caller: &Caller,
    ) -> Result<Written> {
        let live = self.find(target)?;
        let mut draft = self.draft(target, body, live.as_deref(), caller)?;
        let live_uid = live.as_ref().map_or("", |live| live.uid());
        if let Some(uid) = draft.body["metadata"]["uid"].as_str().filter(|uid| *uid != live_uid) {
            let why = format!(
                "Precondition failed: UID in precondition: {uid}, UID in object meta: {live_uid}"
            );
            return Err(ApiError::conflict(target.resource, target.name, &why));
        }
        match live {
            Some(live) => {
                let object = self.replace(target, &live, draft, caller)?;
                Ok(Written { object, created: false })
            }
            None if target.resource.strategy.created_by_update && target.subresource.is_empty() => {
                self.authorize_at(caller, "create", target)?;
                draft.body.field("metadata").unset("resourceVersion");
                Ok(Written { object: self.insert(target, draft, caller)?, created: true })
            }
            None => Err(ApiError::not_found(target.resource, target.name)),
        }
    }

    pub(super) fn replace(
        &mut self,
        target: Target,
        live: &Object,
        mut draft: Draft,
        caller: &Caller,
    ) -> Result<Arc<Object>> {
        let (resource, body, old) = (target.resource, &mut draft.body, live.json());
        Request { server: self, target, old: Some(old), caller }.mutate(body)?;
        // This comes before the resets below, so a write that those undo can still move a time.
        if draft.managers.owns_the_same(&live.managers) && body == old {
            draft.managers = live.managers.clone();
        }
        check_version(target, body, live)?;
        self.check_escalation(target, body, Some(old), caller)?;

        kinds::confine(resource, target.subresource, body, old);
        keep_system_fields(body.field("metadata"), &old["metadata"]);
        let problems = self.prepare(target, (body, draft.has_labels), Some(old), caller);
        if target.subresource != "status" && resource.strategy.generation.rises(body, old) {
            body.field("metadata").set("generation", old["metadata"]["generation"].int() + 1);
        }
        self.validate(target, body, Some(old), caller, problems)?;
        self.admit(target, body, Some(old), caller)?;

        self.calls.check_replied()?;
        if live.is_deleting()
            && old["metadata"]["deletionGracePeriodSeconds"].int() == 0
            && !kinds::is_held(resource, body)
        {
            if !caller.dry_run {
                self.remove(&resource.id, live, &caller.actor);
            }
            return Ok(Arc::new(Object::new(draft.body, draft.managers, resource.edition())));
        }
        self.commit(target, draft, caller)
    }
}

fn check_version(target: Target, body: &mut Value, live: &Object) -> Result<()> {
    match body["metadata"]["resourceVersion"].text() {
        version if version == live.version() => Ok(()),
        "" | "0" if target.resource.strategy.updates_need_version => {
            let mut problems = Problems::default();
            problems.invalid(
                "metadata.resourceVersion",
                &json!(0),
                "must be specified for an update",
            );
            problems.into_result(&target.resource.id, target.name)
        }
        "" | "0" => {
            body.field("metadata").set("resourceVersion", live.version());
            Ok(())
        }
        version if version.parse::<u64>().is_err() => {
            Err(ApiError::unclassified(format!("resourceVersion {version:?} is not a number")))
        }
        _ => Err(ApiError::modified(target.resource, target.name)),
    }
}

fn keep_system_fields(metadata: &mut Value, old: &Value) {
    for field in ["generation", "creationTimestamp"] {
        metadata.set(field, old[field].clone());
    }
    for field in ["uid", "deletionGracePeriodSeconds"] {
        metadata.fill(field, old[field].clone());
    }
    if !old["deletionTimestamp"].is_null() {
        metadata.set("deletionTimestamp", old["deletionTimestamp"].clone());
    }
}
