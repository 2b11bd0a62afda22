//! What each verb does to the store.

mod crds;
mod create;
mod delete;
mod list;
mod patch;
mod pods;
mod reviews;
mod scale;
mod status;
mod strategic;
mod update;
mod watch;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::{
    delete::{DeleteOptions, Deleted},
    list::{Filter, ListOptions, Page},
    patch::Patch,
    watch::{Watch, WatchOptions},
};
use super::{
    ApiServer, Caller, Target,
    admission::{Request, quota::QUOTAS},
    codec,
    error::{ApiError, Result},
    fields::{self, Difference, Managers},
    kinds,
    object::Object,
    problems::Problems,
    resource::Preparation,
};
use crate::json::{Json, is_hollow};

/// etcd's limit on one value.
const MAX_STORED_BYTES: usize = 1536 * 1024;

/// The result of a write that may have created its object.
pub(crate) struct Written {
    pub(crate) object: Arc<Object>,
    pub(crate) created: bool,
}

/// An object on its way through a write.
struct Draft {
    body: Value,
    managers: Managers,
    /// Whether the request had labels of its own.
    has_labels: bool,
}

impl Draft {
    /// A stored object with a change of the server's own making.
    fn of(live: &Object, body: Value) -> Self {
        Self { body, managers: live.managers.clone(), has_labels: true }
    }
}

impl ApiServer {
    /// Runs `task` with field management set up for this endpoint and caller.
    fn managing<T>(
        &self,
        target: Target,
        manager: &str,
        task: impl FnOnce(&fields::Write) -> T,
    ) -> T {
        let resource = target.resource;
        let in_version = |api_version: &str, old: &Value, new: &Value| {
            resource.custom.as_ref().filter(|custom| custom.converter.is_some())?;
            let other = self.registry.in_version(&resource.id, api_version)?;
            let [old, new] = [old, new].map(|it| self.convert(it.clone(), other).ok());
            Some(Difference::between(Some(&old?), Some(&new?), &other.schema))
        };
        task(&fields::Write {
            schema: &resource.schema,
            api_version: &resource.api_version,
            manager,
            subresource: target.subresource,
            ignored: kinds::reset_fields(resource, target.subresource),
            time: self.timestamp(),
            in_version: &in_version,
        })
    }

    /// Decodes the body of a create or update, and records who changed what.
    fn draft(
        &self,
        target: Target,
        mut body: Value,
        live: Option<&Object>,
        caller: &Caller,
    ) -> Result<Draft> {
        let requested = body.get_mut("metadata").map(|it| it.unset("managedFields"));
        let requested = requested.filter(|_| target.subresource.is_empty());
        let has_labels = body["metadata"]["labels"].entries().next().is_some();
        codec::decode_request(target.resource, &mut body, caller)?;
        tidy_metadata(body.field("metadata"), live.is_none() && target.name.is_empty());
        check_identity(target, &mut body)?;
        let mut managers = (requested.and_then(|it| Managers::requested(&it)))
            .or_else(|| live.map(|live| live.managers.clone()))
            .unwrap_or_default();
        self.managing(target, &caller.manager, |write| match live {
            None => write.update(&mut managers, &blank(target), &body),
            // Tracking was switched off for this object, and only an apply resumes it.
            Some(_) if managers.is_empty() => {}
            Some(live) => write.update(&mut managers, live.json(), &body),
        });
        Ok(Draft { body, managers, has_labels })
    }

    /// What the kind's strategy adds, and what is wrong with that.
    fn prepare(
        &self,
        target: Target,
        (body, has_labels): (&mut Value, bool),
        old: Option<&Value>,
        caller: &Caller,
    ) -> Problems {
        let (store, user, now) = (&self.store, &caller.user, self.wall_time());
        let mut with =
            Preparation { old, has_labels, store, user, now, problems: Problems::default() };
        kinds::prepare(target.resource.strategy, target.subresource, body, &mut with);
        with.problems
    }

    fn validate(
        &self,
        target: Target,
        body: &Value,
        old: Option<&Value>,
        caller: &Caller,
        mut problems: Problems,
    ) -> Result<()> {
        kinds::validate(target.resource, target.subresource, body, old, &mut problems);
        let warnings = std::mem::take(&mut problems.warnings);
        problems.into_result(&target.resource.kind, body["metadata"]["name"].text())?;
        warnings.into_iter().for_each(|it| caller.warn(it));
        Ok(())
    }

