//! Faults that are drawn together. Each plot is a way in which controllers are known to go wrong,
//! and which independent faults would hardly ever line up for.

use std::time::Duration;

use super::{Fault, draw::Drawing};

/// How many writes of one kind a recurring fault hits.
const RECURRENCES: usize = 8;
/// How far back a successor's view may be. No watch lasts much longer.
const STALEST: Duration = Duration::from_secs(180);
/// Leases expire within this many seconds.
const VACANCY: u64 = 35;

impl Drawing<'_> {
    /// `None` if it has drawn no plot, or one that does not fit.
    pub(super) fn plot(&mut self) -> Option<()> {
        match self.rng.u8(..20) {
            0..6 => self.takeover(),
            6..9 => self.unheard_news(),
            9..12 => self.change_of_mind(),
            12 => self.recurring(),
            _ => None,
        }
    }

    /// The same trouble in one short stretch after another, which tries far more places for the cost of a run.
    pub(super) fn sweep(&mut self) -> Option<()> {
        let (theme, whole) = (self.rng.u8(..8), self.window.clone());
        let fault =
            self.any(if theme < 6 { Fault::holds_up_a_write } else { Fault::strikes_a_write })?;
        self.window = whole.start..whole.start;
        while self.window.end < whole.end {
            let length = if theme < 5 { self.rng.usize(4..=20) } else { self.rng.usize(2..=8) };
            self.window = self.window.end..whole.end.min(self.window.end + length);
            match theme {
                0..4 => self.takeover(),
                4 => self.unheard_news(),
                _ => self.beat_for(fault).and_then(|beat| {
                    self.add(fault, beat)?;
                    self.hide_landing(beat)
                }),
            };
        }
        Some(())
    }

    /// When all is done, the process is shown one past after another. A search of few runs needs this to see many.
    pub(super) fn time_travel(&mut self) -> Option<()> {
        let (fault, beat) =
            (self.any(|it| it == Fault::StaleRestart)?, self.window.clone().last()?);
        let stay = self.span(20..=20);
        for journey in 0..4 {
            let planned = self.add(fault, beat)?;
            (planned.delay, planned.lasts) = (stay * 2 * journey, stay);
        }
        Some(())
    }

    /// The leader goes at one write, its successor may be behind, and the recovery is disturbed too.
    fn takeover(&mut self) -> Option<()> {
        let fault = self.any(Fault::deposes)?;
        let (beat, absence) = (self.beat_for(fault)?, self.span(VACANCY..=90));
        let planned = self.add(fault, beat)?;
        planned.hits_bystander = false;
        if matches!(fault, Fault::Pause | Fault::Partition) {
            planned.lasts = absence;
        }
        self.hide_landing(beat);
        if self.rng.u8(..8) > 0 {
            self.blind_successor(beat);
        }
        if self.rng.u8(..4) == 0 {
            let delay = self.span(0..=VACANCY);
            self.add_news(beat, delay);
        }
        let next = self.rng.choice(&self.kinds).copied().filter(|it| *it != Fault::Revert);
        if let Some(next) = next.filter(|it| *it != Fault::LaggingWatch && self.rng.u8(..4) == 0) {
            let later_by = self.rng.u32(1..6);
            self.add(next, beat).into_iter().for_each(|it| it.later_by = later_by);
        }
        Some(())
    }

    /// Hides the last few changes of one resource from a standby, until it has led for a while. Half the
    /// time it hears of nothing else either, which shows up whatever it does not ask the server about.
    fn blind_successor(&mut self, beat: usize) -> Option<()> {
        let (fault, survey) = (self.any(Fault::stalls_a_watch)?, self.survey);
        let first =
            (self.window.start..=beat).find(|it| survey.time_between(*it, beat) < STALEST)?;
        // What the leader's last write brings about is news at the next beats.
        let recent = first + 1..beat + 3;
        let resource = self.busy_resource(recent.clone())?;
        let changes: Vec<_> =
            survey.changes[&resource].iter().filter(|it| recent.contains(it)).collect();
        let reach = self.rng.choice([1, 4, changes.len()])?.min(changes.len());
        let from = (changes[changes.len() - 1 - self.rng.usize(..reach)] - 1).min(beat);
        let lasts = survey.time_between(from, beat) + self.span(VACANCY + 5..=100);
        let target = self.rng.bool().then_some(resource);
        let planned = self.add_for(beat, fault, from, target)?;
        (planned.hits_bystander, planned.delay, planned.lasts) = (true, Duration::ZERO, lasts);
        Some(())
    }

    /// If the last fault has held up a write, whoever leads when it lands may not hear of that.
    fn hide_landing(&mut self, beat: usize) -> Option<()> {
        let delay = self.last().filter(|it| it.fault.holds_up_a_write())?.lasts;
        let fault = self.any(|it| it == Fault::DelayedWatch).filter(|_| self.rng.bool())?;
        let lead = Duration::from_secs(1) / self.survey.haste.unwrap_or(1);
        let planned = self.add(fault, beat)?;
        (planned.hits_bystander, planned.delay) = (false, delay.saturating_sub(lead));
        Some(())
    }

    /// The leader goes on with its work, and does not hear of something that bears on it.
    fn unheard_news(&mut self) -> Option<()> {
        let fault = self.any(Fault::stalls_a_watch)?;
        let beat = self.beat_for(fault)?;
        let delay = self.span(0..=3);
        let news = self.rng.bool().then(|| self.add_news(beat, delay)).flatten();
        let of_nodes = self.survey.changes.keys().find(|it| &***it == "nodes");
        for first in [true, false].into_iter().take(self.rng.usize(1..=2)) {
            let resource =
                match of_nodes.filter(|_| first && news.is_some_and(Fault::strikes_a_node)) {
                    Some(nodes) => nodes.clone(),
                    None => self.busy_resource(beat..beat + 8)?,
                };
            let lasts = if first { self.span(20..=120) } else { self.span(3..=30) };
            let planned = self.add_for(beat, fault, beat, Some(resource))?;
            (planned.hits_bystander, planned.delay, planned.lasts) = (false, Duration::ZERO, lasts);
        }
        Some(())
    }

    /// A write is held up, and by the time that it lands nobody wants it any more.
    fn change_of_mind(&mut self) -> Option<()> {
        let fault = self.any(Fault::holds_up_a_write)?;
        let beat = self.beat_for(fault)?;
        let can_undo = self.survey.undoable.is_some_and(|it| it < beat);
        let turn = self.any(|it| it == Fault::EarlyStep || (it == Fault::Revert && can_undo))?;
        let lasts = self.span(VACANCY..=120);
        self.add(fault, beat)?.lasts = lasts;
        self.add(turn, beat).map(drop)
    }

    /// One fault at every write of a class.
    fn recurring(&mut self) -> Option<()> {
        let fault = self.any(Fault::strikes_a_write)?;
        let mut beats = self.class_for(fault)?;
        self.rng.shuffle(&mut beats);
        beats.into_iter().take(RECURRENCES).try_for_each(|beat| self.add(fault, beat).map(drop))
    }

    /// Something happens to the cluster that is no process's doing.
    fn add_news(&mut self, beat: usize, delay: Duration) -> Option<Fault> {
        let fault = self.any(|it| it.strikes_a_node() || it == Fault::EarlyStep)?;
        self.add(fault, beat)?.delay = delay;
        Some(fault)
    }
}
