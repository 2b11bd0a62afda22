//! Reading from the cache, and remembering what was read.

use std::{
    marker::PhantomData,
    ops::Deref,
    sync::{Arc, Weak},
};

use kube::api::ApiResource;

use super::{
    Address, Cache, Channel, Erased, Interest, Listener,
    applied::Applied,
    feed::{Feed, Presence},
    raw::Version,
    view::View,
};
use crate::{Error, ErrorKind, Key, Result, sync::Lock};

/// A synced [`Source`](crate::Source). Its methods show the cache as it is when they are called.
///
/// When it comes from a [`Context`](crate::Context), each call is tracked: the pass runs again when
/// the answer may have changed, and only then.
pub struct Reader<T> {
    lease: Arc<Lease>,
    tracker: Weak<Tracker>,
    item: PhantomData<fn() -> T>,
}

/// Keeps a view, and with it its watch, alive.
struct Lease {
    _cache: Cache,
    channel: Arc<Channel>,
    view: u64,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(view) = self.channel.feed.lock().views.get_mut(&self.view) {
            view.readers -= 1;
        }
    }
}

/// Everything that one pass has read. Dropping it ends the interest.
pub(crate) struct Tracker {
    id: u64,
    listener: Listener,
    interests: Lock<Vec<(Arc<Lease>, Interest)>>,
}

impl Tracker {
    pub(crate) fn new(cache: &Cache, listener: Listener) -> Arc<Self> {
        Arc::new(Self { id: cache.0.tick(), listener, interests: Lock::default() })
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        for (lease, interest) in self.interests.lock().drain(..) {
            if let Some(view) = lease.channel.feed.lock().views.get_mut(&lease.view) {
                view.unlisten(interest, self.id);
            }
        }
    }
}

/// An object, or its projection, and the version at which it was read. Writes that take a `Found`
/// are guarded by that version.
pub struct Found<T> {
    pub(crate) identity: Identity,
    pub(crate) value: Arc<T>,
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) address: Address,
    pub(crate) uid: Arc<str>,
    pub(crate) version: Version,
}

impl<T> Found<T> {
    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.identity.address.key
    }

    /// The object's UID.
    pub fn uid(&self) -> &str {
        &self.identity.uid
    }
}

impl<T> Deref for Found<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Clone for Found<T> {
    fn clone(&self) -> Self {
        Self { identity: self.identity.clone(), value: self.value.clone() }
    }
}

impl<T> Clone for Reader<T> {
    fn clone(&self) -> Self {
        Self { lease: self.lease.clone(), tracker: self.tracker.clone(), item: PhantomData }
    }
}

fn identity(feed: &Feed, key: &Key) -> Option<Identity> {
    let slot = feed.slots.get(key).filter(|slot| slot.presence == Presence::Present)?;
    let address = Address { resource: feed.scope.resource.clone(), key: key.clone() };
    Some(Identity { address, uid: slot.uid.clone(), version: slot.version.clone() })
}

fn found<T: Send + Sync + 'static>(feed: &Feed, view: &View, key: &Key) -> Option<Found<T>> {
    let value = view.values.get(key)?.as_ref().ok()?.clone().downcast().ok()?;
    Some(Found { identity: identity(feed, key)?, value })
}

