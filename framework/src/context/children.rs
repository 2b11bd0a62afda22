//! Objects that belong to the primary, and go when they are no longer wanted.

use serde::Serialize;
use serde_json::{Value, json};

use super::Context;
use crate::{Error, ErrorKind, Key, Kind, Result, Source, cache::Identity};

impl Context {
    /// Applies a child of the primary: it gets an owner reference and, if it names none, the
    /// primary's namespace. Children that a Ready pass does not mention are deleted.
    ///
    /// Declare the kind with [`GraphBuilder::owns`](crate::GraphBuilder::owns). `child` may be the
    /// typed object or JSON.
    pub async fn own<K: Kind>(&self, child: impl Serialize) -> Result<()> {
        let (mut child, source) = (serde_json::to_value(child)?, Source::<K>::all());
        let (owner, kind) = (&self.0.primary, &source.scope.resource.kind);
        if !self.0.owns.iter().any(|owned| owned.scope.resource == source.scope.resource) {
            return Err(Error::msg(format!(
                "{} must declare its children with owns::<{kind}>()",
                self.0.name
            )));
        }
        let home = owner.address.key.namespace();
        let namespace =
            child["metadata"]["namespace"].as_str().or(home).filter(|_| source.scope.namespaced);
        let key = Key::new(
            namespace.unwrap_or_default(),
            child["metadata"]["name"].as_str().unwrap_or_default(),
        );
        if home.is_some() && key.namespace() != home {
            return Err(Error::msg(format!(
                "{kind} {key} cannot be a child: it is outside the namespace of {}",
                owner.address
            )));
        }
        let reference = json!({
            "apiVersion": owner.address.resource.api_version, "kind": owner.address.resource.kind,
            "name": owner.address.key.name(), "uid": owner.uid, "controller": true, "blockOwnerDeletion": true,
        });
        json_patch::merge(
            &mut child,
            &json!({"metadata": {"namespace": key.namespace(), "ownerReferences": [reference]}}),
        );
        self.0.notes.lock().children.insert((kind.clone(), key.clone()));

        // If the collector took it, the primary is gone too, and our cache just has not heard.
        if self.read(&source.bare()).await?.untracked().applied(&key).is_none() {
            self.confirm_primary().await?;
        }
        self.apply_in(&source, child).await.map(drop)
    }

    /// Deletes this sub-reconciler's children but for those that the pass has asked for. Returns
    /// one that is still terminating, if any is.
    pub(crate) async fn prune(&self) -> Result<Option<Identity>> {
        let mut lingering = None;
        for source in self.0.owns.iter() {
            let reader = self.read(source).await?;
            let unwanted = || {
                let mut children = reader.children(&self.0.primary.uid);
                let wanted = &self.0.notes.lock().children;
                children.retain(|(child, applied)| {
                    let name = (child.address.resource.kind.clone(), child.address.key.clone());
                    applied.by(self.manager()).is_some() && !wanted.contains(&name)
                });
                children
            };
            let doomed: Vec<_> =
                unwanted().into_iter().filter(|(_, applied)| !applied.deleting).collect();
            if !doomed.is_empty() {
                self.confirm_primary().await?;
            }
            for (child, _) in doomed {
                self.delete_guarded(&child, None).await?;
            }
            lingering = lingering.or(unwanted().pop().map(|(child, _)| child));
        }
        Ok(lingering)
    }

    /// Asks the server whether the primary's spec is still the one that this pass was given. Call
    /// it before a step that cannot be undone.
    pub async fn confirm_primary(&self) -> Result<()> {
        let primary = &self.0.primary;
        let raw = self.0.env.cache().fetch(&primary.address).await?;
        let live: Value =
            raw.map(|raw| serde_json::from_str(raw.json())).transpose()?.unwrap_or_default();
        if live["metadata"]["uid"] == *primary.uid
            && live["metadata"]["generation"].as_i64() == self.0.generation
        {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Conflict,
            format!("{} has changed since it was read", primary.address),
        ))
    }
}
