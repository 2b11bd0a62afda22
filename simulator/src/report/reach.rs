//! What a search has reached: marks, and each kind of fault at each kind of write.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{Fault, Sim, run::Outcome, wrap::write_wrapped};

/// How many kinds of write the text names as missed.
const NAMED: usize = 4;

pub(super) struct Reach {
    kinds: Vec<Fault>,
    marks: BTreeSet<String>,
    pub(super) unreached: BTreeSet<String>,
    pub(super) faults: BTreeMap<&'static str, u64>,
    /// For each kind of write, how often each fault that can be placed there has struck.
    writes: BTreeMap<Arc<str>, BTreeMap<&'static str, u64>>,
}

impl Reach {
    pub(super) fn new(sim: &Sim) -> Self {
        let kinds = sim.enabled_faults();
        // Those are used only where a process has webhooks.
        let faults =
            kinds.iter().filter(|it| !it.strikes_webhooks()).map(|it| (it.name(), 0)).collect();
        Self {
            kinds,
            marks: BTreeSet::new(),
            unreached: sim.marks.clone(),
            faults,
            writes: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, outcome: &Outcome) {
        self.unreached.retain(|mark| !outcome.marks.contains(mark));
        self.marks.extend(outcome.marks.iter().cloned());
        for beat in outcome.beats.iter().filter(|it| it.sort.is_write()) {
            let possible = || {
                let used =
                    self.kinds.iter().filter(|it| outcome.has_webhooks || !it.strikes_webhooks());
                used.filter(|it| it.fits(beat.sort)).map(|it| (it.name(), 0)).collect()
            };
            self.writes.entry(beat.kind.clone()).or_insert_with(possible);
        }
        for strike in &outcome.fired {
            let (name, counts) = (
                strike.planned.fault.name(),
                strike.write.as_ref().and_then(|it| self.writes.get_mut(it)),
            );
            counts
                .into_iter()
                .chain([&mut self.faults])
                .for_each(|it| *it.entry(name).or_default() += 1);
        }
    }

    pub(super) fn to_json(&self) -> Value {
        json!({"marks": self.marks, "faultsAtWrites": self.writes})
    }

    /// What a single run leaves out says nothing.
    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>, is_single: bool) -> fmt::Result {
        let counts = self.faults.iter().filter(|it| *it.1 > 0 || !is_single);
        write_wrapped(f, "Faults:", counts.map(|(name, count)| format!("{name} {count}")))?;
        if is_single {
            return Ok(());
        }
        let missed = |counts: &BTreeMap<_, u64>| counts.values().filter(|it| **it == 0).count();
        let pairs: usize = self.writes.values().map(BTreeMap::len).sum();
        let mut worst: Vec<_> =
            self.writes.iter().map(|(kind, it)| (missed(it), kind)).filter(|it| it.0 > 0).collect();
        let struck = pairs - worst.iter().map(|it| it.0).sum::<usize>();
        let (reached, all) = (self.marks.len(), self.marks.len() + self.unreached.len());
        writeln!(
            f,
            "Reached: {reached} of {all} transitions, and {struck} of {pairs} pairs of a fault and a kind of write"
        )?;
        worst.sort_by_key(|it| std::cmp::Reverse(it.0));
        write_wrapped(
            f,
            "Least tried:",
            worst
                .iter()
                .take(NAMED)
                .map(|(count, kind)| format!("{kind} ({count} faults missing)")),
        )?;
        write_wrapped(f, "Never reached:", self.unreached.iter().cloned())
    }
}
