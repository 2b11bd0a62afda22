//! When a workload gets a change of its proxy, and for how long it then holds a slot.

use std::time::{Duration, Instant};

/// A write that has not been needed again for this long has ended its streak.
const PEACE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Health {
    /// Every pod is current and available.
    Sound,
    /// Its pods are being replaced, or have not come up.
    Rolling,
    /// Its rollout is over, but some pod has failed since.
    Degraded,
    /// Changing it restarts nothing.
    Idle,
}

#[derive(Clone, Copy)]
pub(crate) struct WorkloadFacts<'a> {
    pub(crate) health: Health,
    /// Its annotation that names the last change which found it healthy.
    pub(crate) was_healthy: Option<&'a str>,
    pub(crate) is_opted_in: bool,
    /// It has just been made, and has no entry of ours.
    pub(crate) is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pacing {
    /// It has nothing to lose by a restart, or its owner has asked for one.
    AtOnce,
    Queued,
    /// It holds a slot for an earlier change. A correction waits for nobody.
    InFlight,
}

/// What a process remembers of one workload between passes.
#[derive(Default)]
pub(crate) struct History {
    /// The change after which it was last seen at rest. Whatever ails it since is not our doing.
    survived: Option<String>,
}

/// The same write, needed again and again: what it was, how often, and when the next is due. From the
/// `FREE`th on, each is followed by a pause that begins at so many seconds, and doubles.
#[derive(Default)]
pub(crate) struct Streak<const FREE: u32, const SECONDS: u64>(Option<(u32, u32, Instant)>);

/// Writing the same entries three times is a fight. An undo or a replace now and then is none.
pub(crate) type Fight = Streak<3, 300>;
/// Pods that miss the webhook once more are likely to do so for a while.
pub(crate) type Misses = Streak<1, 30>;

impl History {
    pub(crate) fn pacing(&mut self, facts: WorkloadFacts) -> Pacing {
        let is_over =
            facts.health != Health::Rolling || self.survived.as_deref() == facts.was_healthy;
        self.survived = facts.was_healthy.filter(|_| is_over).map(String::from);
        if facts.was_healthy.is_some() && !is_over {
            Pacing::InFlight
        } else if facts.is_opted_in && facts.health == Health::Sound && !facts.is_new {
            Pacing::Queued
        } else {
            Pacing::AtOnce
        }
    }
}

impl<const FREE: u32, const SECONDS: u64> Streak<FREE, SECONDS> {
    pub(crate) fn wrote(&mut self, stamp: u32, now: Instant) {
        let earlier = self.0.filter(|(last, _, due)| *last == stamp && now < *due + PEACE);
        let count = earlier.map_or(0, |(_, count, _)| count) + 1;
        let over = count.checked_sub(FREE);
        let pause = over.map_or(Duration::ZERO, |over| Duration::from_secs(SECONDS << over.min(8)));
        self.0 = Some((stamp, count, now + pause));
    }

    /// How much longer to hold this write back, if at all.
    pub(crate) fn pause(&self, stamp: u32, now: Instant) -> Option<Duration> {
        let (_, _, due) = self.0.filter(|(last, ..)| *last == stamp)?;
        Some(due.saturating_duration_since(now)).filter(|left| !left.is_zero())
    }
}

impl Pacing {
    /// The annotation `was-healthy` after this pass. `restart` names the change, if the pods
    /// restart. Otherwise the annotation stays while it can mislead nobody, which saves a write.
    pub(crate) fn annotation(
        self,
        facts: WorkloadFacts,
        restart: Option<String>,
        has_entries: bool,
    ) -> Option<String> {
        let stays = self == Self::InFlight || (facts.health != Health::Rolling && has_entries);
        match restart {
            Some(change) => (self != Self::AtOnce).then_some(change),
            None => facts.was_healthy.filter(|_| stays).map(String::from),
        }
    }
}
