//! The garbage collector: background, foreground and orphaning deletion.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{note_refusal, pods, writer};
use crate::{Change, Model, Object, World, api::error::Result, json::Json};

const FOREGROUND: &str = "foregroundDeletion";
const ORPHAN: &str = "orphan";

pub(super) struct Collector;

enum Owner {
    Present,
    Gone,
    WaitingForDependants,
}

impl Model for Collector {
    fn observe(&self, world: &mut World, change: &Change) {
        let object = change.object();
        if change.after.is_none() || has_finalizer(object, FOREGROUND) {
            let dependants = world.server.store.dependants(object.uid());
            for (resource, child) in
                dependants.map(|(id, it)| (id.clone(), it.clone())).collect::<Vec<_>>()
            {
                enqueue(world, &resource, &child);
            }
        }
        let owners_changed = change.alters("/metadata/ownerReferences");
        if change.after.is_some() && (owners_changed || object.is_deleting()) {
            enqueue(world, &change.resource, object);
        }
        for reference in change.before.iter().filter(|_| owners_changed).flat_map(|it| it.owners())
        {
            if let Some((resource, Some(owner))) = find(world, object, reference)
                && owner.is_deleting()
            {
                enqueue(world, &resource, &owner);
            }
        }
    }
}

fn has_finalizer(object: &Object, finalizer: &str) -> bool {
    object.is_deleting() && object["metadata"]["finalizers"].lists(finalizer)
}

fn enqueue(world: &mut World, resource: &Arc<str>, object: &Object) {
    let (resource, key) = (resource.clone(), object.key());
    world.enqueue("garbage", object.uid().into(), move |world, _| {
        let Some(object) = world.server.store.by_key(&resource, &key).cloned() else { return };
        if let Err(error) = collect(world, &object) {
            let (resource, delay) = (resource.clone(), note_refusal(world, &object, &error));
            world.schedule(delay, move |world| enqueue(world, &resource, &object));
        }
    });
}

/// `None` if the reference cannot be resolved, which keeps the dependant alive.
fn find(
    world: &World,
    child: &Object,
    reference: &Value,
) -> Option<(Arc<str>, Option<Arc<Object>>)> {
    let resource = world.server.registry.of_owner(reference)?;
    let namespace =
        if resource.namespaced { Some(child.namespace()).filter(|it| !it.is_empty())? } else { "" };
    let owner = world.get(&resource.id, namespace, reference["name"].text());
    Some((resource.id.clone(), owner.filter(|owner| reference["uid"] == owner.uid()).cloned()))
}

fn collect(world: &mut World, object: &Object) -> Result<()> {
    let dependants: Vec<_> = world.owned_by(object).cloned().collect();
    if has_finalizer(object, ORPHAN) {
        dependants.iter().try_for_each(|child| pods::disown(world, child, &[object.uid()]))?;
        return remove_finalizer(world, object, ORPHAN);
    }
    if has_finalizer(object, FOREGROUND) {
        let mut references = dependants.iter().flat_map(|child| child.owners());
        let blocked =
            references.any(|it| it["uid"] == object.uid() && it["blockOwnerDeletion"] == true);
        return if blocked { Ok(()) } else { remove_finalizer(world, object, FOREGROUND) };
    }
    let state = |reference: &Value| match find(world, object, reference) {
        Some((_, None)) => Owner::Gone,
        Some((_, Some(owner))) if has_finalizer(&owner, FOREGROUND) => Owner::WaitingForDependants,
        _ => Owner::Present,
    };
    let lost = object.owners().iter().filter(|it| !matches!(state(it), Owner::Present));
    let lost: Vec<_> = lost.map(|reference| reference["uid"].text()).collect();
    if lost.is_empty() || object.is_deleting() {
        return Ok(());
    }
    if lost.len() < object.owners().len() {
        return pods::disown(world, object, &lost);
    }
    let awaited = object.owners().iter().any(|it| matches!(state(it), Owner::WaitingForDependants));
    let finalizers = &object["metadata"]["finalizers"];
    let policy = if (awaited && !dependants.is_empty()) || finalizers.lists(FOREGROUND) {
        "Foreground"
    } else if finalizers.lists(ORPHAN) {
        "Orphan"
    } else {
        "Background"
    };
    writer(world).delete_with(object, policy, None)
}

pub(super) fn remove_finalizer(world: &mut World, object: &Object, finalizer: &str) -> Result<()> {
    let all = object["metadata"]["finalizers"].items();
    let rest: Vec<_> = all.iter().filter(|it| *it != finalizer).collect();
    if rest.len() < all.len() {
        writer(world).merge(object, json!({"metadata": {"finalizers": rest}}))?;
    }
    Ok(())
}