    /// Validating admission, which ends with the write being counted against each quota.
    fn admit(
        &mut self,
        target: Target,
        body: &Value,
        old: Option<&Value>,
        caller: &Caller,
    ) -> Result<()> {
        let request = Request { server: self, target, old, caller };
        request.validate(Some(body))?;
        for (name, patch) in request.charges(body)?.into_iter().filter(|_| !caller.dry_run) {
            let quota = Target {
                resource: &self.resource(QUOTAS)?,
                name: &name,
                subresource: "status",
                ..target
            };
            self.patch(quota, Patch::Merge(patch), &Caller::environment("kube-apiserver"))?;
        }
        Ok(())
    }

    /// Stores a draft unless that would change nothing, and returns it as the caller sees it.
    fn commit(&mut self, target: Target, mut draft: Draft, caller: &Caller) -> Result<Arc<Object>> {
        let mut residue = Vec::new();
        draft.body.field("metadata").make_map().retain(|name, value| {
            let is_empty = is_hollow(value) || value.is_null();
            residue.extend(is_empty.then(|| (name.clone(), value.clone())));
            !is_empty
        });
        let id = &target.resource.id;
        let storage = self.resource(id)?;
        // A converted object has not been defaulted by the storage version yet: reading will.
        let converted = storage.api_version != target.resource.api_version;
        let edition = if converted { 0 } else { storage.edition() };
        let mut object = Object::new(self.convert(draft.body, &storage)?, draft.managers, edition);
        object.residue = residue;
        if caller.actor.is_process() && weight(object.json()) > MAX_STORED_BYTES {
            return Err(ApiError::unclassified("etcdserver: request is too large"));
        }
        if converted {
            // Once it is stored, the request can no longer be suspended.
            self.convert_ahead(target.resource, [Arc::new(object.clone())].iter())?;
        }
        self.calls.check_replied()?;
        let stored = match self.store.get(id, object.namespace(), object.name()) {
            Some(live)
                if (&live.managers, &live.residue) == (&object.managers, &object.residue)
                    && live.fields().count() == object.fields().count()
                    && live
                        .fields()
                        .all(|(name, value)| object.json().get(name) == Some(value)) =>
            {
                live.clone()
            }
            _ if caller.dry_run => Arc::new(object),
            _ => {
                let stored = self.store.put(id, object, &caller.actor, self.now);
                self.settle_crds(id, stored.name());
                stored
            }
        };
        self.present(target.resource, &stored)
    }
}

/// The object that a creation starts from.
fn blank(target: Target) -> Value {
    let mut body = match target.resource.custom {
        Some(_) => serde_json::json!({"metadata": {}}),
        None => target.resource.schema.zero(),
    };
    body.set("apiVersion", &*target.resource.api_version);
    body.set("kind", target.resource.kind.as_str());
    body
}

/// Drops what only the server may set, and an owner that is named twice.
fn tidy_metadata(metadata: &mut Value, is_new: bool) {
    let of_lifetime =
        ["uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];
    of_lifetime
        .iter()
        .filter(|_| is_new)
        .chain(&["selfLink"])
        .for_each(|field| drop(metadata.unset(field)));
    if let Some(Value::Array(owners)) = metadata.get_mut("ownerReferences") {
        let mut seen = Vec::new();
        owners.retain(|it| {
            !seen.contains(it) && {
                seen.push(it.clone());
                true
            }
        });
    }
}

/// Makes sure that a body is about the object that its URL names.
fn check_identity(target: Target, body: &mut Value) -> Result<()> {
    let metadata = body.field("metadata");
    let (name, namespace) = (metadata["name"].text(), metadata["namespace"].text());
    if !target.name.is_empty() && name != target.name {
        return Err(ApiError::bad_request(format!(
            "the name of the object ({name}) does not match the name on the URL ({})",
            target.name
        )));
    }
    if target.resource.namespaced && !namespace.is_empty() && namespace != target.namespace {
        return Err(ApiError::bad_request(
            "the namespace of the provided object does not match the namespace sent on the request",
        ));
    }
    metadata.set("namespace", target.resource.namespaced.then_some(target.namespace));
    Ok(())
}

/// Roughly the bytes that a value takes in storage.
fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(map) => map.iter().map(|(key, value)| key.len() + weight(value)).sum(),
        _ => 4,
    }
}
