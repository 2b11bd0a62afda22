//! How often processes have deleted each object.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Change, Moment, Object};

#[derive(Clone, Default)]
pub(crate) struct Deletions {
    objects: BTreeMap<String, Deleted>,
}

#[derive(Clone, Default)]
struct Deleted {
    times: u32,
    last: Moment,
    /// A create that was on its way at the last deletion has landed. No server can guard a create
    /// against that, so deleting the object again is only the same deletion over.
    is_revived: bool,
}

impl Deletions {
    /// Takes in a change that a process made, with a request that was sent then.
    pub(super) fn observe(&mut self, change: &Change, sent: Option<Moment>) {
        let name = || stable_name(&change.resource, change.object());
        if change.begins_deletion() {
            let deleted = self.objects.entry(name()).or_default();
            deleted.times += u32::from(!std::mem::take(&mut deleted.is_revived));
            deleted.last = change.at;
        } else if change.before.is_none()
            && change.object()["metadata"]["generateName"].is_null()
            && let Some(deleted) = self.objects.get_mut(&name())
        {
            deleted.is_revived = sent.is_some_and(|sent| sent < deleted.last);
        }
    }

    pub(crate) fn counts(&self) -> BTreeMap<String, u32> {
        self.objects.iter().map(|(name, it)| (name.clone(), it.times)).collect()
    }
}

/// A name without the part that the server made up.
pub(crate) fn stable_name(resource: &str, object: &Arc<Object>) -> String {
    let name = match object["metadata"]["generateName"].as_str() {
        Some(prefix) => format!("{prefix}*"),
        None => object.name().to_owned(),
    };
    format!("{resource}/{}", crate::api::object::key(object.namespace(), &name))
}
