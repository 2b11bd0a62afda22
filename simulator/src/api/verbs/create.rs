//! Creating an object.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Draft, tidy_metadata};
use crate::{
    api::{
        ApiServer, Caller, Target,
        admission::Request,
        error::{ApiError, Result},
        kinds::{self, CRDS},
        object::Object,
    },
    json::Json,
};

impl ApiServer {
    pub(crate) fn create(
        &mut self,
        target: Target,
        body: Value,
        caller: &Caller,
    ) -> Result<Arc<Object>> {
        let draft = self.draft(target, body, None, caller)?;
        if !target.resource.takes("watch") {
            return self.review(target, draft, caller);
        }
        self.insert(target, draft, caller)
    }

    pub(super) fn insert(
        &mut self,
        target: Target,
        mut draft: Draft,
        caller: &Caller,
    ) -> Result<Arc<Object>> {
        let (resource, body) = (target.resource, &mut draft.body);
        self.check_scope_is_open(target, body["metadata"]["name"].text())?;
        Request { server: self, target, old: None, caller }.mutate(body)?;
        self.check_escalation(target, body, None, caller)?;

        let metadata = body.field("metadata");
        tidy_metadata(metadata, true);
        metadata.set("uid", self.new_uid());
        metadata.set("creationTimestamp", self.timestamp());
        if let (None, Some(prefix)) = (metadata["name"].as_str(), metadata["generateName"].as_str())
        {
            let name = self.generate_name(target, prefix);
            metadata.set("name", name);
        }
        if !resource.strategy.generation.is_never() {
            metadata.set("generation", 1);
        }
        if resource.has("status") && !resource.strategy.created_with_status {
            body.set("status", kinds::blank_status(resource));
        }
        let problems = self.prepare(target, (body, draft.has_labels), None, caller);
        self.validate(target, body, None, caller, problems)?;
        self.admit(target, body, None, caller)?;

        if !body["metadata"]["resourceVersion"].is_null() && !caller.dry_run {
            let message = "resourceVersion should not be set on objects to be created";
            return Err(ApiError::unclassified(message));
        }
        let name = body["metadata"]["name"].text();
        if self.store.get(&resource.id, target.namespace, name).is_some() {
            return Err(ApiError::already_exists(resource, name));
        }
        self.commit(target, draft, caller)
    }

    /// Nothing new goes into a namespace or a CRD that is missing or being deleted.
    fn check_scope_is_open(&self, target: Target, name: &str) -> Result<()> {
        let Target { resource, namespace, .. } = target;
        if self.store.get(CRDS, "", &resource.id).is_some_and(|crd| crd.is_deleting()) {
            let why = "create not allowed while custom resource definition is terminating";
            return Err(ApiError::forbidden(resource, name, why));
        }
        if !resource.namespaced {
            return Ok(());
        }
        match self.store.get("namespaces", "", namespace) {
            None => Err(ApiError::not_found(&*self.resource("namespaces")?, namespace)),
            Some(scope) if scope.is_deleting() => {
                let why = format!(
                    "unable to create new content in namespace {namespace} \
                     because it is being terminated"
                );
                let cause =
                    json!({"reason": "NamespaceTerminating", "field": "metadata.namespace"});
                Err(ApiError::forbidden(resource, name, &why).detail("causes", vec![cause]))
            }
            Some(_) => Ok(()),
        }
    }

    fn generate_name(&mut self, target: Target, prefix: &str) -> String {
        const MAX_PREFIX: usize = 58;
        let prefix = &prefix[..prefix.floor_char_boundary(MAX_PREFIX)];
        loop {
            let name = format!("{prefix}{}", crate::api::names::suffix(self.rng.u64(..), 5));
            if self.store.get(&target.resource.id, target.namespace, &name).is_none() {
                return name;
            }
        }
    }
}
