//! Turning a seed into faults. It needs nothing but the run without faults, so a seed replays alone.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use fastrand::Rng;

use super::{Fault, Plan, Planned, Sort, Survey};

const MOST_FAULTS: usize = 24;
const MOST_IN_A_SWEEP: usize = 100;
const MOST_IN_AN_EPISODE: usize = 6;
const MOST_IN_REAL_TIME: usize = 6;
/// How many beats after its checkpoint an episode's faults are placed in.
const EPISODE_BEATS: usize = 24;

/// A fault, the class of the beat that it is meant for, and its target.
pub(crate) type Shot = (Fault, Arc<str>, Option<Arc<str>>);

/// A plan, and what each of its faults is aimed at.
pub(crate) struct Drawn {
    pub(crate) plan: Plan,
    pub(crate) aims: Vec<Shot>,
}

pub(super) struct Drawing<'a> {
    pub(super) survey: &'a Survey,
    pub(super) window: Range<usize>,
    /// A few kinds at a time go deeper than all kinds in every run.
    pub(super) kinds: Vec<Fault>,
    pub(super) rng: Rng,
    drawn: Drawn,
}

impl Survey {
    pub(crate) fn run(&self, seed: u64) -> Drawn {
        let mut drawing = Drawing::new(self, seed, 0..self.beats.len());
        if self.haste.is_some() {
            let travels = drawing.rng.u8(..8) == 0 && drawing.time_travel().is_some();
            return if travels {
                drawing.finish(MOST_IN_REAL_TIME)
            } else {
                drawing.scatter(MOST_IN_REAL_TIME)
            };
        }
        // By its last digits, so that steering leaves the share of sweeps as it is.
        if scrambled(seed % 1_000_000).is_multiple_of(4) && drawing.sweep().is_some() {
            return drawing.finish(MOST_IN_A_SWEEP);
        }
        drawing.scatter((4 + self.beats.len() / 6).min(MOST_FAULTS))
    }

    /// `checkpoints` are the beats after which there is one.
    pub(crate) fn episode(&self, seed: u64, checkpoints: &[usize]) -> Drawn {
        let first = Rng::with_seed(scrambled(!seed)).choice(checkpoints).copied().unwrap_or(0);
        let window = first + 1..self.beats.len().min(first + 1 + EPISODE_BEATS);
        let mut drawn = Drawing::new(self, seed, window).scatter(MOST_IN_AN_EPISODE);
        drawn.plan.from = self.beats.get(first).map(|it| it.cue.clone());
        drawn
    }
}

fn scrambled(seed: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes())
}

impl<'a> Drawing<'a> {
    fn new(survey: &'a Survey, seed: u64, window: Range<usize>) -> Self {
        let (mut rng, mut kinds) = (Rng::with_seed(scrambled(seed)), survey.kinds.clone());
        rng.shuffle(&mut kinds);
        kinds.truncate(rng.usize(1..=kinds.len().max(1)));
        Self {
            survey,
            window,
            kinds,
            rng,
            drawn: Drawn { plan: Plan::fault_free(seed), aims: Vec::new() },
        }
    }

    /// Up to about so many faults, alone and in plots, anywhere in the window.
    fn scatter(mut self, most: usize) -> Drawn {
        let wanted = self.rng.usize(1..=most);
        for _ in 0..wanted {
            if self.drawn.aims.len() < wanted {
                self.plot().or_else(|| self.single());
            }
        }
        self.finish(MOST_FAULTS)
    }

    /// In a long run that would have too many, they start at any point.
    fn finish(mut self, most: usize) -> Drawn {
        let first = self.rng.usize(..=self.drawn.aims.len().saturating_sub(most));
        let Drawn { mut plan, aims } = self.drawn;
        plan.faults = plan.faults.into_iter().skip(first).take(most).collect();
        Drawn { plan, aims: aims.into_iter().skip(first).take(most).collect() }
    }

    fn single(&mut self) -> Option<()> {
        let fault = *self.rng.choice(&self.kinds)?;
        let beat = match fault {
            Fault::Revert => self
                .rng
                .choice((self.survey.undoable? + 1).max(self.window.start)..self.window.end)?,
            // It needs a past to go back to.
            Fault::StaleRestart if self.rng.bool() => self.window.clone().last()?,
            _ => self.beat_for(fault)?,
        };
        let is_about_one = fault == Fault::LaggingWatch || self.rng.u8(..4) > 0;
        let target = match is_about_one && (fault.blinds() || fault == Fault::DroppedWatch) {
            true => self.busy_resource(beat..beat + EPISODE_BEATS),
            false => None,
        };
        self.add_for(beat, fault, beat, target).map(drop)
    }

