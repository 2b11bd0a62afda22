//! What a process remembers of one workload between passes.

use std::time::Duration;

use tokio::time::Instant;

/// Writing the same entries this often is a fight. An undo or a replace now and then is none.
const FREE_WRITES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(300);
/// Entries that have stayed for this long are no longer contested.
const PEACE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct History {
    /// The mark under which it was last seen healthy: whatever ails it since is not our doing.
    pub(super) proven: Option<String>,
    /// The entries that were last written, how often in a row, and when the next write is due.
    streak: Option<(u32, u32, Instant)>,
}

impl History {
    pub(super) fn wrote(&mut self, stamp: u32) {
        let now = Instant::now();
        let earlier = self.streak.filter(|(last, _, due)| *last == stamp && now < *due + PEACE);
        let count = earlier.map_or(0, |(_, count, _)| count) + 1;
        let pause = count
            .checked_sub(FREE_WRITES)
            .map_or(Duration::ZERO, |over| FIRST_PAUSE * (1 << over.min(8)));
        self.streak = Some((stamp, count, now + pause));
    }

    /// How much longer to hold back these entries, if at all.
    pub(super) fn pause(&self, stamp: u32) -> Option<Duration> {
        let (_, _, due) = self.streak.filter(|(last, ..)| *last == stamp)?;
        Some(due.saturating_duration_since(Instant::now())).filter(|left| !left.is_zero())
    }
}
