//! Counting a run's events, and firing the faults that are tied to them.

use std::time::Duration;

use super::{Run, wording::Words};
use crate::{
    Fault,
    faults::{Beat, Planned, Sort},
    world::journal::Event,
};

/// A fault that is due, with the cue at which it has become so.
#[derive(Clone)]
pub(crate) struct Strike {
    /// Its place in the plan.
    pub(crate) index: usize,
    pub(crate) planned: Planned,
    /// The kind of that beat, if it was a write.
    pub(crate) write: Option<std::sync::Arc<str>>,
}

impl Strike {
    pub(super) fn dice(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.planned.dice.into())
    }
}

impl Run<'_> {
    /// Counts a beat and fires its faults. One that takes the write over is returned.
    pub(super) fn beat(&mut self, sort: Sort, words: Words) -> Option<Strike> {
        if self.closing {
            return None;
        }
        let beat = Beat {
            cue: self.cues.count(words.event.into(), sort),
            sort,
            kind: words.kind.into(),
            at: self.world.now(),
            news: std::mem::take(&mut self.world.watches.news),
        };
        self.pasts.push(self.world.server.store.version());
        let (mut due, mut on_write) = (Vec::new(), None);
        self.waiting.retain_mut(|(index, countdown)| {
            let planned = &self.plan.faults[*index];
            let is_taken = planned.fault.strikes_a_write() && on_write.is_some();
            if !countdown.hears(&beat) || !planned.fault.fits(sort) || is_taken {
                return true;
            }
            let planned = Planned { cue: beat.cue.clone(), later_by: 0, ..planned.clone() };
            let strike = Strike {
                index: *index,
                planned,
                write: sort.is_write().then(|| beat.kind.clone()),
            };
            match strike.planned.fault.strikes_a_write() {
                true => on_write = Some(strike),
                false => due.push(strike),
            }
            false
        });
        self.beats.push(beat);
        for strike in due {
            self.in_flight_until =
                self.in_flight_until.max(self.world.now() + strike.planned.delay);
            match strike.planned.delay {
                Duration::ZERO => self.strike(strike),
                delay => self.after(delay, move |run| run.strike(strike)),
            }
        }
        on_write
    }

    /// Records that a fault has struck.
    pub(super) fn tell(&mut self, strike: Strike, lane: &str, text: String) {
        let lands_late = matches!(strike.planned.fault, Fault::LateWrite | Fault::Timeout);
        self.stay_busy(if lands_late { Duration::ZERO } else { strike.planned.lasts });
        self.fired.push(strike);
        self.world.record(lane, Event::Fault(text));
    }
}

pub(super) fn seconds(span: Duration) -> String {
    format!("{:.1}s", span.as_secs_f64())
}
