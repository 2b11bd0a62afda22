//! The four kinds of patch.

use serde::Deserialize;
use serde_json::Value;

use super::{Draft, Written, blank, check_identity, strategic};
use crate::{
    api::{
        ApiServer, Caller, MAX_BODY_BYTES, Target, codec,
        error::{ApiError, Result},
        object::Object,
        problems::Problems,
        schema::Schema,
    },
    json::Json,
};

const MAX_OPERATIONS: usize = 10_000;

pub(crate) enum Patch {
    Json(Value),
    Merge(Value),
    Strategic(Value),
    Apply { config: Value, force: bool },
}

impl Patch {
    /// Edits a document. An apply merges, which is all that it means on a subresource's view.
    pub(super) fn edit(&self, document: &mut Value, schema: &Schema) -> Result<()> {
        match self {
            Self::Json(operations) => json_patch(document, operations),
            Self::Merge(patch) | Self::Strategic(patch) if !patch.is_object() => {
                Err(ApiError::bad_request("error decoding patch: it must be an object"))
            }
            Self::Merge(patch) | Self::Apply { config: patch, .. } => {
                json_patch::merge(document, patch);
                Ok(())
            }
            Self::Strategic(patch) => strategic::merge(document, patch, schema),
        }
    }

    fn mentions_managed_fields(&self) -> bool {
        match self {
            Self::Json(operations) => operations.items().iter().any(|operation| {
                [&operation["path"], &operation["from"]]
                    .iter()
                    .filter_map(|it| it.as_str())
                    .any(|path| matches!(path, "" | "/metadata") || path.contains("/managedFields"))
            }),
            Self::Merge(patch) | Self::Strategic(patch) | Self::Apply { config: patch, .. } => {
                !patch["metadata"]["managedFields"].is_null()
            }
        }
    }
}

impl ApiServer {
    pub(crate) fn patch(
        &mut self,
        target: Target,
        patch: Patch,
        caller: &Caller,
    ) -> Result<Written> {
        let resource = target.resource;
        let with_managers = patch.mentions_managed_fields();
        match &patch {
            Patch::Apply { .. } if with_managers => {
                return Err(ApiError::bad_request("metadata.managedFields must be nil"));
            }
            Patch::Apply { config, force } => return self.apply(target, config, *force, caller),
            Patch::Strategic(_) if resource.custom.is_some() => {
                return Err(ApiError::unsupported_media("application/strategic-merge-patch+json"));
            }
            _ => {}
        }
        let live = self.get(target)?;
        let mut body = if with_managers { live.with_managed_fields() } else { live.to_json() };
        patch.edit(&mut body, &resource.schema)?;
        let draft = self.draft(target, body, Some(&live), caller).or_else(|error| {
            // The request was well formed; it is the result that is not.
            let undecodable = format!("cannot be handled as a {}: ", resource.kind);
            if let Some((_, why)) = error.to_string().split_once(&undecodable) {
                let mut problems = Problems::default();
                problems.invalid("patch", &Value::from(""), why);
                problems.into_result("", "")?;
            }
            Err(error)
        })?;
        Ok(Written { object: self.replace(target, &live, draft, caller)?, created: false })
    }

    fn apply(
        &mut self,
        target: Target,
        config: &Value,
        force: bool,
        caller: &Caller,
    ) -> Result<Written> {
        let resource = target.resource;
        let live = if target.subresource.is_empty() {
            self.find(target)?
        } else {
            Some(self.get(target)?)
        };
        if config["apiVersion"] != *resource.api_version || config["kind"] != *resource.kind {
            return Err(ApiError::bad_request(format!(
                "invalid object type: the patch must have apiVersion {} and kind {}",
                resource.api_version, resource.kind
            )));
        }
        let mut draft = self.merged(target, live.as_deref(), config, force, caller)?;
        check_identity(target, &mut draft.body)?;
        let Some(live) = live else {
            if let Some(uid) = draft.body["metadata"]["uid"].as_str() {
                let why = format!(
                    "uid mismatch: the provided object specified UID {uid}, \
                     and no existing object was found"
                );
                return Err(ApiError::conflict(resource, target.name, &why));
            }
            self.authorize_at(caller, "create", target)?;
            draft.body.field("metadata").unset("resourceVersion");
            return Ok(Written { object: self.insert(target, draft, caller)?, created: true });
        };
        Ok(Written { object: self.replace(target, &live, draft, caller)?, created: false })
    }

