//! The way from a process to the API server and back.

use std::{io, time::Duration};

use http::Method;

use super::{Beat, Run, process::Request};
use crate::{
    Actor, ApiError, Body, Fault, Moment, Oracle,
    api::http::{Exchange, refusal},
    world::watches::Lateness,
};

/// The faults that lie on one member's connection.
#[derive(Default)]
pub(super) struct Link {
    /// Until then, each request takes up to this long.
    pub(super) slow: (Moment, Duration),
    pub(super) cut_until: Moment,
    /// Until then, its replica's cache stands at this version.
    pub(super) stale: (Moment, u64),
    /// So many more requests fail in this way.
    pub(super) failing: Option<(u32, Fault)>,
}

/// A request on its way.
pub(super) struct Flight {
    pub(super) member: usize,
    sent: Moment,
    pub(super) request: Request,
}

impl Flight {
    pub(super) fn describe(&self) -> String {
        let head = &self.request.head;
        let path = head.uri.path().split('/').skip(if head.uri.path().starts_with("/apis") {
            4
        } else {
            3
        });
        let path = path.collect::<Vec<_>>().join("/");
        format!(
            "{} {}",
            head.method,
            path.strip_prefix("namespaces/").filter(|it| it.contains('/')).unwrap_or(&path)
        )
    }

    pub(super) fn fail(self, kind: io::ErrorKind) {
        self.request.reply.send(Err(kind.into())).ok();
    }

    pub(super) fn refuse(self, fault: Fault) {
        let error = match fault {
            Fault::Conflict => ApiError::new(409, "Conflict", "the object has been modified"),
            Fault::Throttling => {
                ApiError::new(429, "TooManyRequests", "Too many requests, please try again later.")
            }
            Fault::Timeout => ApiError::new(
                504,
                "Timeout",
                "request did not complete within the allotted timeout",
            ),
            _ => ApiError::internal("etcdserver: leader changed"),
        };
        self.request.reply.send(Ok(refusal(&error).map(Body::whole))).ok();
    }

    /// Whether this is a write that does a controller's work, unlike a heartbeat or an Event.
    fn is_beat(&self) -> bool {
        let head = &self.request.head;
        head.method != Method::GET
            && !head.uri.path().split('/').any(|it| it == "leases" || it == "events")
    }
}

impl Run<'_> {
    pub(super) fn carry(&mut self, member: usize, sent: Moment, request: Request) {
        let (life, (slow_until, slowest)) =
            (self.members[member].life, self.members[member].link.slow);
        let latency =
            self.world.delay(1..=if sent < slow_until { slowest.as_millis() as u64 } else { 8 });
        self.at(sent + latency, move |run| {
            if run.members[member].was_alive(life, sent) {
                run.arrive(Flight { member, sent, request });
            }
        });
    }

    fn arrive(&mut self, flight: Flight) {
        let (now, name, head) =
            (self.world.now(), self.name_of(flight.member), &flight.request.head);
        let uri = head.uri.path_and_query().map_or("", |it| it.as_str());
        let parts = [
            name.as_bytes(),
            head.method.as_str().as_bytes(),
            uri.as_bytes(),
            &flight.request.body,
        ];
        self.world.journal.absorb(now, &parts);
        if let Some(rate) = self.rates.count(flight.member, head, now) {
            match crate::oracles::find_fight(&self.world.journal.entries) {
                Some((subject, message)) => {
                    self.world.violate(Oracle::NoFight.name(), &subject, message)
                }
                None => self.world.violate(
                    Oracle::NoHotLoop.name(),
                    &name,
                    format!("{} {rate}", flight.describe()),
                ),
            }
        }

        let link = &mut self.members[flight.member].link;
        if now < link.cut_until {
            let patience = self.world.delay(500..=30_000);
            return self.after(patience, |_| flight.fail(io::ErrorKind::TimedOut));
        }
        if let Some((left @ 1.., fault)) = &mut link.failing {
            *left -= 1;
            return flight.refuse(*fault);
        }
        if !flight.is_beat() {
            return self.deliver(flight);
        }
        self.leader = flight.member;
        if let Some(flight) = self.beat(Beat::Write, Some(flight)) {
            self.deliver(flight);
        }
    }

    pub(super) fn deliver(&mut self, flight: Flight) {
        let response = self.land(&flight);
        flight.request.reply.send(Ok(response)).ok();
    }

    /// Lets a request take effect.
    pub(super) fn land(&mut self, flight: &Flight) -> http::Response<Body> {
        let (now, version) = (self.world.now(), self.world.server.store.version());
        let member = &self.members[flight.member];
        let (stale_until, stale_version) = member.link.stale;
        let oldest = self.world.server.store.oldest_version();
        let replica = if now < stale_until { stale_version.max(oldest) } else { version };
        let Request { head, body, .. } = &flight.request;
        let exchange = Exchange { head, body, actor: Actor::Process(member.name.clone()), replica };
        self.world.journal.deletions.request_sent = Some(flight.sent);
        self.world.journal.deletions.is_excused =
            self.sim.ignores_evictions && head.uri.path().ends_with("/eviction");
        let response =
            self.world.answer(&exchange, Lateness { until: stale_until, ..Default::default() });
        self.world.journal.deletions.request_sent = None;
        if self.sim.strict_silence
            && flight.is_beat()
            && version == self.world.server.store.version()
        {
            self.last_idle_write = Some((now, flight.describe()));
        }
        response
    }
}
