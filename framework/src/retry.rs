//! Backing off.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// The delay before the next try after `failures` in a row: doubling from 100 ms, up to `longest`.
pub(crate) fn retry_delay(failures: u32, longest: Duration, seed: u64) -> Duration {
    // Jitter adds up to as much again.
    let delays = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(longest / 2)
        .without_max_times()
        .with_jitter()
        .with_jitter_seed(seed);
    let delay = delays.build().nth(failures.clamp(1, 20) as usize - 1).unwrap_or(longest);
    Duration::from_millis(delay.min(longest).as_millis() as u64)
}