    pub(super) fn any(&mut self, is_fit: impl Fn(Fault) -> bool) -> Option<Fault> {
        self.rng
            .choice(self.survey.kinds.iter().copied().filter(|it| is_fit(*it)).collect::<Vec<_>>())
    }

    /// A watched resource that changes at these beats; the more often, the likelier.
    pub(super) fn busy_resource(&mut self, beats: Range<usize>) -> Option<Arc<str>> {
        let tickets = self.survey.changes.iter().flat_map(|(resource, changes)| {
            std::iter::repeat_n(
                resource,
                changes.iter().filter(|it| beats.contains(it)).count().isqrt(),
            )
        });
        self.rng.choice(tickets.collect::<Vec<_>>()).cloned()
    }

    pub(super) fn class_for(&mut self, fault: Fault) -> Option<Vec<usize>> {
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        let sort = |beat: &usize| self.survey.beats[*beat].sort;
        for beat in self.window.clone().filter(|it| sort(it) != Sort::Mark && fault.fits(sort(it)))
        {
            classes.entry(&self.survey.classes[beat]).or_default().push(beat);
        }
        self.rng.choice(classes.into_values())
    }

    /// What the scenario itself does is aimed at more often than any one kind of write.
    pub(super) fn beat_for(&mut self, fault: Fault) -> Option<usize> {
        let is_landmark = |it: &usize| {
            matches!(self.survey.beats[*it].sort, Sort::Step(_) | Sort::Rest)
                && !fault.strikes_a_write()
        };
        let landmarks: Vec<_> = self.window.clone().filter(is_landmark).collect();
        let beats = if !landmarks.is_empty() && self.rng.u8(..4) == 0 {
            landmarks
        } else {
            self.class_for(fault)?
        };
        self.rng.choice(beats)
    }

    pub(super) fn span(&mut self, seconds: std::ops::RangeInclusive<u64>) -> Duration {
        Duration::from_millis(
            self.rng.u64(seconds.start() * 10..=seconds.end() * 10) * 100
                / u64::from(self.survey.haste.unwrap_or(1)),
        )
    }

    /// Short troubles are the common ones, and long ones outlast leases and timeouts.
    fn length(&mut self, fault: Fault) -> Duration {
        use Fault::*;
        let longest = match (fault, self.rng.u8(..10)) {
            (
                Crash | CrashBeforeWrite | CrashAfterWrite | LostReply | Conflict | Throttling
                | ServerError,
                _,
            )
            | (
                DroppedWatch | Compaction | ClockSkew | UnequalClocks | NodeJoin | NodeRemoval
                | Revert | EarlyStep | Custom(_),
                _,
            ) => return Duration::ZERO,
            (LateWrite | Timeout, 9) => 600,
            (LateWrite | Timeout, 3..) | (Pause, _) => 120,
            (_, 5..) => 90,
            _ => 15,
        };
        self.span(1..=longest)
    }

    pub(super) fn last(&self) -> Option<&Planned> {
        self.drawn.plan.faults.last()
    }

    pub(super) fn add(&mut self, fault: Fault, beat: usize) -> Option<&mut Planned> {
        self.add_for(beat, fault, beat, None)
    }

    /// Adds a fault at one beat, for the sake of what happens at another.
    pub(super) fn add_for(
        &mut self,
        aim: usize,
        fault: Fault,
        beat: usize,
        target: Option<Arc<str>>,
    ) -> Option<&mut Planned> {
        if fault.strikes_once() && self.drawn.plan.faults.iter().any(|it| it.fault == fault) {
            return None;
        }
        let mut planned = Planned::at(fault, self.survey.beats[beat].cue.clone());
        (planned.lasts, planned.dice) = (self.length(fault), self.rng.u32(..1_000_000));
        if !fault.strikes_a_write() {
            planned.hits_bystander = self.rng.u8(..5) == 0;
            planned.delay = if self.rng.bool() { Duration::ZERO } else { self.span(0..=6) };
        }
        self.drawn.aims.push((fault, self.survey.classes[aim].clone(), target.clone()));
        self.drawn.plan.faults.push(Planned { target, ..planned });
        self.drawn.plan.faults.last_mut()
    }
}
