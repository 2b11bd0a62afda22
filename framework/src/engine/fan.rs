//! The items of one fan-out. Every operation costs the same however many there are.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::unit::{Cause, ItemId, Unit};
use crate::{Key, Outcome, Phase, Source, budget::Budget};

/// How many items a condition's message names.
const NAMED: usize = 3;
/// How many items the remarks list, and how much of each message.
const REMARKS: usize = 20;
const REMARK_BYTES: usize = 400;

pub(super) struct Fan {
    pub(super) units: BTreeMap<ItemId, Unit>,
    /// Items that became due and have not been offered to the queue.
    pub(super) fresh: BTreeSet<ItemId>,
    pub(super) budget: Arc<Budget>,
    /// The item behind each name in the budget.
    pub(super) by_label: BTreeMap<Key, ItemId>,
    /// They report changes to the items for as long as they are kept.
    pub(super) listeners: Vec<Arc<crate::cache::Tracker>>,
    busy: BTreeSet<ItemId>,
    unjudged: BTreeSet<ItemId>,
    /// Whether every item has had a pass, at some time.
    was_surveyed: bool,
    /// The items that may be in flight without a slot, and the serial after which a pass can tell.
    doubted: (BTreeSet<ItemId>, u64),
    /// The items that are not Ready, worst first, and those that merely queue last.
    unready: BTreeSet<(std::cmp::Reverse<Phase>, bool, ItemId)>,
    /// The items that are Ready and have something to say.
    remarkable: BTreeSet<ItemId>,
    tally: BTreeMap<String, usize>,
}

/// An item's name in messages and slots: its key, after its kind where there are several.
pub(super) fn label(sources: &[Source<()>], (source, key): &ItemId) -> Key {
    match sources {
        [_] => key.clone(),
        _ => format!("{} {key}", sources[*source].scope.resource.kind).as_str().into(),
    }
}

/// The key behind a label, if that names an item of this source.
pub(super) fn key_of(sources: &[Source<()>], source: usize, label: &str) -> Option<Key> {
    match sources {
        [_] => Some(label.into()),
        _ => {
            label.strip_prefix(&format!("{} ", sources[source].scope.resource.kind)).map(Key::from)
        }
    }
}

impl Fan {
    pub(super) fn new(budget: Budget) -> Self {
        let (units, fresh, by_label, listeners, busy, unjudged) = Default::default();
        let (was_surveyed, doubted, unready, remarkable, tally) = Default::default();
        let budget = budget.into();
        Self {
            units,
            fresh,
            budget,
            by_label,
            listeners,
            busy,
            unjudged,
            was_surveyed,
            doubted,
            unready,
            remarkable,
            tally,
        }
    }

    pub(super) fn make_due(&mut self, id: &ItemId, cause: Cause) {
        let unit = self.units.entry(id.clone()).or_insert_with(|| {
            self.unjudged.insert(id.clone());
            Unit { is_new: cause == Cause::Change && self.was_surveyed, ..Unit::default() }
        });
        unit.make_due(cause);
        self.fresh.insert(id.clone());
        self.busy.insert(id.clone());
    }

