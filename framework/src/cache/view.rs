//! One source's values, and who wants to hear of changes to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    raw::Raw,
    source::{Erased, Lens},
};
use crate::Key;

/// What a reader has looked at.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interest {
    Object(Key),
    /// The objects filed under a term.
    Term(String),
    /// Which objects are filed under a term, whatever else about them changes.
    Members(String),
    /// Whether a term has any objects.
    Occupied(String),
    /// Which terms have any objects.
    Terms,
    Everything,
    /// What our managers have applied to an object.
    Applied(Key),
    /// The objects that our managers applied under the controller with this UID.
    Children(String),
    /// Whether the source can be read at all.
    Health,
}

/// It is called under the cache's lock, so it must only leave a message.
pub(crate) type Listener = Arc<dyn Fn(Option<(&Key, Option<&Erased>)>) + Send + Sync>;

pub(super) struct View {
    pub(super) lens: Lens,
    /// An `Err` says why the object could not be decoded.
    pub(super) values: BTreeMap<Key, Result<Erased, String>>,
    /// Changes that came while nobody listened, as on a standby. Most are superseded before anyone looks.
    pub(super) undecoded: BTreeMap<Key, Option<Raw>>,
    pub(super) terms: BTreeMap<String, BTreeSet<Key>>,
    /// Whether it has been through a whole list.
    pub(super) synced: bool,
    /// Whether it was there when the current list began.
    pub(super) listing: bool,
    pub(super) readers: usize,
    listeners: BTreeMap<(Interest, u64), Listener>,
}

impl View {
    pub(super) fn new(lens: Lens, synced: bool) -> Self {
        let (values, undecoded, terms, listeners) = Default::default();
        Self { lens, values, undecoded, terms, synced, listing: false, readers: 0, listeners }
    }

    pub(super) fn is_heeded(&self) -> bool {
        !self.listeners.is_empty()
    }

    pub(super) fn listen(&mut self, interest: Interest, id: u64, listener: &Listener) -> bool {
        self.listeners.insert((interest, id), listener.clone()).is_none()
    }

    pub(super) fn unlisten(&mut self, interest: Interest, id: u64) {
        self.listeners.remove(&(interest, id));
    }

    pub(super) fn notify(&self, interest: Interest, change: Option<(&Key, Option<&Erased>)>) {
        for (_, listener) in self.listeners.range((interest.clone(), 0)..=(interest, u64::MAX)) {
            listener(change);
        }
    }

    /// Stores or removes a value. `replaced` says that it is another object of the same name.
    pub(super) fn set(&mut self, key: &Key, new: Option<Result<Erased, String>>, replaced: bool) {
        let unchanged = match (self.values.get(key), &new) {
            (None, None) => true,
            (Some(Ok(old)), Some(Ok(new))) => !replaced && (self.lens.same)(old, new),
            _ => false,
        };
        if unchanged {
            return;
        }
        let terms_of = |value: Option<&Result<Erased, String>>| match (&self.lens.index, value) {
            (Some(index), Some(Ok(value))) => index(value).into_iter().collect(),
            _ => BTreeSet::new(),
        };
        let (before, after) = (terms_of(self.values.get(key)), terms_of(new.as_ref()));
        let old = match new {
            Some(new) => self.values.insert(key.clone(), new),
            None => self.values.remove(key),
        };
        let old = old.and_then(Result::ok);
        let change = Some((key, old.as_ref()));
        for term in before.symmetric_difference(&after) {
            let members = self.terms.entry(term.clone()).or_default();
            let was_empty = members.is_empty();
            let _ = if after.contains(term) {
                members.insert(key.clone())
            } else {
                members.remove(key)
            };
            let is_empty = members.is_empty();
            if is_empty {
                self.terms.remove(term);
            }
            if was_empty != is_empty {
                self.notify(Interest::Terms, change);
                self.notify(Interest::Occupied(term.clone()), change);
            }
            self.notify(Interest::Members(term.clone()), change);
        }
        for term in before.union(&after) {
            self.notify(Interest::Term(term.clone()), change);
        }
        self.notify(Interest::Object(key.clone()), change);
        self.notify(Interest::Everything, change);
    }
}
