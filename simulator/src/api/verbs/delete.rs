//! Deleting an object: at once, after its finalizers, or after a pod's grace period.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Draft;
use crate::{
    api::{
        ApiServer, Caller, Target,
        admission::Request,
        change::Actor,
        error::{ApiError, Result},
        kinds,
        object::Object,
        problems::Problems,
    },
    json::Json,
    time,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeleteOptions {
    pub(crate) grace_period_seconds: Option<i64>,
    pub(crate) propagation_policy: Option<String>,
    pub(crate) orphan_dependents: Option<bool>,
    pub(crate) preconditions: Value,
    pub(crate) dry_run: Option<Vec<String>>,
}

pub(crate) enum Deleted {
    Gone(Arc<Object>),
    Pending(Arc<Object>),
}

impl ApiServer {
    pub(crate) fn delete(
        &mut self,
        target: Target,
        options: &DeleteOptions,
        caller: &Caller,
    ) -> Result<Deleted> {
        let resource = target.resource;
        options.validate()?;
        if resource.kind == "Namespace"
            && ["default", "kube-public", "kube-system"].contains(&target.name)
        {
            return Err(ApiError::forbidden(
                resource,
                target.name,
                "this namespace may not be deleted",
            ));
        }
        if resource.kind == "PriorityClass"
            && resource.custom.is_none()
            && target.name.starts_with("system-")
        {
            return Err(ApiError::forbidden(
                resource,
                target.name,
                "this is a system priority class and cannot be deleted",
            ));
        }
        let live = self.get(target)?;
        options.check_preconditions(target, &live)?;
        // An eviction has been admitted as such.
        if target.subresource.is_empty() && self.has_hooks(&resource.id) {
            Request { server: self, target, old: Some(live.json()), caller }.validate(None)?;
        }

        let graceful = &*resource.id == "pods";
        let grace = if graceful { options.grace_period(&live) } else { 0 };
        let earlier_grace = live["metadata"]["deletionGracePeriodSeconds"].int();
        if earlier_grace > 0 && options.grace_period_seconds.is_none_or(|it| it >= earlier_grace) {
            return Ok(Deleted::Pending(live));
        }
        let mut body = live.to_json();
        options.set_collector_finalizers(target, body.field("metadata"));
        if !live.is_deleting() {
            (resource.strategy.begin_deletion)(&mut body);
        }
        let held = kinds::is_held(resource, &body);
        let mut last = live.clone();
        if held || (graceful && (!live.is_deleting() || earlier_grace > 0)) {
            let grace = if live.is_deleting() { grace.min(earlier_grace) } else { grace };
            self.mark_deleting(body.field("metadata"), grace);
            last = self.commit(target, Draft::of(&live, body), caller)?;
            if held || grace > 0 {
                return Ok(Deleted::Pending(last));
            }
        }
        if !caller.dry_run {
            self.remove(&resource.id, &live, &caller.actor);
            last = Arc::new(last.at_version(self.store.version()));
        }
        Ok(Deleted::Gone(last))
    }

    pub(super) fn remove(&mut self, id: &Arc<str>, object: &Object, actor: &Actor) {
        self.store.remove(id, &object.key(), actor, self.now);
        self.settle_crds(id, object.name());
    }

    fn mark_deleting(&self, metadata: &mut Value, grace: i64) {
        let seconds = |count: i64| Duration::from_secs(count.unsigned_abs());
        let began = match metadata["deletionTimestamp"].text().parse::<jiff::Timestamp>() {
            Ok(due) => {
                due.saturating_sub(seconds(metadata["deletionGracePeriodSeconds"].int())).ok()
            }
            Err(_) => {
                if let Some(generation) = metadata["generation"].as_i64() {
                    metadata.set("generation", generation.saturating_add(1));
                }
                Some(self.wall_time())
            }
        };
        let due = began.and_then(|began| began.saturating_add(seconds(grace)).ok());
        metadata.set("deletionTimestamp", time::rfc3339(due.unwrap_or(jiff::Timestamp::MAX)));
        metadata.set("deletionGracePeriodSeconds", grace);
    }
}

impl DeleteOptions {
    fn validate(&self) -> Result<()> {
        let mut problems = Problems::default();
        if let Some(policy) = &self.propagation_policy {
            let policies = ["Foreground", "Background", "Orphan"];
            problems.one_of("propagationPolicy", &json!(policy), &policies);
            if self.orphan_dependents.is_some() {
                problems
                    .forbidden("propagationPolicy", "cannot be set together with orphanDependents");
            }
        }
        problems.into_result("DeleteOptions", "")
    }

    fn check_preconditions(&self, target: Target, live: &Object) -> Result<()> {
        for (field, label) in [("uid", "UID"), ("resourceVersion", "ResourceVersion")] {
            let actual = live["metadata"][field].text();
            if let Some(wanted) = self.preconditions[field].as_str().filter(|it| *it != actual) {
                let why = format!(
                    "the {label} in the precondition ({wanted}) does not match the {label} in \
                     record ({actual}). The object might have been modified or recreated"
                );
                return Err(ApiError::conflict(target.resource, target.name, &why));
            }
        }
        Ok(())
    }

    fn grace_period(&self, pod: &Object) -> i64 {
        let finished = matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed");
        if finished || pod["spec"]["nodeName"].is_null() {
            return 0;
        }
        match self
            .grace_period_seconds
            .unwrap_or(pod["spec"]["terminationGracePeriodSeconds"].int())
        {
            ..0 => 1,
            seconds => seconds,
        }
    }

    /// Tells the garbage collector what to do with dependants.
    fn set_collector_finalizers(&self, target: Target, metadata: &mut Value) {
        const FINALIZERS: [&str; 2] = ["orphan", "foregroundDeletion"];
        let chosen_earlier = FINALIZERS.iter().any(|it| metadata["finalizers"].lists(it));
        let wanted = match (self.propagation_policy.as_deref(), self.orphan_dependents) {
            (Some("Orphan"), _) | (_, Some(true)) => Some("orphan"),
            (Some("Foreground"), _) => Some("foregroundDeletion"),
            (None, None) if chosen_earlier => return,
            (None, None) => target.resource.strategy.orphans_by_default.then_some("orphan"),
            _ => None,
        };
        let current = metadata["finalizers"].items();
        let mut finalizers: Vec<Value> = (current.iter())
            .filter(|it| !FINALIZERS.contains(&it.text()))
            .cloned()
            .chain(wanted.map(Value::from))
            .collect();
        if finalizers.len() == current.len() && finalizers.iter().all(|it| current.contains(it)) {
            finalizers = current.to_vec();
        }
        metadata.set("finalizers", (!finalizers.is_empty()).then_some(finalizers));
    }
}