    pub(super) fn mark_all(&mut self, cause: Cause) {
        self.units
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|id| self.make_due(id, cause));
    }

    /// Drops the outcomes, which were about an earlier spec.
    pub(super) fn forget_outcomes(&mut self) {
        self.units.values_mut().for_each(|unit| unit.outcome = None);
        self.unjudged = self.units.keys().cloned().collect();
        self.unready.clear();
        self.remarkable.clear();
        self.tally.clear();
    }

    pub(super) fn judge(&mut self, id: &ItemId, outcome: Option<Outcome>) {
        let Some(unit) = self.units.get_mut(id) else { return };
        let rank =
            |it: &Outcome| (std::cmp::Reverse(it.phase()), it.reason() == "Queued", id.clone());
        if let Some(old) = std::mem::replace(&mut unit.outcome, outcome) {
            self.unready.remove(&rank(&old));
            self.remarkable.remove(id);
            self.tally.entry(old.reason().into()).and_modify(|count| *count -= 1);
        }
        if let Some(new) = &unit.outcome {
            self.unjudged.remove(id);
            self.unready.extend((!new.is_ready()).then(|| rank(new)));
            self.remarkable
                .extend((new.is_ready() && !new.message().is_empty()).then(|| id.clone()));
            *self.tally.entry(new.reason().into()).or_default() += 1;
        }
    }

    /// Takes note that an item's pass has ended.
    pub(super) fn rest(&mut self, id: &ItemId) {
        match self.units.get(id) {
            Some(unit) if unit.due.is_some() => drop(self.fresh.insert(id.clone())),
            Some(unit) if unit.is_busy() => {}
            _ => {
                self.busy.remove(id);
                self.doubted.0.remove(id);
            }
        }
    }

    /// Lets no item begin until each that has changed has had a pass that starts after this serial.
    pub(super) fn doubt(&mut self, serial: u64) {
        let mut slots = self.budget.slots.lock();
        let is_uncounted = |id: &&ItemId| !slots.counts(&label(&self.budget.items, id));
        self.doubted = (self.busy.iter().filter(is_uncounted).cloned().collect(), serial);
        (slots.is_surveyed, slots.doubts) = (false, slots.doubts.saturating_sub(1));
    }

    pub(super) fn note_answer(&mut self, id: &ItemId, serial: u64) {
        if serial > self.doubted.1 {
            self.doubted.0.remove(id);
        }
    }

    pub(super) fn remove(&mut self, id: &ItemId, label: &Key) {
        self.judge(id, None);
        self.units.remove(id);
        for set in [&mut self.fresh, &mut self.busy, &mut self.unjudged, &mut self.doubted.0] {
            set.remove(id);
        }
        self.by_label.remove(label);
        self.budget.slots.lock().release(label);
    }

    /// Wakes the items whose turn under the budget has come.
    pub(super) fn call_up(&mut self) {
        let mut slots = self.budget.slots.lock();
        slots.items = self.units.len();
        self.was_surveyed |= self.unjudged.is_empty();
        slots.is_surveyed = self.was_surveyed && self.doubted.0.is_empty();
        let called = slots.invite();
        drop(slots);
        for id in
            called.iter().filter_map(|label| self.by_label.get(label)).cloned().collect::<Vec<_>>()
        {
            self.make_due(&id, Cause::Change);
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.unready.is_empty() && self.unjudged.is_empty()
    }

    /// The outcome of all items together; `None` while some have none and the rest are Ready.
    pub(super) fn outcome(&self, sources: &[Source<()>]) -> Option<Outcome> {
        let mut unready = self
            .unready
            .iter()
            .filter_map(|(_, _, id)| Some((id, self.units.get(id)?.outcome.as_ref()?)));
        let Some((_, worst)) = unready.clone().next() else {
            return self.unjudged.is_empty().then(Outcome::ready);
        };
        let named = unready
            .by_ref()
            .take(NAMED)
            .map(|(id, it)| format!("{}: {}", label(sources, id), it.message()));
        let more = (self.unready.len() > NAMED)
            .then(|| format!("and {} more", self.unready.len() - NAMED));
        Some(worst.clone().with_message(named.chain(more).collect::<Vec<_>>().join("; ")))
    }

    pub(super) fn remarks(&self, sources: &[Source<()>]) -> Option<Value> {
        let ids = self.unready.iter().map(|(_, _, id)| id).chain(&self.remarkable).take(REMARKS);
        let remark = |id| {
            let outcome = self.units.get(id)?.outcome.as_ref()?;
            let message = &outcome.message()[..outcome.message().floor_char_boundary(REMARK_BYTES)];
            Some(
                json!({"name": label(sources, id).to_string(), "reason": outcome.reason(), "message": message}),
            )
        };
        let listed: Vec<_> = ids.filter_map(remark).collect();
        self.unjudged
            .is_empty()
            .then(|| if listed.is_empty() { Value::Null } else { listed.into() })
    }

    pub(super) fn tally(&self) -> Option<Value> {
        let counts: BTreeMap<_, _> = self.tally.iter().filter(|(_, count)| **count > 0).collect();
        self.unjudged
            .is_empty()
            .then(|| if counts.is_empty() { Value::Null } else { json!(counts) })
    }
}
