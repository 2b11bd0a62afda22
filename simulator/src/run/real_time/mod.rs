//! Runs with external programs. Their clocks cannot be set, so the world keeps pace with the real one.

mod leases;
mod log;
mod outsiders;
mod rests;

use std::{
    sync::mpsc::{self, Receiver, Sender},
    time::{Duration, Instant},
};

use self::log::Log;
pub(super) use self::{leases::Holders, log::Secrets};
use super::Run;
use crate::{
    Moment,
    oracles::{Baseline, Footprint, Rest},
    process::child::News,
};

/// What a run does with the baseline, each time that it comes to rest.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    /// Adds to it.
    Reference,
    /// Adds to it, before and after restarting the processes.
    RestartedReference,
    /// Is compared with it.
    Trial,
}

/// News, and the member and life that it is from.
type Letter = (usize, usize, News);

pub(super) struct RealTime<'a> {
    pub(super) epoch: jiff::Timestamp,
    began: Instant,
    post: Sender<Letter>,
    inbox: Receiver<Letter>,
    log: Log,
    /// When a program last showed that it is still starting.
    stirred: Moment,
    baseline: &'a Baseline,
    part: Part,
    /// A step that has replaced processes since the last rest, and the first entry after it.
    pub(super) suspect: Option<(usize, usize)>,
    /// How many entries the journal had at the last rest.
    rested_at: Option<usize>,
    pub(super) last_rest: Option<(Rest, Footprint)>,
    pub(super) needed_a_restart: bool,
}

impl<'a> RealTime<'a> {
    #[expect(
        clippy::disallowed_methods,
        reason = "this is the one kind of run that follows the real clock"
    )]
    pub(super) fn new(baseline: &'a Baseline, part: Part) -> Self {
        let (post, inbox) = mpsc::channel();
        Self {
            epoch: jiff::Timestamp::now(),
            began: Instant::now(),
            post,
            inbox,
            log: Log::default(),
            stirred: Moment::START,
            baseline,
            part,
            suspect: None,
            rested_at: None,
            last_rest: None,
            needed_a_restart: false,
        }
    }

    fn now(&self) -> Moment {
        Moment::START + self.began.elapsed()
    }

    fn until(&self, moment: Moment) -> Duration {
        moment.elapsed().saturating_sub(self.began.elapsed())
    }
}

impl Run<'_> {
    /// In real time, waits for `horizon`. Returns whether an external program did something first.
    pub(super) fn wait_for_news(&mut self, horizon: Moment) -> bool {
        let letter = self.real_time.as_ref().and_then(|it| {
            // What is overdue goes first, or a talkative program would stop the world.
            let wait = Some(it.until(horizon)).filter(|wait| !wait.is_zero())?;
            Some((it.inbox.recv_timeout(wait).ok()?, it.now()))
        });
        letter
            .map(|((member, life, news), at)| self.at(at, move |run| run.hear(member, life, news)))
            .is_some()
    }
}
