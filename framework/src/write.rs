//! A write to one object, as a value.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    Error, ErrorKind, Key, Result, Source, Transition,
    cache::{Address, Identity},
};

/// A change that a [typed edit](crate::Edits::edit) cannot express.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Patch {
    /// The operations of a JSON patch.
    Json(Vec<Value>),
    /// A server-side apply, without force. The kind and name are filled in.
    Apply(Value),
    /// The same, taking over the fields that other managers own.
    ForceApply(Value),
}

pub(crate) struct Write {
    pub(crate) address: Address,
    /// The object as it was read. The write lands on no other UID or version.
    pub(crate) guard: Option<Identity>,
    pub(crate) method: Method,
    pub(crate) body: Value,
    /// The field manager, if it is not the sub-reconciler's.
    pub(crate) manager: Option<Arc<str>>,
    /// The move of a machine that it stores.
    pub(crate) transition: Option<Transition>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Create,
    Apply { force: bool },
    Merge,
    MergeStatus,
    Json,
    Delete,
}

impl Write {
    fn guarded(target: &Identity, method: Method, body: Value) -> Self {
        let (address, guard) = (target.address.clone(), Some(target.clone()));
        Self { address, guard, method, body, manager: None, transition: None }
    }

    pub(crate) fn merge(target: &Identity, mut patch: Value) -> Self {
        patch["metadata"]["resourceVersion"] = json!(target.version.text);
        Self::guarded(target, Method::Merge, patch)
    }

    pub(crate) fn patch(target: &Identity, patch: Patch) -> Self {
        let (version, force) = (&target.version.text, matches!(patch, Patch::ForceApply(_)));
        match patch {
            Patch::Json(mut operations) => {
                let guard =
                    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
                operations.insert(0, guard);
                Self::guarded(target, Method::Json, operations.into())
            }
            Patch::Apply(mut object) | Patch::ForceApply(mut object) => {
                // Without the UID, an apply would create an object that was deleted meanwhile.
                let guard = json!({"metadata": {"uid": target.uid, "resourceVersion": version}});
                json_patch::merge(&mut object, &guard);
                Self::guarded(target, Method::Apply { force }, named(&target.address, object))
            }
        }
    }

    pub(crate) fn delete(target: &Identity) -> Self {
        let guard = json!({"uid": target.uid, "resourceVersion": target.version.text});
        let options = json!({"preconditions": guard, "propagationPolicy": "Background"});
        Self::guarded(target, Method::Delete, options)
    }

    /// Writes a whole object of the source's kind, in its namespace unless the key names one.
    pub(crate) fn whole<T: Send + Sync + 'static>(
        method: Method,
        source: &Source<T>,
        key: &Key,
        object: Value,
    ) -> Result<Self> {
        let scope = &source.scope;
        let namespace = match key.namespace().or(scope.namespace.as_deref()) {
            _ if !scope.namespaced => "",
            namespace => namespace.ok_or_else(|| {
                let kind = &scope.resource.kind;
                Error::new(
                    ErrorKind::Invalid,
                    format!("{kind} {key} needs a namespace; write NAMESPACE/{key}"),
                )
            })?,
        };
        let address = source.address(Key::new(namespace, key.name()));
        let body = named(&address, object);
        Ok(Self { address, guard: None, method, body, manager: None, transition: None })
    }

    /// Its verb, for messages, and its HTTP method, URI and media type.
    pub(crate) fn request(
        &self,
        manager: &str,
    ) -> Result<(&'static str, http::Method, String, &'static str)> {
        const JSON: &str = "application/json";
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("fieldManager", self.manager.as_deref().unwrap_or(manager));
        if self.method == (Method::Apply { force: true }) {
            query.append_pair("force", "true");
        }
        let (path, query) = (self.address.path()?, query.finish());
        let patch = |verb, below, media| {
            (verb, http::Method::PATCH, format!("{path}{below}?{query}"), media)
        };
        Ok(match self.method {
            Method::Create => (
                "create",
                http::Method::POST,
                format!("{}?{query}", self.address.collection()),
                JSON,
            ),
            Method::Delete => ("delete", http::Method::DELETE, path, JSON),
            Method::Apply { .. } => patch("apply", "", "application/apply-patch+yaml"),
            Method::Json => patch("patch", "", "application/json-patch+json"),
            Method::Merge => patch("patch", "", "application/merge-patch+json"),
            Method::MergeStatus => patch("patch", "/status", "application/merge-patch+json"),
        })
    }
}

fn named(Address { resource, key }: &Address, mut object: Value) -> Value {
    let metadata = json!({"name": key.name(), "namespace": key.namespace()});
    let header =
        json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata});
    json_patch::merge(&mut object, &header);
    object
}
