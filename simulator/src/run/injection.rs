//! What each fault does when its beat comes.

use std::{io, sync::atomic::Ordering, time::Duration};

use super::{Beat, Run, fleet::End, network::Flight, process::Call};
use crate::{
    Actor, Fault,
    faults::Planned,
    world::{journal::Event, watches::Open},
};

/// The lane and text that tell of a fault; `None` if there was nothing to hit.
type Told = Option<(String, String)>;

fn seconds(span: Duration) -> String {
    format!("{:.1}s", span.as_secs_f64())
}

impl Run<'_> {
    /// Counts a beat and fires its faults. Returns the write, unless a fault has taken it over.
    pub(super) fn beat(&mut self, beat: Beat, mut write: Option<Flight>) -> Option<Flight> {
        let (number, plan) = (self.beats.len(), self.plan);
        if self.closing {
            return write;
        }
        self.beats.push(beat);
        self.pasts.push(self.world.server.store.version());
        // Faults whose beat a shorter run never reached strike when it is at rest.
        let rested = self.has_rested;
        self.has_rested |= beat == Beat::Rest;
        let is_due = |it: &&Planned| {
            !rested && (it.beat == number || (beat == Beat::Rest && it.beat > number))
        };
        for planned in plan.faults.iter().filter(is_due) {
            let mut rng = fastrand::Rng::with_seed(planned.salt);
            if planned.fault.strikes_a_write() {
                if let Some(flight) = write.take() {
                    self.strike_write(planned, flight, &mut rng);
                }
            } else {
                let delay = Duration::from_millis(if rng.bool() { 0 } else { rng.u64(..6000) });
                self.stay_busy(delay);
                match delay {
                    Duration::ZERO => self.strike(planned, &mut rng),
                    _ => self.after(delay, move |run| run.strike(planned, &mut rng)),
                }
            }
        }
        write
    }

    /// Counts a write to a model. Of the faults that strike writes, only crashes apply.
    pub(super) fn effect(&mut self, member: usize, what: &str, call: Call) {
        let (number, plan) = (self.beats.len(), self.plan);
        let is_crash = |it: &&Planned| {
            it.beat == number
                && matches!(it.fault, Fault::CrashBeforeWrite | Fault::CrashAfterWrite)
        };
        let crash = plan.faults.iter().find(is_crash).filter(|_| !self.closing && !self.has_rested);
        self.leader = member;
        self.beat(Beat::Write, None);
        let lands = crash.is_none_or(|it| it.fault == Fault::CrashAfterWrite);
        if lands {
            call(&mut self.world);
        }
        if let Some(planned) = crash {
            self.tell(
                planned,
                &self.name_of(member),
                format!("crashes {} {what}", if lands { "after" } else { "before" }),
            );
            self.crash(member);
        }
    }

    fn tell(&mut self, planned: &Planned, lane: &str, text: String) {
        self.fired.push(planned.clone());
        self.world.record(lane, Event::Fault(text));
    }

    fn crash(&mut self, member: usize) {
        self.end(member, self.world.now(), End::Killed("is gone"));
    }

    fn strike_write(&mut self, planned: &Planned, flight: Flight, rng: &mut fastrand::Rng) {
        let (member, write, fault) = (flight.member, flight.describe(), planned.fault);
        let span = Duration::from_millis(
            rng.u64(1000..=if fault == Fault::Pause { 120_000 } else { 20_000 }),
        );
        let repeats = rng.u32(..5);
        let text = match fault {
            Fault::CrashBeforeWrite => format!("crashes before {write}"),
            Fault::CrashAfterWrite => format!("crashes after {write}"),
            Fault::LateWrite => format!("crashes; its {write} lands {} later", seconds(span)),
            Fault::LostReply => format!("never gets the reply to {write}"),
            Fault::Conflict => format!("gets 409 for {write}"),
            Fault::Throttling => format!("gets 429 for {write} and {repeats} more"),
            Fault::ServerError => format!("gets 500 for {write} and {repeats} more"),
            Fault::Timeout => format!("waits {} for {write}, then gets 504", seconds(span)),
            _ => format!("is frozen for {} as it sends {write}", seconds(span)),
        };
        self.tell(planned, &self.name_of(member), text);
        self.stay_busy(span);
        if matches!(fault, Fault::CrashAfterWrite | Fault::LostReply)
            || (fault == Fault::Timeout && rng.bool())
        {
            self.land(&flight);
        }
        match fault {
            Fault::CrashBeforeWrite | Fault::CrashAfterWrite => self.crash(member),
            Fault::LateWrite => {
                self.crash(member);
                self.after(span, |run| run.deliver(flight));
            }
            Fault::LostReply => flight.fail(io::ErrorKind::ConnectionReset),
            Fault::Conflict => flight.refuse(fault),
            Fault::Throttling | Fault::ServerError => {
                self.members[member].link.failing = Some((repeats, fault));
                flight.refuse(fault);
            }
            Fault::Timeout => self.after(span, move |_| flight.refuse(fault)),
            _ => {
                self.members[member].paused = true;
                self.after(span, move |run| run.wake(flight));
            }
        }
    }

    fn wake(&mut self, flight: Flight) {
        let (now, member) = (self.world.now(), &mut self.members[flight.member]);
        if let (true, Some(instance)) = (std::mem::take(&mut member.paused), &mut member.instance) {
            instance.jump_to(now);
            self.world.record(&member.name, Event::Life("wakes".into()));
        }
        self.deliver(flight);
    }

    fn strike(&mut self, planned: &Planned, rng: &mut fastrand::Rng) {
        // Short troubles are the common ones, and long ones outlast leases and timeouts.
        let span =
            Duration::from_millis(rng.u64(1000..=if rng.clone().bool() { 15_000 } else { 90_000 }));
        self.stay_busy(span);
        let told = match planned.fault {
            Fault::Revert => self.undo().map(|text| (String::new(), text)),
            Fault::Custom(name) => self.strike_custom(name),
            fault if fault.strikes_a_node() => self.strike_node(fault, span, rng),
            fault => self.strike_process(fault, span, rng),
        };
        if let Some((lane, text)) = told {
            self.tell(planned, &lane, text);
        }
    }

    fn strike_custom(&mut self, name: &str) -> Told {
        let (_, inject) = self.sim.custom_faults.iter().find(|(known, _)| *known == name)?;
        inject(&mut self.world).map(|text| (String::new(), text))
    }

    /// Joins and removals always concern the same names, so that few reference runs are needed.
    pub(super) fn change_nodes(&mut self, fault: Fault) -> Told {
        if fault == Fault::NodeJoin {
            return Some((self.world.join_node("node-new").ok()?.name().into(), "joins".into()));
        }
        let last = self.world.get("nodes", "", &format!("node-{}", self.sim.nodes))?.clone();
        self.world.write_as("kubectl").delete(&last).ok()?;
        Some((last.name().into(), "is removed".into()))
    }

    fn strike_node(&mut self, fault: Fault, span: Duration, rng: &mut fastrand::Rng) -> Told {
        if fault.changes_the_goal() {
            return self.change_nodes(fault);
        }
        let node = rng.choice(self.world.list("nodes", "").cloned().collect::<Vec<_>>())?;
        let text = match fault {
            Fault::NodeReboot => {
                self.world.record(node.name(), Event::Life("loses power".into()));
                self.world.reboot_node(node.name(), span);
                format!("reboots, which takes {}", seconds(span))
            }
            _ => {
                self.stay_busy(span * 2);
                self.world.stop_kubelet(node.name(), span * 2);
                format!("has no kubelet for {}", seconds(span * 2))
            }
        };
        Some((node.name().into(), text))
    }

    fn strike_process(&mut self, fault: Fault, span: Duration, rng: &mut fastrand::Rng) -> Told {
        let alive = |index: &usize| self.members[*index].instance.is_some();
        let any = rng.choice((0..self.members.len()).filter(alive).collect::<Vec<_>>())?;
        let member =
            Some(self.leader).filter(|leader| alive(leader) && rng.u8(..4) > 0).unwrap_or(any);
        let (now, client) = (self.world.now(), Actor::Process(self.name_of(member)));
        let link = &mut self.members[member].link;
        let text = match fault {
            Fault::Crash => {
                self.crash(member);
                "crashes".into()
            }
            Fault::StaleRestart => {
                let store = &self.world.server.store;
                let past = store.oldest_version().max(*rng.choice(&self.pasts)?);
                let behind = store.version() - past;
                link.stale = (now + Duration::from_secs(10) + span, past);
                self.stay_busy(Duration::from_secs(10) + span);
                self.crash(member);
                format!("restarts onto an API server whose cache is {behind} writes behind")
            }
            Fault::Latency => {
                let slowest = Duration::from_millis(rng.u64(100..3000));
                link.slow = (now + span, slowest);
                format!("has up to {} of latency for {}", seconds(slowest), seconds(span))
            }
            Fault::Partition => {
                link.cut_until = link.cut_until.max(now + span);
                self.on_watches(&client, None, |open| {
                    open.lateness.until = open.lateness.until.max(now + span)
                });
                format!("is cut off for {}", seconds(span))
            }
            Fault::ClockSkew => {
                let skew = rng.i64(-600_000..=600_000);
                self.members[member]
                    .instance
                    .as_ref()?
                    .port
                    .skew_millis
                    .store(skew, Ordering::Relaxed);
                format!("has its clock set {:+}s", skew / 1000)
            }
            _ => self.strike_watches(fault, &client, span, rng)?,
        };
        Some((client.name().into(), text))
    }

    fn strike_watches(
        &mut self,
        fault: Fault,
        client: &Actor,
        span: Duration,
        rng: &mut fastrand::Rng,
    ) -> Option<String> {
        let open = self.world.watches.iter().filter(|open| open.client == *client);
        let one =
            rng.choice(open.map(|open| open.watch.resource.id.clone()).collect::<Vec<_>>())?;
        let only = (rng.u8(..3) > 0 && fault != Fault::Compaction).then_some(one);
        let (what, until) =
            (only.as_deref().unwrap_or("everything").to_owned(), self.world.now() + span);
        let hit = {
            let (client, only) = (client.clone(), only.clone());
            move |open: &Open| {
                open.client == client
                    && only.as_ref().is_none_or(|id| *id == open.watch.resource.id)
            }
        };
        Some(match fault {
            Fault::DelayedWatch => {
                self.on_watches(client, only.as_deref(), |open| {
                    open.lateness.until = open.lateness.until.max(until)
                });
                format!("hears of {what} up to {} late", seconds(span))
            }
            Fault::MissedStates => {
                self.on_watches(client, only.as_deref(), |open| open.lateness.dark = true);
                self.after(span, move |run| {
                    run.world.server.store.compact();
                    run.world.watches.retain(|open| !hit(open));
                });
                format!("hears nothing of {what} for {}, then must list again", seconds(span))
            }
            Fault::Compaction => {
                self.world.server.store.compact();
                self.world.watches.retain(|open| !hit(open));
                "loses its watches, and their history is compacted".into()
            }
            _ => {
                self.world.watches.retain(|open| !hit(open));
                format!("loses its watch on {what}")
            }
        })
    }

    fn on_watches(&mut self, client: &Actor, resource: Option<&str>, edit: impl Fn(&mut Open)) {
        self.world.watches.retain(|open| {
            if open.client == *client && resource.is_none_or(|id| *id == *open.watch.resource.id) {
                edit(open);
            }
            true
        });
    }
}
