//! A pod's `binding` and `eviction` subresources.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{DeleteOptions, Draft, Patch};
use crate::{
    api::{
        ApiServer, Caller, Target,
        admission::Request,
        error::{ApiError, Result},
        kinds::{BUDGETS, set_condition},
        object::Object,
        problems::Problems,
        selector::Selector,
    },
    json::Json,
};

impl ApiServer {
    pub(crate) fn bind(&mut self, target: Target, binding: &Value, caller: &Caller) -> Result<()> {
        Request { server: self, target, old: None, caller }.validate(Some(binding))?;
        let target = Target { subresource: "", ..target };
        let node = binding["target"]["name"].text();
        let mut problems = Problems::default();
        if node.is_empty() {
            problems.required("target.name");
        }
        problems.into_result("Binding", target.name)?;
        let pod = self.get(target)?;
        let refusal = if binding["metadata"]["uid"].as_str().is_some_and(|uid| uid != pod.uid()) {
            Some("Precondition failed: the UID differs".to_owned())
        } else if pod.is_deleting() {
            Some(format!("pod {} is being deleted, cannot be assigned to a host", pod.name()))
        } else {
            let bound = pod["spec"]["nodeName"].as_str();
            bound.map(|node| format!("pod {} is already assigned to node {node:?}", pod.name()))
        };
        if let Some(why) = refusal {
            return Err(ApiError::conflict(target.resource, target.name, &why));
        }
        let mut body = pod.to_json();
        body.field("spec").set("nodeName", node);
        let scheduled = json!({"type": "PodScheduled", "status": "True", "lastProbeTime": null});
        set_condition(body.field("status"), scheduled, &self.timestamp());
        self.commit(target, Draft::of(&pod, body), caller).map(drop)
    }

    pub(crate) fn evict(
        &mut self,
        target: Target,
        eviction: &Value,
        caller: &mut Caller,
    ) -> Result<()> {
        if eviction["metadata"]["name"] != target.name {
            return Err(ApiError::bad_request(
                "name in URL does not match name in Eviction object",
            ));
        }
        let options = Option::<DeleteOptions>::deserialize(&eviction["deleteOptions"])
            .map_err(|error| ApiError::bad_request(format!("deleteOptions: {error}")))?
            .unwrap_or_default();
        caller.dry_run |= options.dry_run.as_ref().is_some_and(|it| !it.is_empty());
        Request { server: self, target, old: None, caller }.validate(Some(eviction))?;
        let pod = self.get(target)?;
        if !pod.is_deleting()
            && !matches!(pod["status"]["phase"].text(), "Pending" | "Succeeded" | "Failed")
        {
            self.spend_disruption(&pod, caller)?;
        }
        self.delete(target, &options, caller).map(drop)
    }

    fn spend_disruption(&mut self, pod: &Object, caller: &Caller) -> Result<()> {
        let covering: Vec<_> = (self.store.list(BUDGETS, pod.namespace()))
            .filter(|budget| {
                let selector = &budget["spec"]["selector"];
                !selector.is_null()
                    && Selector::from_json(selector).matches(&pod["metadata"]["labels"])
            })
            .cloned()
            .collect();
        let budget = match covering.as_slice() {
            [] => return Ok(()),
            [only] => only,
            _ => {
                return Err(ApiError::unclassified(
                    "This pod has more than one PodDisruptionBudget, \
                     which the eviction subresource does not support.",
                ));
            }
        };
        let status = &budget["status"];
        let (healthy, desired) = (status["currentHealthy"].int(), status["desiredHealthy"].int());
        let always = budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow";
        if !pod.has_condition("Ready") && (always || (healthy >= desired && desired > 0)) {
            return Ok(());
        }
        let current = status["observedGeneration"].int() >= budget["metadata"]["generation"].int();
        if !current || status["disruptionsAllowed"].int() <= 0 {
            let why = format!(
                "The disruption budget {} needs {desired} healthy pods and has {healthy} currently",
                budget.name()
            );
            let message = "Cannot evict pod as it would violate the pod's disruption budget.";
            return Err(ApiError::new(429, "TooManyRequests", message)
                .detail("causes", vec![json!({"reason": "DisruptionBudget", "message": why})]));
        }
        let patch = json!({"status": {
            "disruptionsAllowed": status["disruptionsAllowed"].int() - 1,
            "disruptedPods": {pod.name(): self.timestamp()},
        }});
        let (resource, namespace, name) =
            (&self.resource(BUDGETS)?, pod.namespace(), budget.name());
        let server = &Caller { dry_run: caller.dry_run, ..Caller::environment("kube-apiserver") };
        let target = Target { resource, namespace, name, subresource: "status" };
        self.patch(target, Patch::Merge(patch), server).map(drop)
    }
}
