//! Turning a seed into faults. It needs nothing but the run without faults, so a seed replays alone.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use fastrand::Rng;

use super::{Beat, Fault, Plan, Planned, Sort};
use crate::Sim;

const MOST_FAULTS: usize = 24;
/// How many beats after its checkpoint an episode's faults are placed in.
const EPISODE_BEATS: usize = 24;
/// How many writes of one kind a recurring fault hits.
const RECURRENCES: usize = 8;

/// Where faults can be placed.
pub(crate) struct Survey {
    pub(crate) beats: Vec<Beat>,
    /// Each beat's class: its kind, and for a write the mark that follows it. Classes are drawn
    /// evenly, so that a write which happens once is hit as often as a status.
    classes: Vec<Arc<str>>,
    /// The resources that a process watches and that change, the busier ones several times.
    watched: Vec<Arc<str>>,
    kinds: Vec<Fault>,
    /// The first beat at which a step can be taken back.
    undoable: Option<usize>,
}

/// A fault, the class of its beat, and its target.
pub(crate) type Shot = (Fault, Arc<str>, Option<Arc<str>>);

/// A plan, and what each of its faults is aimed at.
pub(crate) struct Drawn {
    pub(crate) plan: Plan,
    pub(crate) aims: Vec<Shot>,
}

struct Drawing<'a> {
    survey: &'a Survey,
    window: Range<usize>,
    /// A few kinds at a time go deeper than all kinds in every run.
    kinds: Vec<Fault>,
    rng: Rng,
    drawn: Drawn,
}

impl Survey {
    pub(crate) fn new(sim: &Sim, beats: Vec<Beat>, watched: Vec<Arc<str>>) -> Self {
        let class = |(index, beat): (usize, &Beat)| match beats.get(index + 1) {
            Some(next) if beat.sort.is_write() && next.sort == Sort::Mark => {
                format!("{} {}", beat.kind, next.kind).into()
            }
            _ => beat.kind.clone(),
        };
        let is_undoable =
            |it: &Beat| matches!(it.sort, Sort::Step(step) if sim.steps[step].1.undo.is_some());
        Self {
            classes: beats.iter().enumerate().map(class).collect(),
            undoable: beats.iter().position(is_undoable),
            kinds: sim.enabled_faults(),
            beats,
            watched,
        }
    }

    pub(crate) fn has_no_faults(&self) -> bool {
        self.kinds.is_empty()
    }

    pub(crate) fn run(&self, seed: u64) -> Drawn {
        self.draw(seed, 0..self.beats.len(), (4 + self.beats.len() / 6).min(MOST_FAULTS))
    }

    /// `checkpoints` are the beats after which there is one.
    pub(crate) fn episode(&self, seed: u64, checkpoints: &[usize]) -> Drawn {
        let first = Rng::with_seed(scrambled(!seed)).choice(checkpoints).copied().unwrap_or(0);
        let mut drawn =
            self.draw(seed, first + 1..self.beats.len().min(first + 1 + EPISODE_BEATS), 5);
        drawn.plan.from = self.beats.get(first).map(|it| it.cue.clone());
        drawn
    }

    fn draw(&self, seed: u64, window: Range<usize>, most: usize) -> Drawn {
        let (mut rng, mut kinds) = (Rng::with_seed(scrambled(seed)), self.kinds.clone());
        rng.shuffle(&mut kinds);
        kinds.truncate(rng.usize(1..=kinds.len().max(1)));
        let (wanted, drawn) =
            (rng.usize(1..=most), Drawn { plan: Plan::fault_free(seed), aims: Vec::new() });
        let mut drawing = Drawing { survey: self, window, kinds, rng, drawn };
        for _ in 0..wanted {
            match drawing.rng.u8(..10) {
                _ if drawing.drawn.aims.len() >= wanted => break,
                0..5 => drawing.single(),
                5..9 => drawing.takeover().or_else(|| drawing.single()),
                _ => drawing.recurring().or_else(|| drawing.single()),
            };
        }
        drawing.drawn.plan.faults.truncate(MOST_FAULTS);
        drawing.drawn.aims.truncate(MOST_FAULTS);
        drawing.drawn
    }
}

fn scrambled(seed: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes())
}

