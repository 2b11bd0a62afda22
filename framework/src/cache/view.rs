//! One source's values, and who wants to hear of changes to them.

use std::{any::TypeId, collections::BTreeMap, sync::Arc};

use super::{
    index::{Filing, Index, Term},
    raw::Raw,
    source::{Erased, Lens},
};
use crate::Key;

/// A pass hardly writes more objects than this, so further changes are not told apart.
const MOST_CHANGES: usize = 64;

/// What a reader has looked at. A number is the position of an index in its view.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interest {
    Object(Key),
    /// The objects filed under a term.
    Term(usize, Term),
    /// Which objects are filed under a term, whatever else about them changes.
    Members(usize, Term),
    /// Whether a term has any objects.
    Occupied(usize, Term),
    /// Which terms have any objects.
    Terms(usize),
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

struct Heed {
    listener: Listener,
    /// The objects that have changed the answer since; `None` for anything else that has.
    changes: Vec<Option<Key>>,
}

pub(super) struct View {
    pub(super) lens: Lens,
    /// An `Err` says why the object could not be decoded.
    pub(super) values: BTreeMap<Key, Result<Erased, String>>,
    /// Changes that came while nobody listened, as on a standby. Most are superseded before anyone looks.
    pub(super) undecoded: BTreeMap<Key, Option<Raw>>,
    pub(super) filings: Vec<Filing>,
    /// Whether it has been through a whole list.
    pub(super) synced: bool,
    /// Whether it was there when the current list began.
    pub(super) listing: bool,
    pub(super) readers: usize,
    heeds: BTreeMap<(Interest, u64), Heed>,
}

impl View {
    pub(super) fn new(lens: Lens, synced: bool) -> Self {
        let (values, undecoded, filings, heeds) = Default::default();
        Self { lens, values, undecoded, filings, synced, listing: false, readers: 0, heeds }
    }

    pub(super) fn is_heeded(&self) -> bool {
        !self.heeds.is_empty()
    }

    /// Returns whether that interest is new.
    pub(super) fn listen(&mut self, interest: Interest, id: u64, listener: &Listener) -> bool {
        let before = self.heeds.len();
        let heed = || Heed { listener: listener.clone(), changes: Vec::new() };
        self.heeds.entry((interest, id)).or_insert_with(heed);
        self.heeds.len() > before
    }

    pub(super) fn unlisten(&mut self, interest: Interest, id: u64) {
        self.heeds.remove(&(interest, id));
    }

    pub(super) fn changes(&self, interest: Interest, id: u64) -> &[Option<Key>] {
        self.heeds.get(&(interest, id)).map_or(&[], |heed| &heed.changes)
    }

    pub(super) fn notify(&mut self, interest: Interest, change: Option<(&Key, Option<&Erased>)>) {
        for (_, heed) in self.heeds.range_mut((interest.clone(), 0)..=(interest, u64::MAX)) {
            if heed.changes.last() != Some(&None) {
                let has_room = heed.changes.len() < MOST_CHANGES;
                heed.changes.push(change.filter(|_| has_room).map(|(key, _)| key.clone()));
            }
            (heed.listener)(change);
        }
    }

    /// The position of an index, which is built if it is new.
    pub(super) fn filing<T: 'static, I: Index<T>>(&mut self) -> usize {
        self.filings.iter().position(|it| it.id == TypeId::of::<I>()).unwrap_or_else(|| {
            let mut filing = Filing::new::<T, I>();
            for (key, value) in &self.values {
                for term in filing.terms_of(value.as_ref().ok()) {
                    filing.file(&term, key, true);
                }
            }
            self.filings.push(filing);
            self.filings.len() - 1
        })
    }

    pub(super) fn members(&self, index: usize, term: &Term) -> impl Iterator<Item = &Key> {
        self.filings[index].keys.get(term).into_iter().flatten()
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
        let old = match new.clone() {
            Some(new) => self.values.insert(key.clone(), new),
            None => self.values.remove(key),
        };
        let [old, new] = [old, new].map(|it| it.and_then(Result::ok));
        let change = Some((key, old.as_ref()));
        for index in 0..self.filings.len() {
            let [before, after] = [&old, &new].map(|it| self.filings[index].terms_of(it.as_ref()));
            for term in before.symmetric_difference(&after) {
                if self.filings[index].file(term, key, after.contains(term)) {
                    self.notify(Interest::Terms(index), change);
                    self.notify(Interest::Occupied(index, term.clone()), change);
                }
                self.notify(Interest::Members(index, term.clone()), change);
            }
            for term in before.union(&after) {
                self.notify(Interest::Term(index, term.clone()), change);
            }
        }
        self.notify(Interest::Object(key.clone()), change);
        self.notify(Interest::Everything, change);
    }
}
