//! A world's random choices.

use std::collections::BTreeMap;

use fastrand::Rng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Each range of delays is drawn from a stream of its own. One more request then changes the
/// latency of later requests, and not how long every pod takes to start.
pub(crate) struct Dice {
    seed: u64,
    delays: BTreeMap<(u64, u64), Rng>,
    pub(crate) other: Rng,
}

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, delays: BTreeMap::new(), other: Rng::with_seed(seed) }
    }

    pub(super) fn between(&mut self, first: u64, last: u64) -> u64 {
        let fresh = || {
            Rng::with_seed(xxh3_64_with_seed(
                [first, last].map(u64::to_le_bytes).as_flattened(),
                self.seed,
            ))
        };
        self.delays.entry((first, last)).or_insert_with(fresh).u64(first..=last.max(first))
    }
}