impl<T: Send + Sync + 'static> Reader<T> {
    /// One object, or `None` if it does not exist.
    ///
    /// # Errors
    /// If it exists but cannot be decoded.
    pub fn get(&self, key: impl Into<Key>) -> Result<Option<Found<T>>> {
        let key = key.into();
        let found = self.get_erased(&key)?;
        Ok(found
            .and_then(|(identity, value)| Some(Found { identity, value: value.downcast().ok()? })))
    }

    /// Every object in key order, but for those that cannot be decoded.
    pub fn list(&self) -> Vec<Found<T>> {
        self.look(Interest::Everything, |feed, view| {
            view.values.keys().filter_map(|key| found(feed, view, key)).collect()
        })
    }

    /// The objects that the source's index files under a term, in key order.
    pub fn find(&self, term: &str) -> Vec<Found<T>> {
        self.look(Interest::Term(term.into()), |feed, view| {
            view.terms
                .get(term)
                .into_iter()
                .flatten()
                .filter_map(|key| found(feed, view, key))
                .collect()
        })
    }

    /// How many objects are filed under a term. This takes constant time.
    pub fn count(&self, term: &str) -> usize {
        self.look(Interest::Members(term.into()), |_, view| {
            view.terms.get(term).map_or(0, |keys| keys.len())
        })
    }

    /// Whether any object is filed under a term. The pass runs again only when the answer changes.
    pub fn has(&self, term: &str) -> bool {
        self.look(Interest::Occupied(term.into()), |_, view| view.terms.contains_key(term))
    }

    /// The terms with this prefix under which any object is filed, without the prefix.
    pub fn terms(&self, prefix: &str) -> Vec<String> {
        self.look(Interest::Terms, |_, view| {
            let from = view.terms.range(prefix.to_owned()..);
            from.map_while(|(term, _)| term.strip_prefix(prefix)).map(String::from).collect()
        })
    }

    /// The objects that cannot be decoded, and why.
    pub fn undecodable(&self) -> Vec<(Key, String)> {
        self.look(Interest::Everything, |_, view| {
            view.values
                .iter()
                .filter_map(|(key, it)| Some((key.clone(), it.as_ref().err()?.clone())))
                .collect()
        })
    }

    pub(super) fn new(cache: Cache, channel: Arc<Channel>, view: u64) -> Self {
        Self {
            lease: Arc::new(Lease { _cache: cache, channel, view }),
            tracker: Weak::new(),
            item: PhantomData,
        }
    }

    pub(crate) fn tracked_by(&self, tracker: &Arc<Tracker>) -> Self {
        Self { tracker: Arc::downgrade(tracker), ..self.clone() }
    }

    pub(crate) fn untracked(&self) -> Self {
        Self { tracker: Weak::new(), ..self.clone() }
    }

    pub(crate) fn resource(&self) -> Arc<ApiResource> {
        self.lease.channel.scope.resource.clone()
    }

    /// Waits until the source can be read, or is known not to be readable.
    pub(crate) async fn synced(&self) -> Result<()> {
        // The wait itself is not tracked: its end would make the pass run twice.
        while self.health().is_none() {
            let readable = self.lease.channel.readable.notified();
            if self.health().is_none() {
                readable.await;
            }
        }
        self.watch_health();
        self.health().unwrap_or(Ok(()))
    }

    /// `None` while the first list is under way.
    pub(crate) fn health(&self) -> Option<Result<()>> {
        let feed = self.lease.channel.feed.lock();
        let synced = feed.views.get(&self.lease.view).is_some_and(|view| view.synced);
        feed.failure.clone().map(Err).or(synced.then_some(Ok(())))
    }

    pub(crate) fn get_erased(&self, key: &Key) -> Result<Option<(Identity, Erased)>> {
        let entry = self.look(Interest::Object(key.clone()), |feed, view| {
            identity(feed, key).zip(view.values.get(key).cloned())
        });
        let decoded = entry.map(|(identity, value)| Ok((identity, value?))).transpose();
        decoded.map_err(|why: String| Error::new(ErrorKind::Undecodable, why))
    }

    pub(crate) fn keys(&self) -> Vec<Key> {
        self.look(Interest::Everything, |_, view| view.values.keys().cloned().collect())
    }

    pub(crate) fn watch_health(&self) {
        self.look(Interest::Health, |_, _| ());
    }

    /// An object's identity if it exists, with what our managers applied to it.
    pub(crate) fn applied(&self, key: &Key) -> Option<(Identity, Option<Arc<Applied>>)> {
        self.look(Interest::Applied(key.clone()), |feed, _| {
            Some((identity(feed, key)?, feed.slots.get(key)?.applied.clone()))
        })
    }

    pub(crate) fn children(&self, owner_uid: &str) -> Vec<(Identity, Arc<Applied>)> {
        self.look(Interest::Children(owner_uid.into()), |feed, _| {
            let keys = feed.children.get(owner_uid).into_iter().flatten();
            keys.filter_map(|key| identity(feed, key).zip(feed.slots.get(key)?.applied.clone()))
                .collect()
        })
    }

    /// Reads and registers the interest under one lock, so that no change falls between them.
    fn look<R: Default>(&self, interest: Interest, read: impl FnOnce(&Feed, &View) -> R) -> R {
        let tracker = self.tracker.upgrade();
        let mut feed = self.lease.channel.feed.lock();
        feed.catch_up(self.lease.view);
        let is_new = (tracker.as_ref().zip(feed.views.get_mut(&self.lease.view))).is_some_and(
            |(tracker, view)| view.listen(interest.clone(), tracker.id, &tracker.listener),
        );
        let answer = feed.views.get(&self.lease.view).map(|view| read(&feed, view));
        drop(feed);
        if let Some(tracker) = tracker.filter(|_| is_new) {
            tracker.interests.lock().push((self.lease.clone(), interest));
        }
        answer.unwrap_or_default()
    }
}
