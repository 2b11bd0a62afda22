//! How often processes have deleted each object. No server can guard a create, so a fault can
//! bring about one too many, and to delete that is a repair.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Change, Moment, Object, Timing};

#[derive(Clone, Default)]
pub(crate) struct Deletions {
    objects: BTreeMap<String, Deleted>,
}

#[derive(Clone, Default)]
struct Deleted {
    times: u32,
    last: Moment,
    /// It has been created again by someone who could not know of the last deletion.
    is_revived: bool,
    /// How many have been created in doubt, with a generated name. Each may be one too many.
    spares: u32,
}

impl Deletions {
    /// Takes in a change that a process made.
    pub(super) fn observe(&mut self, change: &Change, timing: Option<Timing>) {
        let name = || stable_name(&change.resource, change.object());
        if change.begins_deletion() {
            let deleted = self.objects.entry(name()).or_default();
            deleted.times += u32::from(!std::mem::take(&mut deleted.is_revived));
            deleted.last = change.at;
        } else if let Some(timing) = timing.filter(|_| change.before.is_none()) {
            if !change.object()["metadata"]["generateName"].is_null() {
                self.objects.entry(name()).or_default().spares += u32::from(timing.is_in_doubt);
            } else if let Some(deleted) = self.objects.get_mut(&name()) {
                deleted.is_revived = timing.blind_from < deleted.last;
            }
        }
    }

    pub(crate) fn counts(&self) -> BTreeMap<String, u32> {
        let count = |it: &Deleted| it.times.saturating_sub(it.spares);
        self.objects.iter().map(|(name, it)| (name.clone(), count(it))).collect()
    }

    pub(crate) fn has_spares(&self, name: &str) -> bool {
        self.objects.get(name).is_some_and(|it| it.spares > 0)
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
