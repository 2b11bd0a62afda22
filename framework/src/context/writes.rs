//! Writing objects.

use http::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::Context;
use crate::{
    Error, ErrorKind, Found, Key, Kind, Result, Source,
    cache::{Address, Identity, applied, raw::Raw},
    sync::hash,
};

/// A change to an object that was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Patch {
    /// A JSON merge patch.
    Merge(Value),
    /// The operations of a JSON patch.
    Json(Vec<Value>),
    /// A server-side apply, without force. The kind and name are filled in.
    Apply(Value),
    /// The same, taking over the fields that other managers own.
    ForceApply(Value),
}

impl Context {
    /// Applies an object server-side, with force, unless the fields that this sub-reconciler owns
    /// already match. The pass runs again if someone changes them. Returns whether it wrote.
    pub async fn apply<K: Kind + Serialize>(&self, object: &K) -> Result<bool> {
        self.apply_in(&Source::<K>::all(), serde_json::to_value(object)?).await
    }

    /// Like [`Self::apply`], for a partial object or a narrower watch. The source gives the kind,
    /// and must cover the object.
    pub async fn apply_in<T: Send + Sync + 'static>(
        &self,
        source: &Source<T>,
        mut object: Value,
    ) -> Result<bool> {
        let address = complete(source, &mut object)?;
        let tracked = self.read(&source.bare()).await?;
        // Tracked only afterwards, so that our own write does not make the pass run again.
        let wrote = !self.is_applied(&tracked.untracked(), &address.key, &object);
        if wrote {
            let uri = format!("{}?{}&force=true", address.path()?, self.query());
            self.write(
                "apply",
                &address,
                Method::PATCH,
                uri,
                ("application/apply-patch+yaml", &object),
            )
            .await?;
        }
        if wrote || self.is_applied(&tracked, &address.key, &object) {
            let applied = tracked.applied(&address.key).and_then(|(_, applied)| applied);
            let owned = applied.as_ref().and_then(|applied| applied.by(self.manager()));
            self.0.notes.lock().memory.applied.extend(owned.map(|owned| pairing(&object, owned)));
        } else {
            // It changed again before we could listen.
            self.recheck_after(std::time::Duration::ZERO);
        }
        Ok(wrote)
    }

    fn is_applied(&self, reader: &crate::Reader<()>, key: &Key, object: &Value) -> bool {
        let Some((_, applied)) = reader.applied(key) else { return false };
        let nothing = json!({});
        let owned = applied.as_ref().and_then(|it| it.by(self.manager())).unwrap_or(&nothing);
        // The server may respell what it is sent, as it does quantities.
        applied::matches(object, owned) || self.0.earlier.applied.contains(&pairing(object, owned))
    }

    /// Creates an object of the source's kind. If it exists, that is a conflict.
    pub async fn create<T: Send + Sync + 'static>(
        &self,
        source: &Source<T>,
        mut object: Value,
    ) -> Result<()> {
        let address = complete(source, &mut object)?;
        let uri = format!("{}?{}", address.collection(), self.query());
        self.write("create", &address, Method::POST, uri, ("application/json", &object))
            .await
            .map(drop)
    }

    /// Patches an object, provided that it is still at the version that was read.
    pub async fn patch<T>(&self, object: &Found<T>, patch: Patch) -> Result<()> {
        self.patch_guarded(&object.identity, "", patch).await
    }

    /// Patches an object's status, provided that it is still at the version that was read.
    pub async fn patch_status<T>(&self, object: &Found<T>, patch: Patch) -> Result<()> {
        self.patch_guarded(&object.identity, "/status", patch).await
    }

    /// Deletes an object with its dependants, provided that it is the one that was read and not a
    /// namesake. If it is gone already, that is success.
    pub async fn delete<T>(&self, object: &Found<T>) -> Result<()> {
        self.delete_guarded(&object.identity, None).await
    }

    /// Like [`Self::delete`], provided that it is also still at the version that was read.
    pub async fn delete_unchanged<T>(&self, object: &Found<T>) -> Result<()> {
        self.delete_guarded(&object.identity, Some(&object.identity.version.text)).await
    }

    pub(crate) async fn patch_guarded(
        &self,
        target: &Identity,
        subresource: &str,
        patch: Patch,
    ) -> Result<()> {
        let (address, version) = (&target.address, &*target.version.text);
        let force = if matches!(patch, Patch::ForceApply(_)) { "&force=true" } else { "" };
        let (media, body) = match patch {
            Patch::Json(mut operations) => {
                operations.insert(
                    0,
                    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}),
                );
                ("application/json-patch+json", operations.into())
            }
            Patch::Merge(mut patch) => {
                json_patch::merge(&mut patch, &json!({"metadata": {"resourceVersion": version}}));
                ("application/merge-patch+json", patch)
            }
            Patch::Apply(mut config) | Patch::ForceApply(mut config) => {
                // Without the UID, an apply would create an object that was deleted meanwhile.
                let (key, resource) = (&address.key, &address.resource);
                let metadata = json!({
                    "name": key.name(), "namespace": key.namespace(), "uid": target.uid, "resourceVersion": version,
                });
                let header = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata});
                json_patch::merge(&mut config, &header);
                ("application/apply-patch+yaml", config)
            }
        };
        let uri = format!("{}{subresource}?{}{force}", address.path()?, self.query());
        let outcome = self.write("patch", address, Method::PATCH, uri, (media, &body)).await;
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
            && subresource.is_empty()
        {
            self.0.env.cache().forget(address, &target.uid);
        }
        if let (Some(reply), Some(item)) = (outcome?, &self.0.item)
            && item.is_at(address)
            && let Some(known) = item.version.lock().as_mut().filter(|it| **it == target.version)
        {
            *known = reply.version();
        }
        Ok(())
    }

    pub(super) async fn delete_guarded(
        &self,
        target: &Identity,
        version: Option<&str>,
    ) -> Result<()> {
        let mut options =
            json!({"preconditions": {"uid": target.uid}, "propagationPolicy": "Background"});
        if let Some(version) = version {
            options["preconditions"]["resourceVersion"] = version.into();
        }
        let address = &target.address;
        match self
            .write(
                "delete",
                address,
                Method::DELETE,
                address.path()?,
                ("application/json", &options),
            )
            .await
        {
            // The reply shows it terminating, and is in the cache.
            Ok(Some(reply)) if reply.is_deleting => {}
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => self.0.env.cache().forget(address, &target.uid),
        }
        Ok(())
    }

    fn query(&self) -> String {
        form_urlencoded::Serializer::new(String::new())
            .append_pair("fieldManager", self.manager())
            .finish()
    }

    async fn write(
        &self,
        verb: &str,
        to: &Address,
        method: Method,
        uri: String,
        body: (&str, &Value),
    ) -> Result<Option<Raw>> {
        self.ensure_leading()?;
        tracing::debug!(verb, object = %to, "writing");
        let reply = self.0.env.cache().send(to, method, uri, Some(body)).await;
        reply.map_err(|error| {
            // The server quotes the values that it refuses.
            let quotes_secret = to.resource.kind == "Secret"
                && !matches!(
                    error.kind(),
                    ErrorKind::Conflict | ErrorKind::Forbidden | ErrorKind::NotFound
                );
            let error = if quotes_secret {
                Error::new(error.kind(), "the server refused it")
            } else {
                error
            };
            error.during(format!("{verb} {to}"))
        })
    }
}

fn pairing(sent: &Value, owned: &Value) -> u64 {
    hash(format!("{sent}{owned}"))
}

/// Fills in what the source knows about an object, and returns its address.
fn complete<T: Send + Sync + 'static>(source: &Source<T>, object: &mut Value) -> Result<Address> {
    let (scope, metadata) = (&source.scope, &object["metadata"]);
    let kind = &scope.resource.kind;
    let missing = |field| {
        Error::new(ErrorKind::Invalid, format!("a {kind} to be written needs metadata.{field}"))
    };
    let name = metadata["name"]
        .as_str()
        .or(metadata["generateName"].as_str())
        .ok_or_else(|| missing("name"))?;
    let namespace = match metadata["namespace"].as_str().or(scope.namespace.as_deref()) {
        _ if !scope.namespaced => "",
        namespace => namespace.ok_or_else(|| missing("namespace"))?,
    };
    let address = source.address(Key::new(namespace, name));
    json_patch::merge(object, &json!({"apiVersion": scope.resource.api_version, "kind": kind}));
    Ok(address)
}
