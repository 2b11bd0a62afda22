//! What a pass has read, and whether that still holds.

use std::sync::Arc;

use super::{
    Address, Cache, Channel, Interest, Listener,
    feed::Presence,
    raw::Version,
    refresh::{Field, Refresh},
};
use crate::{Key, sync::Lock};

/// Keeps a view, and with it its watch, alive.
pub(super) struct Hold {
    pub(super) _cache: Cache,
    pub(super) channel: Arc<Channel>,
    pub(super) view: u64,
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(view) = self.channel.feed.lock().views.get_mut(&self.view) {
            view.readers -= 1;
        }
    }
}

/// Everything that one pass has read. Dropping it ends the interest.
pub(crate) struct Tracker {
    pub(super) id: u64,
    pub(super) listener: Listener,
    pub(super) reads: Lock<Vec<Read>>,
}

pub(super) struct Read {
    pub(super) hold: Arc<Hold>,
    pub(super) interest: Interest,
    /// What narrows the list that confirms it.
    pub(super) field: Option<Box<Field>>,
    /// Whether a decision may rest on it. The framework's own bookkeeping only wakes the pass.
    pub(super) is_evidence: bool,
}

/// An object that a pass has written, and the version that it made; `None` if it is gone.
pub(crate) type Written = (Address, Option<Version>);

impl Tracker {
    pub(crate) fn new(cache: &Cache, listener: Listener) -> Arc<Self> {
        Arc::new(Self { id: cache.0.tick(), listener, reads: Lock::default() })
    }

    /// Adds the requests that bring the cache up to date with all that was read.
    pub(crate) fn ask(&self, refresh: &mut Refresh) {
        for read in self.reads.lock().iter().filter(|it| it.is_evidence) {
            let Hold { channel, view, .. } = &*read.hold;
            match (&read.interest, &read.field) {
                (Interest::Health, _) => {}
                (Interest::Object(key) | Interest::Applied(key), _) => {
                    refresh.object(channel.address(key))
                }
                (
                    Interest::Term(index, term)
                    | Interest::Members(index, term)
                    | Interest::Occupied(index, term),
                    Some(field),
                ) => {
                    let feed = channel.feed.lock();
                    let members = feed.views.get(view).map(|view| view.members(*index, term));
                    refresh.part(channel, field, members.into_iter().flatten().cloned().collect());
                }
                _ => refresh.whole(channel),
            }
        }
    }

    /// Whether the cache would give every answer again, but for what the pass has itself written.
    pub(crate) fn holds(&self, own: &[Written]) -> bool {
        self.reads.lock().iter().filter(|it| it.is_evidence).all(
            |Read { hold, interest, .. }| {
                let feed = hold.channel.feed.lock();
                let is_own = |key: &Key| {
                    let slot = feed.slots.get(key).filter(|it| it.presence != Presence::Deleted);
                    own.iter()
                        .rfind(|(address, _)| *address == hold.channel.address(key))
                        .is_some_and(|(_, version)| version.as_ref() == slot.map(|it| &it.version))
                };
                let view = feed.views.get(&hold.view).filter(|_| !feed.wants_list);
                view.is_some_and(|view| {
                    let changes = view.changes(interest.clone(), self.id);
                    changes.iter().all(|key| key.as_ref().is_some_and(is_own))
                })
            },
        )
    }

    /// Whether a write to this object could change an answer.
    pub(crate) fn covers(&self, address: &Address) -> bool {
        self.reads.lock().iter().any(|read| {
            read.is_evidence
                && read.hold.channel.scope.is_of(&address.resource)
                && match &read.interest {
                    Interest::Health => false,
                    Interest::Object(key) | Interest::Applied(key) => *key == address.key,
                    _ => true,
                }
        })
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        for Read { hold, interest, .. } in self.reads.lock().drain(..) {
            if let Some(view) = hold.channel.feed.lock().views.get_mut(&hold.view) {
                view.unlisten(interest, self.id);
            }
        }
    }
}
