//! A process's clocks, which need not agree with the world's.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::{Moment, time::EPOCH};

/// How a machine's clock is wrong.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flaw {
    pub(crate) ahead_millis: i64,
    /// How many milliseconds it gains in a second.
    pub(crate) gain: i64,
}

impl Flaw {
    pub(crate) fn offset(rng: &mut fastrand::Rng) -> i64 {
        rng.i64(-600_000..=600_000)
    }

    pub(crate) fn random(rng: &mut fastrand::Rng) -> Self {
        Self { ahead_millis: Self::offset(rng), gain: rng.i64(-100..=100) }
    }
}

/// It reads the clock of the runtime that it is used in.
pub(crate) struct Clock {
    /// One instant, on the world's clock and on the runtime's.
    set: (Moment, Instant),
    flaw: Flaw,
}

impl Clock {
    pub(crate) fn new(now: Moment, flaw: Flaw) -> Self {
        Self { set: (now, Instant::now()), flaw }
    }

    fn ticks_a_second(&self) -> u64 {
        1000_u64.saturating_add_signed(self.flaw.gain)
    }

    /// The world's time.
    pub(crate) fn now(&self) -> Moment {
        self.set.0
            + Duration::from_millis(
                self.set.1.elapsed().as_millis() as u64 * 1000 / self.ticks_a_second(),
            )
    }

    /// What the runtime's clock shows at that moment of the world's.
    pub(crate) fn instant_of(&self, moment: Moment) -> Instant {
        let millis = moment.since(self.set.0).as_millis() as u64;
        self.set.1 + Duration::from_millis((millis * self.ticks_a_second()).div_ceil(1000))
    }

    pub(crate) fn wall_time(&self) -> SystemTime {
        let millis = (self.now().millis() as i64).saturating_add(self.flaw.ahead_millis);
        EPOCH.saturating_add(jiff::SignedDuration::from_millis(millis)).unwrap_or(EPOCH).into()
    }
}
