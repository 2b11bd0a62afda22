//! How often mere progress is reported: at once at first, and ever more rarely while work goes on.

use std::time::Duration;

use tokio::time::Instant;

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Pace {
    /// When the last report was made that had more to say than progress.
    began: Instant,
    /// Progress is kept back until then.
    pub(super) next: Instant,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), next: Instant::now() }
    }

    pub(super) fn note_report(&mut self, is_progress: bool) {
        let now = Instant::now();
        self.began = if is_progress { self.began } else { now };
        self.next = now + ((now - self.began) / 2).min(LONGEST_PAUSE);
    }
}
