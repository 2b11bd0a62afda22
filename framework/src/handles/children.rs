//! Objects that belong to the primary, and go when they are no longer wanted.

use std::marker::PhantomData;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Serialize;

use crate::{
    Context, Effect, Error, Found, Input, Key, Kind, Result, Rights, Source, Verb,
    cache::Identity,
    context::commit::{Action, Deed},
    input::Needs,
    write::{Method, Write},
};

/// A sub-reconciler's children of one kind. Those that a Ready pass does not [own](Self::own) are
/// deleted, and all of them at a teardown.
pub struct Children<K> {
    context: Context,
    kind: PhantomData<fn() -> K>,
}

impl<K: Kind + Serialize> Children<K> {
    /// Declares the kind. A fan-out cannot have children.
    pub fn declare() -> Input<Self> {
        let source = Source::<K>::all().bare();
        let rights = [Verb::READ, &[Verb::Create, Verb::Patch, Verb::Delete]].concat();
        let needs = Needs {
            rights: Rights::of(&source, &rights),
            watches: vec![source.clone()],
            children: vec![source],
            ..Needs::of_state()
        };
        Input::new(needs, |context| Self { context: context.clone(), kind: PhantomData })
    }

    /// Applies a child, unless its fields already match, and again whenever someone changes them. It
    /// gets its name from the key, an owner reference, and by default the primary's namespace.
    pub async fn own(&self, key: impl Into<Key>, mut child: K) -> Result<()> {
        let (context, source, key) =
            (&self.context, Source::<K>::all().bare(), self.place(key.into()));
        let (owner, kind) = (&context.0.primary, &source.scope.resource.kind);
        if owner.address.key.namespace().is_some_and(|home| key.namespace() != Some(home)) {
            return Err(Error::msg(format!(
                "{kind} {key} cannot be a child: it is outside the namespace of {}",
                owner.address
            )));
        }
        child.meta_mut().owner_references = Some(vec![OwnerReference {
            api_version: owner.address.resource.api_version.clone(),
            kind: owner.address.resource.kind.clone(),
            name: owner.address.key.name().into(),
            uid: owner.uid.to_string(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }]);
        let write = Write::whole(
            Method::Apply { force: true },
            &source,
            &key,
            serde_json::to_value(child)?,
        )?;
        context.0.notes.lock().children.insert((kind.clone(), key.clone()));

        // If the collector took it, the primary is gone too, and our cache just has not heard.
        let is_absent =
            context.read_for_bookkeeping(&source).await?.untracked().applied(&key).is_none();
        if is_absent && !context.0.notes.lock().may_make_children {
            context.submit(Deed::Check).await?;
            context.0.notes.lock().may_make_children = true;
        }
        context.apply(&source, &write).await.map(drop)
    }

    /// A child as it is in the cluster, with its status. The pass runs again when it changes.
    pub async fn get(&self, key: impl Into<Key>) -> Result<Option<Found<K>>> {
        let key = self.place(key.into());
        self.context.read(&Source::<K>::all()).await?.get(key)
    }

    fn place(&self, key: Key) -> Key {
        let namespace = key.namespace().or(self.context.0.primary.address.key.namespace());
        let namespace = namespace.filter(|_| Source::<K>::all().scope.namespaced);
        Key::new(namespace.unwrap_or_default(), key.name())
    }
}

/// Deletes a sub-reconciler's children but for those that the pass has asked for. Returns one that is
/// still terminating, if any is.
pub(crate) async fn prune(context: &Context) -> Result<Option<Identity>> {
    let (pass, mut lingering) = (&context.0, None);
    for source in &pass.role.children {
        let reader = context.read_for_bookkeeping(source).await?;
        let unwanted = || {
            let mut children = reader.children(&pass.primary.uid);
            let wanted = &pass.notes.lock().children;
            children.retain(|(child, applied)| {
                let name = (child.address.resource.kind.clone(), child.address.key.clone());
                applied.by(&pass.role.manager).is_some() && !wanted.contains(&name)
            });
            children
        };
        let doomed = unwanted().into_iter().filter(|(_, applied)| !applied.deleting);
        let deletions = doomed.map(|(child, _)| Write::delete(&child)).collect();
        context.commit(Effect(Ok(Action::Guarded(deletions, None)))).await?;
        lingering = lingering.or(unwanted().pop().map(|(child, _)| child));
    }
    Ok(lingering)
}
