//! How often processes have deleted each object.

use std::collections::BTreeMap;

use crate::{Change, Moment, oracles::stable_name};

#[derive(Default)]
pub(crate) struct Deletions {
    objects: BTreeMap<String, Deleted>,
    /// While a request is being served, when it was sent.
    pub(crate) request_sent: Option<Moment>,
    /// Whether the request that is being served is left out of the count.
    pub(crate) is_excused: bool,
}

#[derive(Default)]
struct Deleted {
    times: u32,
    last: Moment,
    /// A create that was on its way at the last deletion has landed. No server can guard a create
    /// against that, so deleting the object again is only the same deletion over.
    is_revived: bool,
}

impl Deletions {
    /// Takes in a change that a process made.
    pub(super) fn observe(&mut self, change: &Change) {
        let name = || stable_name(&change.resource, change.object());
        if change.begins_deletion() && !self.is_excused {
            let deleted = self.objects.entry(name()).or_default();
            deleted.times += u32::from(!std::mem::take(&mut deleted.is_revived));
            deleted.last = change.at;
        } else if change.before.is_none()
            && change.object()["metadata"]["generateName"].is_null()
            && let Some(deleted) = self.objects.get_mut(&name())
        {
            deleted.is_revived = self.request_sent.is_some_and(|sent| sent < deleted.last);
        }
    }

    pub(crate) fn counts(&self) -> BTreeMap<String, u32> {
        self.objects.iter().map(|(name, it)| (name.clone(), it.times)).collect()
    }
}
