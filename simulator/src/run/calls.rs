//! The way from the API server to a process's webhook, and back.

use super::{Run, beats::seconds};
use crate::{
    Fault, Moment,
    api::calls::{Call, Reply},
    faults::Planned,
    world::journal::Event,
};

/// The faults that lie on that way.
#[derive(Default)]
pub(super) struct Calls {
    pub(super) were_made: bool,
    /// Until then, one call in so many fails.
    failing: (Moment, u32),
    slow_until: Moment,
}

impl Run<'_> {
    pub(super) fn strike_webhooks(
        &mut self,
        planned: &Planned,
        dice: &mut fastrand::Rng,
    ) -> String {
        let (until, span) = (self.world.now() + planned.lasts, seconds(planned.lasts));
        if planned.fault == Fault::SlowWebhook {
            self.calls.slow_until = until;
            return format!("for {span} webhooks are slow");
        }
        self.calls.failing = (until, dice.u32(1..=2));
        let share = if self.calls.failing.1 == 1 { "every" } else { "about every other" };
        format!("for {span} {share} call to a webhook fails")
    }

    pub(super) fn make_calls(&mut self) {
        for call in self.world.server.calls.take_unmade() {
            let (now, timeout) = (self.world.now(), call.timeout);
            self.calls.were_made = true;
            let latency = match now < self.calls.slow_until {
                true => self.world.delay(1..=timeout.as_millis() as u64 * 2),
                false => self.world.delay(1..=3),
            };
            let unanswered = call.clone();
            self.after(timeout, move |run| run.fail(&unanswered, "context deadline exceeded"));
            self.after(latency, move |run| run.pass_on(call));
        }
    }

    /// To any replica that listens, as a Service would. One that is frozen or cut off never answers.
    fn pass_on(&mut self, call: Call) {
        let (now, (failing_until, one_in)) = (self.world.now(), self.calls.failing);
        if now < failing_until && self.world.dice.other.u32(..one_in) == 0 {
            return self.fail(&call, "connection reset by peer");
        }
        let listening = self.members.iter().filter_map(|member| {
            Some((member.instance.as_ref().filter(|it| it.listens_for(&call))?, &member.link))
        });
        match self.world.dice.other.choice(listening.collect::<Vec<_>>()) {
            Some((_, link)) if now < link.cut_until => {}
            Some((instance, _)) => instance.take(call),
            None => self.fail(&call, "no endpoints available"),
        }
    }

    fn fail(&mut self, call: &Call, why: &str) {
        self.note_reply(call, Err(format!("failed to call webhook: {why}")));
    }

    pub(super) fn note_reply(&mut self, call: &Call, reply: Reply) {
        let failure = reply.as_ref().err().cloned();
        if !self.world.server.calls.note_reply(call, reply) {
            return;
        }
        if let Some(why) = failure {
            let text = format!("{}: {why}", call.url.path());
            // Retries would crowd all else out.
            if !matches!(self.world.journal.entries.last(), Some(it) if matches!(&it.event, Event::Refusal(last) if *last == text))
            {
                self.world.record("", Event::Refusal(text));
            }
        }
        self.world.resume_watches();
        for (flight, then) in std::mem::take(&mut self.suspended) {
            self.land(flight, then);
        }
    }
}
