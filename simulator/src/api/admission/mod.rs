//! Admission: the plug-ins that a real server has on by default, in its order.

mod classes;
mod conditions;
pub(crate) mod functions;
mod limits;
mod pod_security;
mod pods;
mod policies;
pub(crate) mod quota;
mod request;
mod webhooks;

use serde_json::Value;

pub(crate) use self::request::Request;
use self::{functions::Admission, request::Verdict};
use super::{
    ApiServer, Target,
    calls::{MUTATING, VALIDATING},
    codec,
    error::{ApiError, Result},
};

type Mutate = fn(&Request, &mut Value) -> Verdict;
type Validate = fn(&Request, &Value) -> Verdict;

/// The plug-ins of each resource, for writes to the object itself.
fn plug_ins(target: Target) -> (&'static [Mutate], &'static [Validate]) {
    match (&*target.resource.id, target.subresource) {
        ("pods", "") => (
            &[
                limits::default_containers,
                pods::mount_account,
                pods::set_priority,
                pods::tolerate_outages,
                pods::apply_runtime_class,
            ],
            &[limits::check_pod, pod_security::check_pod],
        ),
        ("pods", "ephemeralcontainers") => (&[], &[pod_security::check_pod]),
        ("nodes", "") => (&[classes::taint_node], &[]),
        ("persistentvolumeclaims", "") => (
            &[classes::default_storage, classes::protect],
            &[limits::check_claim, classes::check_growth],
        ),
        ("persistentvolumes" | "volumeattributesclasses.storage.k8s.io", "") => {
            (&[classes::protect], &[])
        }
        ("ingresses.networking.k8s.io", "") => (&[classes::default_ingress], &[]),
        ("priorityclasses.scheduling.k8s.io", "") => (&[], &[classes::check_one_default]),
        (_, "") if target.resource.strategy.template.is_some() => {
            (&[], &[pod_security::warn_of_template])
        }
        _ => (&[], &[]),
    }
}

impl ApiServer {
    /// Whether anything but the plug-ins may have a say in writes to a resource.
    pub(crate) fn has_hooks(&self, id: &str) -> bool {
        self.webhooks.covers(id)
            || [MUTATING, VALIDATING, policies::BINDINGS].iter().any(|it| self.store.has_any(it))
    }
}

impl Request<'_> {
    fn for_functions<'a>(&'a self, object: Option<&'a Value>) -> Admission<'a> {
        Admission {
            object,
            old: self.old,
            subresource: self.target.subresource,
            dry_run: self.caller.dry_run,
        }
    }

    pub(crate) fn mutate(&self, object: &mut Value) -> Result<()> {
        let run_plug_ins = |object: &mut Value| {
            let verdict =
                plug_ins(self.target).0.iter().try_for_each(|plug_in| plug_in(self, object));
            verdict.map_err(|why| self.forbid(object, &why))
        };
        run_plug_ins(object)?;
        if !self.server.has_hooks(&self.target.resource.id) {
            return Ok(());
        }
        if self.server.webhooks.run_mutating(
            &self.target.resource.id,
            self.for_functions(None),
            object,
        )? {
            codec::decode(self.target.resource, object).map_err(|why| ApiError::internal(&why))?;
        }
        webhooks::mutate(self, object, &run_plug_ins)
    }

    /// The object is `None` for a deletion.
    pub(crate) fn validate(&self, object: Option<&Value>) -> Result<()> {
        if let Some(object) = object {
            pod_security::check_namespace(self, object)?;
            let verdict =
                plug_ins(self.target).1.iter().try_for_each(|plug_in| plug_in(self, object));
            verdict.map_err(|why| self.forbid(object, &why))?;
        }
        if !self.server.has_hooks(&self.target.resource.id) {
            return Ok(());
        }
        policies::validate(self, object)?;
        // Functions are asked only about objects of their resource's own kind.
        if !matches!(self.target.subresource, "binding" | "eviction") {
            self.server
                .webhooks
                .run_validating(&self.target.resource.id, self.for_functions(object))?;
        }
        webhooks::validate(self, object)
    }
}
