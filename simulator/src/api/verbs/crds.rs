//! The controllers inside the API server that establish CRDs and empty them on deletion.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{DeleteOptions, Patch};
use crate::{
    api::{
        ApiServer, Caller, Target,
        error::Result,
        kinds::{CRD_FINALIZER, CRDS},
        object::Object,
    },
    json::Json,
};

impl ApiServer {
    /// Follows up a write to `name` of resource `id`, if that concerns a CRD.
    pub(super) fn settle_crds(&mut self, id: &str, name: &str) {
        let name = if id == CRDS { name } else { id };
        // A failure here is a webhook's refusal, which leaves the CRD waiting as it would for real.
        match self.store.get(CRDS, "", name).cloned() {
            Some(crd) if crd.is_deleting() => drop(self.finalize(&crd, id == CRDS)),
            Some(crd) if id == CRDS => drop(self.establish(&crd)),
            None if id == CRDS => self.registry.forget(name),
            _ => {}
        }
    }

    fn establish(&mut self, crd: &Object) -> Result<()> {
        let (spec, name) = (&crd["spec"], crd.name());
        let known = self.registry.versions(name);
        let unchanged = known.len() == spec["versions"].items().len()
            && known.iter().zip(spec["versions"].items()).all(|(resource, definition)| {
                resource.names == spec["names"]
                    && resource.custom.as_ref().is_some_and(|custom| {
                        custom.definition == *definition
                            && custom.converter.as_ref() == spec["conversion"].get("webhook")
                    })
            });
        if !unchanged {
            self.registry.define(name, spec);
        }
        if crd.has_condition("Established") && crd["status"]["acceptedNames"] == spec["names"] {
            return Ok(());
        }
        let condition = |kind: &str, reason: &str, message: &str| {
            json!({
                "type": kind, "status": "True", "reason": reason, "message": message,
                "lastTransitionTime": self.timestamp(),
            })
        };
        let conditions = [
            condition("NamesAccepted", "NoConflicts", "no conflicts found"),
            condition(
                "Established",
                "InitialNamesAccepted",
                "the initial names have been accepted",
            ),
        ];
        let operations = json!([
            {"op": "add", "path": "/status/acceptedNames", "value": spec["names"]},
            {"op": "add", "path": "/status/conditions", "value": conditions},
        ]);
        self.patch_crd(name, "status", Patch::Json(operations))
    }

    fn finalize(&mut self, crd: &Object, delete_instances: bool) -> Result<()> {
        let name = crd.name();
        if delete_instances {
            let resource = &self.resource(name)?;
            let caller = Caller::environment("kube-apiserver");
            for object in self.store.list(name, "").cloned().collect::<Vec<Arc<Object>>>() {
                let (namespace, name) = (object.namespace(), object.name());
                let target = Target { resource, namespace, name, subresource: "" };
                self.delete(target, &DeleteOptions::default(), &caller)?;
            }
        }
        let Some(crd) = self.store.get(CRDS, "", name) else { return Ok(()) };
        let finalizers = &crd["metadata"]["finalizers"];
        if self.store.list(name, "").next().is_some() || !finalizers.lists(CRD_FINALIZER) {
            return Ok(());
        }
        let rest: Value =
            finalizers.items().iter().filter(|it| *it != CRD_FINALIZER).cloned().collect();
        self.patch_crd(name, "", Patch::Merge(json!({"metadata": {"finalizers": rest}})))
    }

    fn patch_crd(&mut self, name: &str, subresource: &str, patch: Patch) -> Result<()> {
        let target = Target { resource: &self.resource(CRDS)?, namespace: "", name, subresource };
        self.patch(target, patch, &Caller::environment("kube-apiserver")).map(drop)
    }
}
