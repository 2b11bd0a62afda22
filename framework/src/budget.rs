//! The rollout budget: at most so many items in flight, and none after a failure.

use std::{
    collections::{BTreeSet, VecDeque},
    str::FromStr,
};

use crate::Key;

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

/// What an item tells the budget about itself; see [`Context::claim`](crate::Context::claim).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Claim {
    /// It wants to begin, and will wait for its turn.
    Start(Limit),
    /// It is under way, as its own object shows. That keeps its slot.
    InFlight,
    /// It was started and has failed. That keeps its slot, and halts the rollout.
    Failed,
    /// It is going back on a change that failed, which waits for nobody.
    Revert,
    /// It was given a slot and could not begin, so the next one may. With durable slots this is a
    /// conflict if its object has changed, as it has when only the write's reply was lost.
    Withdraw,
}

/// The slots of one fan-out. They are rebuilt from the items' claims after a restart, so no turn
/// is given before every item has had a pass.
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
    /// Whether every item has had a pass.
    pub(crate) surveyed: bool,
}

pub(crate) enum Turn {
    Granted,
    Queued,
    HaltedBy(Key),
}

impl Slots {
    pub(crate) fn claim(&mut self, item: &Key, claim: Claim) -> Turn {
        if claim == Claim::Withdraw {
            self.release(item);
            return Turn::Granted;
        }
        let _ = if claim == Claim::Failed {
            self.failed.insert(item.clone())
        } else {
            self.failed.remove(item)
        };
        let invited = self.invited.remove(item);
        if let Claim::Start(limit) = claim {
            self.limit = Some(limit);
            let holds = self.holders.remove(item);
            let is_next = holds || invited || self.queued.iter().all(|waiting| waiting == item);
            if !(is_next && self.free() > 0) {
                if self.queued.insert(item.clone()) {
                    self.queue.push_back(item.clone());
                }
                return self.failed.first().cloned().map_or(Turn::Queued, Turn::HaltedBy);
            }
        }
        self.queued.remove(item);
        self.holders.insert(item.clone());
        Turn::Granted
    }

    pub(crate) fn release(&mut self, item: &Key) {
        for set in [&mut self.holders, &mut self.failed, &mut self.queued, &mut self.invited] {
            set.remove(item);
        }
    }

    /// The waiting items whose turn has come.
    pub(crate) fn invite(&mut self) -> Vec<Key> {
        let mut called = Vec::new();
        while self.free() > 0
            && let Some(item) = self.queue.pop_front()
        {
            if self.queued.remove(&item) {
                self.invited.insert(item.clone());
                called.push(item);
            }
        }
        called
    }

    pub(crate) fn capacity(&self) -> usize {
        self.limit.map_or(0, |limit| limit.of(self.items))
    }

    fn free(&self) -> usize {
        let open = self.surveyed && self.failed.is_empty();
        if open {
            self.capacity().saturating_sub(self.holders.len() + self.invited.len())
        } else {
            0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Claim = Claim::Start(Limit::Count(1));

    fn granted(slots: &mut Slots, item: &str, claim: Claim) -> bool {
        matches!(slots.claim(&item.into(), claim), Turn::Granted)
    }

    #[test]
    fn turns_go_in_order_once_every_item_has_spoken() {
        let mut slots = Slots::default();
        assert!(!granted(&mut slots, "b", START) && !granted(&mut slots, "a", START));
        assert!(granted(&mut slots, "busy", Claim::InFlight));
        slots.surveyed = true;
        assert_eq!(slots.invite(), []);
        slots.release(&"busy".into());
        assert_eq!(slots.invite(), ["b".into()]);
        assert!(!granted(&mut slots, "a", START) && granted(&mut slots, "b", START));
    }

    #[test]
    fn a_failure_halts_everything_but_a_revert() {
        let mut slots = Slots { surveyed: true, ..Slots::default() };
        granted(&mut slots, "broken", Claim::Failed);
        let turn = slots.claim(&"next".into(), Claim::Start(Limit::Count(9)));
        assert!(matches!(turn, Turn::HaltedBy(item) if item.name() == "broken"));
        assert!(granted(&mut slots, "broken", Claim::Revert));
        assert_eq!(slots.invite(), ["next".into()]);
    }

    #[test]
    fn a_percentage_allows_at_least_one() {
        let limit: Limit = "25%".parse().unwrap();
        assert_eq!([limit.of(0), limit.of(7), limit.of(8)], [1, 1, 2]);
        assert!(["0", "0%", "101%", "many"].iter().all(|text| text.parse::<Limit>().is_err()));
    }
}