impl Drawing<'_> {
    fn single(&mut self) -> Option<()> {
        let fault = *self.rng.choice(&self.kinds)?;
        let landmarks = self
            .window
            .clone()
            .filter(|it| matches!(self.survey.beats[*it].sort, Sort::Step(_) | Sort::Rest));
        let landmarks: Vec<_> = landmarks.collect();
        let beat = match fault {
            Fault::Revert => self
                .rng
                .choice((self.survey.undoable? + 1).max(self.window.start)..self.window.end)?,
            // It needs a past to go back to.
            Fault::StaleRestart if self.rng.bool() => self.window.clone().last()?,
            _ if !fault.strikes_a_write() && !landmarks.is_empty() && self.rng.u8(..4) == 0 => {
                self.rng.choice(landmarks)?
            }
            _ => self.beat_for(fault)?,
        };
        self.add(fault, beat).map(drop)
    }

    /// The leader goes at one write, its successor may be behind, and the recovery is disturbed too.
    /// Independent faults would hardly ever line up like that.
    fn takeover(&mut self) -> Option<()> {
        let fault = self.any(Fault::deposes)?;
        let beat = self.beat_for(fault)?;
        let lasts = self.add(fault, beat)?.lasts;
        if let Some(blinding) = self.any(Fault::blinds).filter(|_| self.rng.u8(..4) > 0) {
            let reach = if self.rng.bool() { 6 } else { 30 };
            let (earlier, lasts) =
                (beat.saturating_sub(self.rng.usize(..reach)), self.span(45..=180));
            let planned = self.add(blinding, earlier.max(self.window.start))?;
            (planned.hits_bystander, planned.delay, planned.lasts) = (true, Duration::ZERO, lasts);
        }
        // Whoever leads by then does not see the write land.
        if fault == Fault::LateWrite
            && self.any(|it| it == Fault::DelayedWatch).is_some()
            && self.rng.bool()
        {
            let planned = self.add(Fault::DelayedWatch, beat)?;
            (planned.hits_bystander, planned.target, planned.delay) =
                (false, None, lasts.saturating_sub(Duration::from_secs(1)));
        }
        // The successor no longer wants what the leader was about to do.
        if let Some(turn) = self.any(|it| it == Fault::EarlyStep).filter(|_| self.rng.u8(..3) == 0)
        {
            self.add(turn, beat)?;
        }
        let next = self.rng.choice(&self.kinds).copied().filter(|it| *it != Fault::Revert);
        if let Some(next) = next.filter(|_| self.rng.bool()) {
            let later_by = self.rng.u32(1..6);
            self.add(next, beat)?.later_by = later_by;
        }
        Some(())
    }

    /// One fault at every write of a class.
    fn recurring(&mut self) -> Option<()> {
        let fault = self.any(Fault::strikes_a_write)?;
        let mut beats = self.class_for(fault)?;
        self.rng.shuffle(&mut beats);
        beats.into_iter().take(RECURRENCES).try_for_each(|beat| self.add(fault, beat).map(drop))
    }

    fn any(&mut self, is_fit: fn(Fault) -> bool) -> Option<Fault> {
        self.rng
            .choice(self.survey.kinds.iter().copied().filter(|it| is_fit(*it)).collect::<Vec<_>>())
    }

    fn class_for(&mut self, fault: Fault) -> Option<Vec<usize>> {
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        let sort = |beat: &usize| self.survey.beats[*beat].sort;
        for beat in self.window.clone().filter(|it| sort(it) != Sort::Mark && fault.fits(sort(it)))
        {
            classes.entry(&self.survey.classes[beat]).or_default().push(beat);
        }
        self.rng.choice(classes.into_values())
    }

    fn beat_for(&mut self, fault: Fault) -> Option<usize> {
        let beats = self.class_for(fault)?;
        self.rng.choice(beats)
    }

    fn span(&mut self, seconds: std::ops::RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(seconds.start() * 10..=seconds.end() * 10) * 100)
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

    fn add(&mut self, fault: Fault, beat: usize) -> Option<&mut Planned> {
        if fault.strikes_once() && self.drawn.plan.faults.iter().any(|it| it.fault == fault) {
            return None;
        }
        let mut planned = Planned::at(fault, self.survey.beats[beat].cue.clone());
        (planned.lasts, planned.dice) = (self.length(fault), self.rng.u32(..1_000_000));
        if !fault.strikes_a_write() {
            planned.hits_bystander = self.rng.u8(..5) == 0;
            planned.delay = if self.rng.bool() { Duration::ZERO } else { self.span(0..=6) };
        }
        let is_about_one = fault == Fault::LaggingWatch || self.rng.u8(..4) > 0;
        if is_about_one && (fault.blinds() || fault == Fault::DroppedWatch) {
            planned.target = self.rng.choice(&self.survey.watched).cloned();
        }
        self.drawn.aims.push((fault, self.survey.classes[beat].clone(), planned.target.clone()));
        self.drawn.plan.faults.push(planned);
        self.drawn.plan.faults.last_mut()
    }
}
