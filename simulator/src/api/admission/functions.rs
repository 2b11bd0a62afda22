//! Admission and conversion webhooks, as Rust functions.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::api::error::{ApiError, Result};

type Mutate = dyn Fn(&Admission, &mut Value) -> Result<(), String> + Send + Sync;
type Validate = dyn Fn(&Admission) -> Result<(), String> + Send + Sync;
type Convert = dyn Fn(Value, &str) -> Result<Value, String> + Send + Sync;

/// The webhooks of a cluster. Resources are named as by kubectl: `pods`, `widgets.example.com`.
///
/// ```
/// let webhooks = reconvoy_sim::Webhooks::new().validate("pods", |request| {
///     match request.object {
///         Some(pod) if pod["spec"]["hostNetwork"] == true => Err("no host network".into()),
///         _ => Ok(()),
///     }
/// });
/// ```
#[derive(Clone, Default)]
pub struct Webhooks {
    mutating: Vec<(String, Arc<Mutate>)>,
    validating: Vec<(String, Arc<Validate>)>,
    converting: BTreeMap<String, Arc<Convert>>,
}

/// A write that a webhook is asked about.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Admission<'a> {
    /// The object as requested; `None` for a deletion.
    pub object: Option<&'a Value>,
    /// The object as it is now; `None` for a creation.
    pub old: Option<&'a Value>,
    /// `status`, for instance; empty for the object itself.
    pub subresource: &'a str,
    /// Whether nothing will be stored.
    pub dry_run: bool,
}

impl Webhooks {
    /// No webhooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a mutating webhook, which may edit what is created or updated, or refuse it.
    #[must_use]
    pub fn mutate(
        mut self,
        resource: &str,
        hook: impl Fn(&Admission, &mut Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.mutating.push((resource.into(), Arc::new(hook)));
        self
    }

    /// Adds a validating webhook, which may refuse a creation, update or deletion.
    #[must_use]
    pub fn validate(
        mut self,
        resource: &str,
        hook: impl Fn(&Admission) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.validating.push((resource.into(), Arc::new(hook)));
        self
    }

    /// Sets the converter of a CRD whose conversion strategy is `Webhook`. It gets an object and
    /// the `apiVersion` wanted.
    #[must_use]
    pub fn convert(
        mut self,
        resource: &str,
        hook: impl Fn(Value, &str) -> Result<Value, String> + Send + Sync + 'static,
    ) -> Self {
        self.converting.insert(resource.into(), Arc::new(hook));
        self
    }

    /// Whether any admission webhook is asked about this resource.
    pub(crate) fn covers(&self, id: &str) -> bool {
        self.mutating.iter().any(|(it, _)| it == id)
            || self.validating.iter().any(|(it, _)| it == id)
    }

    /// Returns whether any webhook ran.
    pub(crate) fn run_mutating(
        &self,
        id: &str,
        ask: Admission,
        object: &mut Value,
    ) -> Result<bool> {
        let mut ran = false;
        for (resource, hook) in self.mutating.iter().filter(|(resource, _)| resource == id) {
            let requested = object.clone();
            hook(&Admission { object: Some(&requested), ..ask }, object)
                .map_err(|why| denied(resource, &why))?;
            ran = true;
        }
        Ok(ran)
    }

    pub(crate) fn run_validating(&self, id: &str, ask: Admission) -> Result<()> {
        let mut hooks = self.validating.iter().filter(|(resource, _)| resource == id);
        hooks.try_for_each(|(resource, hook)| hook(&ask).map_err(|why| denied(resource, &why)))
    }

    /// `None` if no function converts this resource.
    pub(crate) fn run_conversion(
        &self,
        id: &str,
        object: &Value,
        to: &str,
    ) -> Option<Result<Value, String>> {
        Some(self.converting.get(id)?(object.clone(), to))
    }
}

fn denied(resource: &str, why: &str) -> ApiError {
    ApiError::new(400, "", format!("admission webhook {resource:?} denied the request: {why}"))
}
