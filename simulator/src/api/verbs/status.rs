//! The environment's commonest write: a new status for an object of a built-in kind.

use serde_json::Value;

use crate::{
    api::{
        ApiServer, Caller, Target,
        error::{ApiError, Result},
        kinds::{self, CRDS},
        problems::{At, Problems},
    },
    json::Json,
};

impl ApiServer {
    /// Does what an update of the `status` subresource does, without going over the rest of the
    /// object where nothing else can depend on the status.
    pub(crate) fn replace_status(
        &mut self,
        target: Target,
        uid: &str,
        mut status: Value,
        caller: &Caller,
    ) -> Result<()> {
        let (resource, live) = (target.resource, self.get(target)?);
        let is_plain = resource.custom.is_none()
            && &*resource.id != CRDS
            && !self.has_hooks(&resource.id)
            && live["status"].is_object();
        if !is_plain || live.uid() != uid {
            let mut body = live.to_json();
            body.set("status", status);
            body.field("metadata").set("uid", uid);
            return self.update(target, body, caller).map(drop);
        }
        let (schema, at) = (resource.schema.entry("status"), At::Root.field("status"));
        schema.round_trip(&mut status, &at, &mut Vec::new()).map_err(ApiError::bad_request)?;
        (resource.strategy.default_status)(&mut status);
        if live["status"] == status {
            return Ok(());
        }
        let mut problems = Problems::default();
        kinds::validate_status(resource, live.header(), [&status, &live["status"]], &mut problems);
        problems.into_result(&resource.kind, target.name)?;
        let mut managers = live.managers.clone();
        if !managers.is_empty() {
            self.managing(target, &caller.manager, |write| {
                write.update_status(&mut managers, &live["status"], &status)
            });
        }
        self.store.put(&resource.id, live.revised(Some(status), managers), &caller.actor, self.now);
        Ok(())
    }
}