    pub(super) fn merged(
        &self,
        target: Target,
        live: Option<&Object>,
        config: &Value,
        force: bool,
        caller: &Caller,
    ) -> Result<Draft> {
        let blank = blank(target);
        let old = live.map_or(&blank, Object::json);
        let mut managers = live.map(|live| live.managers.clone()).unwrap_or_default();
        if managers.is_empty() {
            self.managing(target, "before-first-apply", |it| it.update(&mut managers, &blank, old));
        }
        let mut body = self
            .managing(target, &caller.manager, |it| it.apply(&mut managers, old, config, force))?;
        codec::decode_applied(target.resource, &mut body).map_err(|why| {
            ApiError::unclassified(format!("failed to convert new object to proper version: {why}"))
        })?;
        Ok(Draft { body, managers, has_labels: config["metadata"]["labels"].is_object() })
    }
}

fn json_patch(document: &mut Value, operations: &Value) -> Result<()> {
    let Some(operations) = operations.as_array().filter(|all| all.iter().all(Value::is_object))
    else {
        return Err(ApiError::bad_request("error decoding patch: it must be a list of operations"));
    };
    if operations.len() > MAX_OPERATIONS {
        return Err(ApiError::too_large(format!(
            "The allowed maximum operations in a JSON patch is {MAX_OPERATIONS}, got {}",
            operations.len()
        )));
    }
    // The real server gives no detail either.
    let rejected = || {
        ApiError::new(
            422,
            "Invalid",
            "the server rejected our request due to an error in our request",
        )
    };
    let mut copied = 0;
    for (index, source) in operations.iter().enumerate() {
        let path = source["path"].text();
        let parent = path.rsplit_once('/').and_then(|(parent, _)| document.pointer(parent));
        let absent_key = parent.is_some_and(Value::is_object) && document.pointer(path).is_none();
        let mut source = source.clone();
        // Go's library is more lenient than the RFC about a key that is absent.
        match source["op"].text() {
            "test" if absent_key && source["value"].is_null() => continue,
            // Nor does it take a null that the patch itself has just written for equal to any.
            "test" if operations[..index].iter().any(|earlier| wrote_null_under(earlier, path)) => {
                return Err(rejected());
            }
            "replace" if absent_key => source.set("op", "add"),
            _ => {}
        }
        if let Some(moved) = source["from"].as_str().and_then(|from| document.pointer(from)) {
            copied += super::weight(moved);
        }
        let operation = json_patch::PatchOperation::deserialize(&source).map_err(|_| rejected())?;
        json_patch::patch_unsafe(document, &[operation]).map_err(|_| rejected())?;
        // Each operation can deepen or double the document.
        let placed = document.pointer(path).map_or(0, depth) + path.matches('/').count();
        if copied > MAX_BODY_BYTES || placed > crate::api::MAX_DEPTH {
            return Err(rejected());
        }
    }
    Ok(())
}

fn wrote_null_under(operation: &Value, path: &str) -> bool {
    let below =
        operation["path"].text().strip_prefix(path).is_some_and(|rest| rest.starts_with('/'));
    below && operation["op"] != "test" && operation.get("value") == Some(&Value::Null)
}

fn depth(value: &Value) -> usize {
    let nested = value.items().iter().chain(value.entries().map(|(_, entry)| entry));
    nested.map(|inner| depth(inner) + 1).max().unwrap_or(0)
}
