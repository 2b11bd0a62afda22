//! The open watches, and the delivery of their lines.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::Response;

use super::{World, journal::is_chatter};
use crate::{
    Actor, ApiError, Change, Moment,
    api::{
        http::{Answer, Exchange},
        kinds::CRDS,
        verbs::Watch,
    },
    connection::Body,
    feed::{self, Feed},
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
    feed: Feed,
    /// Whether it waits for a conversion webhook, and so is told of no change.
    is_suspended: bool,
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
            open.feed.sink.send(Err(io::ErrorKind::ConnectionReset.into())).ok();
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Open> {
        self.open.values().filter(|open| !open.feed.sink.is_closed())
    }

    /// Edits the watches, and ends those for which `keep` is false.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&mut Open) -> bool) {
        self.open.retain(|_, open| !open.feed.sink.is_closed() && keep(open));
    }
}

impl World {
    /// Answers a request. A watch stays open until it times out or its client hangs up.
    pub(crate) fn answer(&mut self, exchange: &Exchange, lateness: Lateness) -> Response<Body> {
        let Answer { response, watch } = self.server.answer(exchange);
        self.announce();
        let Some(watch) = watch else { return response.map(Body::whole) };
        let (feed, lines) = feed::open();
        self.watches.opened += 1;
        let (id, timeout) =
            ((watch.resource.id.clone(), self.watches.opened), watch.options.timeout);
        let client = exchange.actor.clone();
        let open = Open {
            watch: *watch,
            client,
            lateness,
            feed,
            is_suspended: false,
            in_flight_until: None,
        };
        self.watches.open.insert(id.clone(), open);
        self.catch_up(&id, exchange.replica);
        self.keep_alive(id, timeout);
        response.map(|_| Body::stream(lines))
    }

    /// Sends a watch all that it has yet to be sent.
    fn catch_up(&mut self, id: &(Arc<str>, u64), replica: u64) {
        let Some(open) = self.watches.open.get_mut(id) else { return };
        let backlog =
            self.server.attempt(|| format!("watch {}", id.1), |it| open.watch.backlog(it, replica));
        open.is_suspended = backlog.as_ref().is_err_and(ApiError::is_suspension);
        match backlog {
            Ok(lines) => {
                let is_first = !open.feed.has_begun();
                lines.into_iter().for_each(|line| self.deliver(id, line));
                self.watches
                    .open
                    .get_mut(id)
                    .filter(|_| is_first)
                    .into_iter()
                    .for_each(|it| it.feed.excuse());
            }
            Err(_) if open.is_suspended => {}
            Err(error) => {
                open.feed.sink.send(Ok(Watch::failure(&error))).ok();
                self.watches.open.remove(id);
            }
        }
    }

    /// Goes on with the watches that have waited for a webhook.
    pub(crate) fn resume_watches(&mut self) {
        let waiting: Vec<_> = self
            .watches
            .open
            .iter()
            .filter(|(_, it)| it.is_suspended)
            .map(|(id, _)| id.clone())
            .collect();
        waiting.iter().for_each(|id| self.catch_up(id, self.server.store.version()));
    }

    fn keep_alive(&mut self, id: (Arc<str>, u64), remaining: Duration) {
        let wait = remaining.min(BOOKMARK_INTERVAL);
        self.schedule(wait, move |world| {
            let Some(open) = world.watches.open.get(&id) else { return };
            let over = wait == remaining || open.feed.sink.is_closed();
            if let Some(bookmark) =
                open.watch.bookmark(&world.server).filter(|_| !open.is_suspended)
            {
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
        let (now, may_call) = (self.now(), self.server.may_call());
        // As on the real server, such a client finds its stream ended, and resumes from where it is.
        self.watches
            .open
            .extract_if(range.clone(), |_, open| open.feed.has_fallen_behind(now))
            .for_each(drop);
        let needs_calls = |open: &Open| {
            may_call && open.watch.resource.custom.as_ref().is_some_and(|it| it.converter.is_some())
        };
        let lines: Vec<_> = (self.watches.open.range_mut(range))
            .filter_map(|(id, open)| {
                open.is_suspended |= needs_calls(open);
                let open = Some(open).filter(|it| !it.is_suspended)?;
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
        if may_call {
            self.resume_watches();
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
        open.feed.note(&line, due);
        if due == now && behind.is_none() {
            return drop(open.feed.sink.send(Ok(line)));
        }
        let due = due.max(behind.unwrap_or(due));
        open.in_flight_until = Some(due);
        let sink = open.feed.sink.clone();
        self.after(due.since(now), move |_| drop(sink.send(Ok(line))));
    }
}
