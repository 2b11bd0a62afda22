//! The rollout budget: at most so many items in flight, and none after a failure.

use std::{
    collections::{BTreeSet, VecDeque},
    str::FromStr,
    sync::Arc,
};

use crate::{Key, Source, sync::Lock};

/// How many items of a fan-out may be in flight: a number, or a percentage such as `25%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// This many.
    Count(usize),
    /// This share of the items, rounded down, and at least one.
    Percent(u8),
}

impl Limit {
    pub(crate) fn of(self, items: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (items * usize::from(percent) / 100).max(1),
        }
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let limit = match text.trim().strip_suffix('%') {
            Some(percent) => {
                percent.parse().ok().filter(|it| (1..=100).contains(it)).map(Self::Percent)
            }
            None => text.trim().parse().ok().filter(|it| *it > 0).map(Self::Count),
        };
        limit.ok_or_else(|| {
            format!("{text:?} is neither a positive number nor a percentage from 1% to 100%")
        })
    }
}

/// One fan-out's budget, for one primary.
pub(crate) struct Budget {
    pub(crate) items: Arc<[Source<()>]>,
    pub(crate) slots: Lock<Slots>,
    /// Asks the engine for a pass of every item that has changed.
    pub(crate) ask_items: Box<dyn Fn() + Send + Sync>,
}

impl Budget {
    /// Lets nothing begin until the items have spoken again, since some may have begun unseen.
    pub(crate) fn doubt(&self) {
        self.slots.lock().doubts += 1;
        (self.ask_items)();
    }
}

/// What an item has last said of its slot in a pass.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Claim {
    /// It stays as it is, or as its request has left it.
    Unchanged,
    InFlight,
    Failed,
}

/// Who holds a slot. Nothing of it is stored: an item that is in flight shows so itself, and says so
/// in each pass.
#[derive(Default)]
pub(crate) struct Slots {
    holders: BTreeSet<Key>,
    failed: BTreeSet<Key>,
    queue: VecDeque<Key>,
    queued: BTreeSet<Key>,
    /// Called up from the queue, and holding a slot until they say otherwise.
    invited: BTreeSet<Key>,
    limit: Option<Limit>,
    pub(crate) items: usize,
    /// Whether every item that might be in flight has said if it is.
    pub(crate) is_surveyed: bool,
    /// How many doubts the engine has yet to take in.
    pub(crate) doubts: u32,
    /// The era of commits in which the items were last listed from the server.
    pub(crate) listed_in: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Wait {
    Queued,
    HaltedBy(Key),
}

impl Slots {
    /// Gives an item a slot if it is its turn, and else queues it.
    pub(crate) fn request(&mut self, item: &Key, limit: Limit) -> Result<(), Wait> {
        self.limit = Some(limit);
        self.failed.remove(item);
        let has_place = self.invited.remove(item) | self.holders.remove(item);
        let is_next = self.is_sure() && self.queued.iter().all(|waiting| waiting == item);
        if (has_place || is_next) && self.room() > 0 {
            self.hold(item, false);
            return Ok(());
        }
        if self.queued.insert(item.clone()) {
            self.queue.push_back(item.clone());
        }
        Err(self.failed.first().cloned().map_or(Wait::Queued, Wait::HaltedBy))
    }

    /// Gives a slot to an item that is in flight, whatever the limit.
    pub(crate) fn hold(&mut self, item: &Key, has_failed: bool) {
        self.queued.remove(item);
        self.invited.remove(item);
        self.holders.insert(item.clone());
        self.failed.extend(has_failed.then(|| item.clone()));
    }

    /// Lets the rollout go on, if this item has halted it.
    pub(crate) fn mend(&mut self, item: &Key) {
        self.failed.remove(item);
    }

    pub(crate) fn release(&mut self, item: &Key) {
        for set in [&mut self.holders, &mut self.failed, &mut self.queued, &mut self.invited] {
            set.remove(item);
        }
    }

    /// The waiting items whose turn has come.
    pub(crate) fn invite(&mut self) -> Vec<Key> {
        let mut called = Vec::new();
        while self.is_sure()
            && self.room() > 0
            && let Some(item) = self.queue.pop_front()
        {
            if self.queued.remove(&item) {
                self.invited.insert(item.clone());
                called.push(item);
            }
        }
        called
    }

    /// Whether an item that was given a slot may still use it.
    pub(crate) fn admits(&self, item: &Key) -> bool {
        self.is_sure()
            && self.failed.is_empty()
            && self.holders.contains(item)
            && self.holders.len() + self.invited.len() <= self.capacity()
    }

    pub(crate) fn counts(&self, item: &Key) -> bool {
        self.holders.contains(item) || self.invited.contains(item)
    }

    pub(crate) fn is_in_use(&self) -> bool {
        !(self.holders.is_empty() && self.invited.is_empty() && self.queued.is_empty())
    }

    fn is_sure(&self) -> bool {
        self.is_surveyed && self.doubts == 0
    }

    fn capacity(&self) -> usize {
        self.limit.map_or(0, |limit| limit.of(self.items))
    }

    fn room(&self) -> usize {
        match self.failed.is_empty() {
            true => self.capacity().saturating_sub(self.holders.len() + self.invited.len()),
            false => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(slots: &mut Slots, item: &str) -> bool {
        slots.request(&item.into(), Limit::Count(1)).is_ok()
    }

    #[test]
    fn turns_go_in_order_once_every_item_has_spoken() {
        let mut slots = Slots::default();
        assert!(!granted(&mut slots, "b") && !granted(&mut slots, "a"));
        slots.hold(&"busy".into(), false);
        slots.is_surveyed = true;
        assert_eq!(slots.invite(), []);
        slots.release(&"busy".into());
        assert_eq!(slots.invite(), ["b".into()]);
        assert!(!granted(&mut slots, "a") && granted(&mut slots, "b"));
    }

    #[test]
    fn a_failure_halts_everything_until_it_is_mended() {
        let mut slots = Slots { is_surveyed: true, ..Slots::default() };
        slots.hold(&"broken".into(), true);
        let wait = slots.request(&"next".into(), Limit::Count(9));
        assert_eq!(wait, Err(Wait::HaltedBy("broken".into())));
        slots.mend(&"broken".into());
        assert_eq!(slots.invite(), ["next".into()]);
    }

    #[test]
    fn a_turn_is_kept_but_not_used_while_another_item_may_have_begun() {
        let mut slots = Slots { is_surveyed: true, ..Slots::default() };
        assert!(granted(&mut slots, "a") && slots.admits(&"a".into()));
        slots.doubts = 1;
        assert!(granted(&mut slots, "a") && !slots.admits(&"a".into()));
        slots.hold(&"unseen".into(), false);
        slots.doubts = 0;
        assert!(!slots.admits(&"a".into()) && !granted(&mut slots, "a"));
    }

    #[test]
    fn a_percentage_allows_at_least_one() {
        let limit: Limit = "25%".parse().unwrap();
        assert_eq!([limit.of(0), limit.of(7), limit.of(8)], [1, 1, 2]);
        assert!(["0", "0%", "101%", "many"].iter().all(|text| text.parse::<Limit>().is_err()));
    }
}
