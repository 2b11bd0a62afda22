//! Steering a search towards what it has not reached.
//!
//! It only chooses among seeds, each of which stands for its plan alone. So any run can be replayed
//! without those that came before it.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    faults::{Drawn, Shot},
    run::Outcome,
};

/// The candidates for seed `n` are `n` plus the multiples of this.
const STRIDE: u64 = 10_000_000_000;
const CANDIDATES: u64 = 24;
/// So many runs go by their plain seeds.
const UNSTEERED: usize = 8;
/// What fewer runs than this have reached is rare.
const RARE: u32 = 3;

#[derive(Default)]
pub(super) struct Aim {
    /// How well each fault has been tried at each class of beat, and on each target.
    tried: BTreeMap<Shot, u32>,
    /// How many runs have reached each mark and each kind of write.
    reached: BTreeMap<Arc<str>, u32>,
    chosen: usize,
}

impl Aim {
    pub(super) fn choose(&mut self, seed: u64, draw: impl Fn(u64) -> Drawn) -> Drawn {
        self.chosen += 1;
        let others = (1..CANDIDATES)
            .filter(|_| self.chosen > UNSTEERED)
            .map(|it| draw(seed.wrapping_add(it * STRIDE)));
        let best = others.fold(draw(seed), |best, it| {
            if self.promise(&it) > self.promise(&best) { it } else { best }
        });
        best.aims.iter().for_each(|aim| *self.tried.entry(aim.clone()).or_default() += 2);
        best
    }

    /// What is new in a plan, for what it costs.
    fn promise(&self, drawn: &Drawn) -> usize {
        let novelty = |aim| 1_000_000 / (1 + self.tried.get(aim).copied().unwrap_or(0) as usize);
        let mut aims: Vec<_> = drawn.aims.iter().collect();
        aims.sort();
        aims.dedup();
        aims.into_iter().map(novelty).sum::<usize>() / (4 + drawn.aims.len())
    }

    /// A fault that missed is worth another try, and so are those of a run that got somewhere rare.
    pub(super) fn learn(&mut self, aims: &[Shot], outcome: &Outcome) {
        let mut kinds: Vec<_> = outcome.beats.iter().map(|it| &it.kind).collect();
        kinds.sort();
        kinds.dedup();
        let mut is_rare = false;
        for kind in kinds {
            let runs = self.reached.entry(kind.clone()).or_default();
            *runs += 1;
            is_rare |= *runs <= RARE;
        }
        for (index, aim) in aims.iter().enumerate() {
            let has_struck = outcome.fired.iter().any(|it| it.index == index);
            let credit = if has_struck { 2 * u32::from(is_rare) } else { 1 };
            self.tried.entry(aim.clone()).and_modify(|it| *it = it.saturating_sub(credit));
        }
    }
}
