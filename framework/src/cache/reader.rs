//! Reading from the cache.

use std::{
    marker::PhantomData,
    sync::{Arc, Weak},
    time::Duration,
};

use kube::api::ApiResource;

use super::{
    Address, Cache, Channel, Erased, Found, Identity, Index, Interest, Tracker,
    applied::Applied,
    feed::{Feed, Presence},
    index::Term,
    refresh::{Field, Refresh},
    tracker::{Hold, Read},
    view::View,
};
use crate::{Error, ErrorKind, Key, Result};

/// A synced [`Source`](crate::Source). Its methods show the cache as it is when they are called.
///
/// When it comes from a [`Watched`](crate::Watched), each call is tracked: the pass runs again when
/// the answer may have changed, and only then, and a [commit](crate::Context::commit) checks it.
pub struct Reader<T> {
    pub(super) hold: Arc<Hold>,
    tracker: Weak<Tracker>,
    is_evidence: bool,
    item: PhantomData<fn() -> T>,
}

impl<T> Reader<T> {
    /// Adds the list of its whole source.
    pub(crate) fn ask(&self, refresh: &mut Refresh) {
        refresh.whole(&self.hold.channel);
    }
}

impl<T> Clone for Reader<T> {
    fn clone(&self) -> Self {
        Self { hold: self.hold.clone(), tracker: self.tracker.clone(), ..*self }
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

    /// The objects that are filed under a term, in key order.
    pub fn find<I: Index<T>>(&self, term: &I) -> Vec<Found<T>> {
        self.look_up(term, Interest::Term, |feed, view, index, term| {
            view.members(index, term).filter_map(|key| found(feed, view, key)).collect()
        })
    }

    /// How many objects are filed under a term, without looking at them.
    pub fn count<I: Index<T>>(&self, term: &I) -> usize {
        self.look_up(term, Interest::Members, |_, view, index, term| {
            view.filings[index].keys.get(term).map_or(0, |keys| keys.len())
        })
    }

    /// Whether any object is filed under a term. The pass runs again only when the answer changes.
    pub fn has<I: Index<T>>(&self, term: &I) -> bool {
        self.look_up(term, Interest::Occupied, |_, view, index, term| {
            view.filings[index].keys.contains_key(term)
        })
    }

    /// The terms of an index under which any object is filed, in order.
    pub fn terms<I: Index<T>>(&self) -> Vec<I> {
        let index = self.filing::<I>();
        self.look(Interest::Terms(index), |_, view| {
            view.filings[index].keys.keys().filter_map(Term::typed).cloned().collect()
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
        let hold = Arc::new(Hold { _cache: cache, channel, view });
        Self { hold, tracker: Weak::new(), is_evidence: true, item: PhantomData }
    }

    pub(crate) fn tracked_by(&self, tracker: &Arc<Tracker>) -> Self {
        Self { tracker: Arc::downgrade(tracker), ..self.clone() }
    }

    /// Its reads wake the pass, and no commit checks them.
    pub(crate) fn for_bookkeeping(self) -> Self {
        Self { is_evidence: false, ..self }
    }

    pub(crate) fn untracked(&self) -> Self {
        Self { tracker: Weak::new(), ..self.clone() }
    }

    pub(crate) fn resource(&self) -> Arc<ApiResource> {
        self.hold.channel.scope.resource.clone()
    }

    /// Waits until the source can be read, or is known not to be readable.
    pub(crate) async fn synced(&self) -> Result<()> {
        // The wait itself is not tracked: its end would make the pass run twice.
        while self.health().is_none() {
            let readable = self.hold.channel.readable.notified();
            if self.health().is_none() {
                readable.await;
            }
        }
        self.watch_health();
        self.health().unwrap_or(Ok(()))
    }

    /// `None` while the first list is under way.
    pub(crate) fn health(&self) -> Option<Result<()>> {
        let feed = self.hold.channel.feed.lock();
        let synced = feed.views.get(&self.hold.view).is_some_and(|view| view.synced);
        feed.failure.clone().map(Err).or(synced.then_some(Ok(())))
    }

    /// How long it has been without a watch, if it is.
    pub(crate) fn deaf_for(&self) -> Option<Duration> {
        self.hold.channel.feed.lock().deaf_since.map(|since| since.elapsed())
    }

    /// Keeps its readers waiting until it has been listed again.
    pub(crate) fn distrust(&self) {
        self.hold.channel.distrust();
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

    fn filing<I: Index<T>>(&self) -> usize {
        let mut feed = self.hold.channel.feed.lock();
        feed.views.get_mut(&self.hold.view).map_or(0, View::filing::<T, I>)
    }

    fn look_up<I: Index<T>, R: Default>(
        &self,
        typed: &I,
        interest: fn(usize, Term) -> Interest,
        read: impl FnOnce(&Feed, &View, usize, &Term) -> R,
    ) -> R {
        let (index, term) = (self.filing::<I>(), Term::new(typed.clone()));
        let interest = interest(index, term.clone());
        self.look_within(interest, typed.field(), |feed, view| read(feed, view, index, &term))
    }

    fn look<R: Default>(&self, interest: Interest, read: impl FnOnce(&Feed, &View) -> R) -> R {
        self.look_within(interest, None, read)
    }

    /// Reads and registers the interest under one lock, so that no change falls between them.
    fn look_within<R: Default>(
        &self,
        interest: Interest,
        field: Option<Field>,
        read: impl FnOnce(&Feed, &View) -> R,
    ) -> R {
        let (tracker, hold) = (self.tracker.upgrade(), &self.hold);
        let mut feed = hold.channel.feed.lock();
        feed.catch_up(hold.view);
        let is_new = (tracker.as_ref().zip(feed.views.get_mut(&hold.view))).is_some_and(
            |(tracker, view)| view.listen(interest.clone(), tracker.id, &tracker.listener),
        );
        let answer = feed.views.get(&hold.view).map(|view| read(&feed, view));
        drop(feed);
        if let Some(tracker) = tracker.filter(|_| is_new) {
            let (field, is_evidence) = (field.map(Box::new), self.is_evidence);
            tracker.reads.lock().push(Read { hold: hold.clone(), interest, field, is_evidence });
        }
        answer.unwrap_or_default()
    }
}
