//! The faults that take one write over.

use std::{io, time::Duration};

use super::{
    Run,
    beats::{Strike, seconds},
    network::Flight,
    running::Running,
    wording::Words,
};
use crate::{Fault, faults::Sort, process::Call, world::journal::Event};

/// After this long the server answers 504, and lets the write go on.
const SERVER_PATIENCE: Duration = Duration::from_secs(34);

impl<'a> Run<'a> {
    /// Makes a write to a model.
    pub(super) fn effect(&mut self, member: usize, what: &str, call: Call) {
        self.leader = member;
        let words = Words {
            event: format!("{}: {what}", self.members[member].role.group),
            kind: what.into(),
        };
        let Some(strike) = self.beat(Sort::Effect, words) else { return call(&mut self.world) };
        let (fault, lasts, name) =
            (strike.planned.fault, strike.planned.lasts, self.name_of(member));
        if fault == Fault::Pause {
            self.tell(
                strike,
                &name,
                format!("is frozen for {} as it begins {what}", seconds(lasts)),
            );
            return self.freeze(member, lasts, |run| call(&mut run.world));
        }
        let lands = fault == Fault::CrashAfterWrite;
        if lands {
            call(&mut self.world);
        }
        self.tell(
            strike,
            &name,
            format!("crashes {} {what}", if lands { "after" } else { "before" }),
        );
        self.crash(member);
    }

    pub(super) fn strike_write(&mut self, strike: Strike, mut flight: Flight) {
        let (member, write, mut dice) = (flight.member, flight.describe(), strike.dice());
        let (fault, lasts, repeats, landing) =
            (strike.planned.fault, strike.planned.lasts, dice.u32(..5), dice.u8(..4));
        let waits = if landing < 2 { lasts } else { lasts / 2 }.min(SERVER_PATIENCE);
        let text = match fault {
            Fault::CrashBeforeWrite => format!("crashes before {write}"),
            Fault::CrashAfterWrite => format!("crashes after {write}"),
            Fault::LateWrite => format!("crashes; its {write} lands {} later", seconds(lasts)),
            Fault::LostReply => format!("never gets the reply to {write}"),
            Fault::Conflict => format!("gets 409 for {write}"),
            Fault::Throttling => format!("gets 429 for {write} and {repeats} more"),
            Fault::ServerError => format!("gets 500 for {write} and {repeats} more"),
            Fault::Timeout => {
                let fate = ["never lands", "has landed"]
                    .get(usize::from(landing))
                    .map_or(format!("lands after {}", seconds(lasts)), |it| (*it).into());
                format!("waits {} for {write}, then gets 504; it {fate}", seconds(waits))
            }
            _ => format!("is frozen for {} as it sends {write}", seconds(lasts)),
        };
        self.tell(strike, &self.name_of(member), text);
        flight.timing.is_in_doubt |=
            matches!(fault, Fault::LateWrite | Fault::LostReply | Fault::Timeout | Fault::Pause);
        match fault {
            Fault::CrashBeforeWrite => self.crash(member),
            Fault::CrashAfterWrite => self.land(flight, |run, flight, _| run.crash(flight.member)),
            Fault::LateWrite => {
                self.crash(member);
                self.land_after(lasts, &flight);
            }
            Fault::LostReply => {
                self.land(flight, |_, flight, _| flight.fail(io::ErrorKind::ConnectionReset))
            }
            Fault::Conflict => flight.refuse(fault),
            Fault::Throttling | Fault::ServerError => {
                self.members[member].link.failing = Some((repeats, fault));
                flight.refuse(fault);
            }
            Fault::Timeout => {
                match landing {
                    0 => {}
                    1 => self.land(flight.unanswered(), |_, _, _| {}),
                    _ => self.land_after(lasts, &flight),
                }
                self.stay_busy(waits);
                self.after(waits, move |_| flight.refuse(fault));
            }
            _ => {
                let restores = self.restores;
                self.freeze(member, lasts, move |run| match run.restores == restores {
                    true => run.deliver(flight),
                    false => flight.fail(io::ErrorKind::ConnectionReset),
                });
            }
        }
    }

    /// No request outlives the server that it was sent to.
    fn land_after(&mut self, delay: Duration, flight: &Flight) {
        self.in_flight_until = self.in_flight_until.max(self.world.now() + delay);
        let (restores, flight) = (self.restores, flight.unanswered());
        self.after(delay, move |run| {
            if run.restores == restores {
                run.land(flight, |_, _, _| {});
            }
        });
    }

    fn freeze(&mut self, index: usize, lasts: Duration, on_waking: impl FnOnce(&mut Self) + 'a) {
        let (now, member) = (self.world.now(), &mut self.members[index]);
        member.paused = true;
        member.instance.iter().for_each(Running::freeze);
        member.link.go_blind(now, now + lasts);
        self.after(lasts, move |run| {
            let (now, member) = (run.world.now(), &mut run.members[index]);
            if let (true, Some(instance)) =
                (std::mem::take(&mut member.paused), &mut member.instance)
            {
                instance.thaw(now);
                run.world.record(&member.name, Event::Life("wakes".into()));
            }
            on_waking(run);
        });
    }
}
