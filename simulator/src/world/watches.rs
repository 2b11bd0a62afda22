//! The open watches, and the delivery of their lines.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::Response;
use tokio::sync::mpsc;

use super::{World, journal::is_chatter};
use crate::{
    Actor, Change, Moment,
    api::{
        http::{Answer, Exchange, respond},
        kinds::CRDS,
        verbs::Watch,
    },
    connection::Body,
};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Watches {
    open: BTreeMap<(Arc<str>, u64), Open>,
    opened: u64,
    /// By resource: how late every watch of it is, and until when.
    pub(crate) lags: BTreeMap<Arc<str>, (Duration, Moment)>,
    /// The resources of which a watch has been told a change since the run's last beat.
    pub(crate) news: BTreeSet<Arc<str>>,
}

/// How late a watch's lines arrive.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lateness {
    /// No line arrives before this.
    pub(crate) until: Moment,
    /// No line arrives at all.
    pub(crate) dark: bool,
}

pub(crate) struct Open {
    pub(crate) watch: Watch,
    pub(crate) client: Actor,
    pub(crate) lateness: Lateness,
    sink: mpsc::UnboundedSender<io::Result<Bytes>>,
    /// When the last delayed line is due; later ones must not overtake it.
    in_flight_until: Option<Moment>,
}

impl Watches {
    /// None that are open, and none that will be taken for one of these.
    pub(super) fn successor(&self) -> Self {
        Self { opened: self.opened, ..Self::default() }
    }

    /// Breaks every connection, as a server that is stopped does.
    pub(crate) fn reset(&mut self) {
        for open in std::mem::take(&mut self.open).into_values() {
            open.sink.send(Err(io::ErrorKind::ConnectionReset.into())).ok();
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Open> {
        self.open.values().filter(|open| !open.sink.is_closed())
    }

    /// Edits the watches, and ends those for which `keep` is false.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&mut Open) -> bool) {
        self.open.retain(|_, open| !open.sink.is_closed() && keep(open));
    }
}

impl World {
    /// Answers a request. A watch stays open until it times out or its client hangs up.
    pub(crate) fn answer(&mut self, exchange: &Exchange, lateness: Lateness) -> Response<Body> {
        let answer = self.server.answer(exchange);
        self.announce();
        let watch = match answer {
            Answer::Whole(response) => return response.map(Body::whole),
            Answer::Watch(watch) => *watch,
        };
        let (sink, lines) = mpsc::unbounded_channel();
        self.watches.opened += 1;
        let id = (watch.resource.id.clone(), self.watches.opened);
        let client = exchange.actor.clone();
        let mut open = Open { watch, client, lateness, sink, in_flight_until: None };
        match open.watch.backlog(&self.server, exchange.replica) {
            Ok(backlog) => {
                let remaining = open.watch.options.timeout;
                self.watches.open.insert(id.clone(), open);
                backlog.into_iter().for_each(|line| self.deliver(&id, line));
                self.keep_alive(id, remaining);
            }
            Err(error) => drop(open.sink.send(Ok(Watch::failure(&error)))),
        }
        respond(200, Bytes::new()).map(|_| Body::stream(lines))
    }

    fn keep_alive(&mut self, id: (Arc<str>, u64), remaining: Duration) {
        let wait = remaining.min(BOOKMARK_INTERVAL);
        self.schedule(wait, move |world| {
            let Some(open) = world.watches.open.get(&id) else { return };
            let over = wait == remaining || open.sink.is_closed();
            if let Some(bookmark) = open.watch.bookmark(&world.server) {
                world.deliver(&id, bookmark);
            }
            match over {
                true => drop(world.watches.open.remove(&id)),
                false => world.keep_alive(id.clone(), remaining - wait),
            }
        });
    }

    pub(super) fn notify_watches(&mut self, change: &Change) {
        let range = (change.resource.clone(), 0)..=(change.resource.clone(), u64::MAX);
        let lines: Vec<_> = (self.watches.open.range_mut(range))
            .filter_map(|(id, open)| {
                Some((id.clone(), open.watch.event(&self.server, change).transpose()?))
            })
            .collect();
        if !lines.is_empty() && !is_chatter(&change.resource) {
            self.watches.news.insert(change.resource.clone());
        }
        for (id, line) in lines {
            let failed = line.is_err();
            self.deliver(&id, line.unwrap_or_else(|error| Watch::failure(&error)));
            if failed {
                self.watches.open.remove(&id);
            }
        }
        if change.is(CRDS) {
            self.watches.retain(|open| !open.watch.is_outdated(&self.server));
        }
    }

    fn deliver(&mut self, id: &(Arc<str>, u64), line: Bytes) {
        let now = self.now();
        let lag = self
            .watches
            .lags
            .get(&id.0)
            .filter(|(_, until)| now < *until)
            .map(|(lag, _)| now + *lag);
        let Some(open) = self.watches.open.get_mut(id).filter(|it| !it.lateness.dark) else {
            return;
        };
        let due = lag.unwrap_or(now).max(open.lateness.until);
        let behind = open.in_flight_until.filter(|last| *last >= now);
        if due == now && behind.is_none() {
            return drop(open.sink.send(Ok(line)));
        }
        let due = due.max(behind.unwrap_or(due));
        open.in_flight_until = Some(due);
        let sink = open.sink.clone();
        self.after(due.since(now), move |_| drop(sink.send(Ok(line))));
    }
}
