//! The way from a process to the API server and back.

use std::{io, time::Duration};

use http::Method;

use super::{Run, wording};
use crate::{
    Actor, ApiError, Body, Fault, Moment, Oracle, Timing,
    api::http::{Exchange, Suspended, refusal},
    faults::Sort,
    process::Request,
    world::{journal::Event, watches::Lateness},
};

/// The faults that lie on one member's connection.
#[derive(Default)]
pub(super) struct Link {
    /// Until then, each request takes up to this long.
    pub(super) slow: (Moment, Duration),
    pub(super) cut_until: Moment,
    /// Until then, its replica's cache stands at this version.
    pub(super) stale: (Moment, u64),
    /// How long that lasts from the first request of an external program, however slowly it starts.
    pub(super) stale_from_start: Option<Duration>,
    /// So many more requests fail in this way.
    pub(super) failing: Option<(u32, Fault)>,
    /// From when until when a fault may have kept news from it.
    blind: Option<(Moment, Moment)>,
}

/// How long a process may take to catch up once a fault is over: a back-off, and then a list.
const CATCHING_UP: Duration = Duration::from_secs(35);
/// Without faults, from an event to the last write that was decided without it.
const REACTION: Duration = Duration::from_secs(2);

impl Link {
    pub(super) fn catch_up(&mut self) {
        self.blind = None;
    }

    pub(super) fn go_blind(&mut self, from: Moment, until: Moment) {
        let earlier = self.blind.filter(|(_, end)| *end >= from);
        let until = until + CATCHING_UP;
        self.blind =
            Some(earlier.map_or((from, until), |(start, end)| (start.min(from), end.max(until))));
    }
}

/// What becomes of a request once it has its response.
pub(super) type Landed = fn(&mut Run, Flight, http::Response<Body>);

/// A request on its way.
pub(super) struct Flight {
    pub(super) member: usize,
    pub(super) timing: Timing,
    number: u64,
    pub(super) request: Request,
}

impl Flight {
    pub(super) fn describe(&self) -> String {
        wording::brief(&self.request.head)
    }

    /// The same request, with nobody waiting for its reply.
    pub(super) fn unanswered(&self) -> Self {
        let (head, body) = (self.request.head.clone(), self.request.body.clone());
        Self { request: Request { head, body, reply: tokio::sync::oneshot::channel().0 }, ..*self }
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
        let latency = match sent < slow_until {
            true => self.world.delay(1..=(slowest * self.world.haste).as_millis() as u64),
            false => self.world.delay(1..=8),
        };
        self.requests += 1;
        let number = self.requests;
        let blind = self.members[member].link.blind.filter(|(_, until)| sent <= *until);
        let lag = self
            .world
            .watches
            .lags
            .values()
            .filter(|(lag, until)| sent < *until + *lag)
            .map(|it| it.0)
            .max();
        let blind_from = blind.map_or(sent, |(from, _)| from.min(sent));
        let heard = blind_from.elapsed().saturating_sub(lag.unwrap_or_default() + REACTION);
        let is_in_doubt = blind.is_some() || lag.is_some();
        let timing = Timing { sent, heard: Moment::START + heard, blind_from, is_in_doubt };
        self.at(sent + latency, move |run| {
            if run.members[member].was_alive(life, sent) {
                run.arrive(Flight { member, timing, number, request });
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
                None if crate::oracles::is_being_undone(
                    &self.world.journal.entries,
                    &name,
                    now,
                ) => {}
                None => self.world.violate(
                    Oracle::NoHotLoop.name(),
                    &name,
                    format!("{} {rate}", flight.describe()),
                ),
            }
        }

        if !self.world.is_serving() {
            return flight.fail(io::ErrorKind::ConnectionRefused);
        }
        let link = &mut self.members[flight.member].link;
        if now < link.cut_until {
            let patience = self.world.delay(500..=30_000);
            return self.after(patience, |_| flight.fail(io::ErrorKind::TimedOut));
        }
        if let Some((left @ 1.., fault)) = &mut link.failing {
            *left -= 1;
            let fault = *fault;
            self.note_refusal(&flight, if fault == Fault::Throttling { "429" } else { "500" });
            return flight.refuse(fault);
        }
        if !flight.is_beat() {
            return self.deliver(flight);
        }
        self.leader = flight.member;
        let words = wording::of_write(
            &self.members[flight.member].role.group,
            &flight.request.head,
            &self.world,
        );
        match self.beat(Sort::Request, words) {
            Some(planned) => self.strike_write(planned, flight),
            None => self.deliver(flight),
        }
    }

    pub(super) fn deliver(&mut self, flight: Flight) {
        self.land(flight, |_, flight, response| drop(flight.request.reply.send(Ok(response))));
    }

    /// Lets a request take effect, which may have to wait for a webhook.
    pub(super) fn land(&mut self, flight: Flight, then: Landed) {
        let response = self.attempt(&flight);
        match response.extensions().get::<Suspended>() {
            Some(_) => self.suspended.push((flight, then)),
            None => then(self, flight, response),
        }
    }

    /// An external program's story has its refused writes too, since nobody can step through it again.
    fn note_refusal(&mut self, flight: &Flight, status: impl std::fmt::Display) {
        if self.real_time.is_none() || !flight.is_beat() {
            return;
        }
        let text = format!("gets {status} for {}", flight.describe());
        let last = self.world.journal.entries.last().map(|it| &it.event);
        // Its retries would crowd all else out.
        if !matches!(last, Some(Event::Refusal(last)) if *last == text) {
            self.world.record(&self.name_of(flight.member), Event::Refusal(text));
        }
    }

    fn attempt(&mut self, flight: &Flight) -> http::Response<Body> {
        let (now, version) = (self.world.now(), self.world.server.store.version());
        let member = &self.members[flight.member];
        let (stale_until, stale_version) = member.link.stale;
        let oldest = self.world.server.store.oldest_version();
        let replica =
            if now < stale_until { stale_version.clamp(oldest, version) } else { version };
        let Request { head, body, .. } = &flight.request;
        let exchange = Exchange {
            head,
            body,
            actor: Actor::Process(member.name.clone()),
            replica,
            number: flight.number,
        };
        self.world.timing = Some(flight.timing);
        let response =
            self.world.answer(&exchange, Lateness { until: stale_until, ..Default::default() });
        self.world.timing = None;
        if response.status().is_client_error() {
            self.note_refusal(flight, response.status());
        }
        if self.sim.strict_silence
            && flight.is_beat()
            && version == self.world.server.store.version()
        {
            self.last_idle_write = Some((now, flight.describe()));
        }
        response
    }
}
