//! The task that keeps one feed current.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{FutureExt, StreamExt, select_biased};
use kube::{
    Api,
    runtime::watcher::{self, Event},
};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Channel, Shared, raw::Raw};
use crate::{Error, ErrorKind, env::retry_delay};

/// How often it looks for views without readers, and for writes that the watch never showed.
const UPKEEP: Duration = Duration::from_secs(30);
/// A list that makes no progress for this long is given up; `watcher` would wait for ever.
const LIST_PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_RETRY: Duration = Duration::from_secs(20);
/// A page is held whole in memory, twice.
const PAGE_SIZE: u32 = 250;

enum Next {
    Continue,
    ListAgain,
    Stop,
}

struct Watch {
    cache: Weak<Shared>,
    channel: Arc<Channel>,
    rng: fastrand::Rng,
    failures: u32,
    listing_since: Option<Instant>,
    last_failure: Instant,
}

pub(super) async fn run(cache: Weak<Shared>, channel: Arc<Channel>, api: Api<Raw>, seed: u64) {
    let scope = channel.scope.clone();
    let mut config = watcher::Config::default().page_size(PAGE_SIZE);
    config.label_selector = Some(scope.labels.to_string()).filter(|it| !it.is_empty());
    config.field_selector = Some(scope.field_selector()).filter(|it| !it.is_empty());
    let rng = fastrand::Rng::with_seed(seed);
    let mut watch = Watch {
        cache,
        channel: channel.clone(),
        rng,
        failures: 0,
        listing_since: None,
        last_failure: Instant::now(),
    };
    let mut upkeep = pin!(sleep(UPKEEP));
    loop {
        let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
        loop {
            let next = select_biased! {
                () = channel.attention.notified().fuse() => watch.attend(),
                () = upkeep.as_mut().fuse() => {
                    upkeep.as_mut().reset(Instant::now() + UPKEEP);
                    watch.upkeep()
                }
                event = events.next().fuse() => match event {
                    Some(Ok(event)) => watch.take(event),
                    Some(Err(error)) => watch.recover(error).await,
                    None => Next::ListAgain,
                },
            };
            match next {
                Next::Continue => {}
                Next::ListAgain => break,
                Next::Stop => return,
            }
        }
    }
}

impl Watch {
    fn take(&mut self, event: Event<Raw>) -> Next {
        let Some(now) = self.cache.upgrade().map(|cache| cache.tick()) else { return Next::Stop };
        let mut feed = self.channel.feed.lock();
        match event {
            Event::Init => {
                self.listing_since = Some(Instant::now());
                feed.begin_list(now);
            }
            Event::InitApply(raw) => {
                self.listing_since = Some(Instant::now());
                feed.watched(&raw, now);
            }
            Event::Apply(raw) => feed.watched(&raw, now),
            Event::Delete(raw) => feed.watched_deletion(&raw),
            Event::InitDone => {
                self.listing_since = None;
                feed.end_list(now);
                let is_rewound = std::mem::take(&mut feed.is_rewound);
                drop(feed);
                self.cache
                    .upgrade()
                    .iter()
                    .filter(|_| is_rewound)
                    .for_each(|cache| cache.rewind(&self.channel));
                self.channel.readable.notify_waiters();
                return self.attend();
            }
        }
        Next::Continue
    }

    /// A view that came late needs a list of its own, since objects are not kept whole.
    fn attend(&self) -> Next {
        let lagging = self.channel.feed.lock().views.values().any(|view| !view.synced);
        match self.cache.strong_count() {
            0 => Next::Stop,
            _ if lagging && self.listing_since.is_none() => Next::ListAgain,
            _ => Next::Continue,
        }
    }

    fn upkeep(&self) -> Next {
        if self.cache.upgrade().is_none_or(|cache| cache.retire_if_unread(&self.channel)) {
            return Next::Stop;
        }
        match self.listing_since {
            Some(since) if since.elapsed() > LIST_PATIENCE => Next::ListAgain,
            None if !self.channel.feed.lock().unconfirmed.is_empty() => Next::ListAgain,
            _ => Next::Continue,
        }
    }

    async fn recover(&mut self, error: watcher::Error) -> Next {
        let error = match error {
            watcher::Error::WatchError(status) if status.code == 410 => None,
            watcher::Error::WatchError(status) => Some(Error::of_status(&status)),
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => Some(error.into()),
            other => Some(Error::other(other)),
        };
        // Any list that succeeds would reset a count of failures in a row, so time resets it.
        let calm = self.last_failure.elapsed() > LONGEST_RETRY * 2;
        (self.failures, self.last_failure) =
            (if calm { 1 } else { self.failures + 1 }, Instant::now());
        error.into_iter().for_each(|error| self.report(error));
        sleep_until(
            self.last_failure + retry_delay(self.failures, LONGEST_RETRY, self.rng.u64(..)),
        )
        .await;
        // The server may come back with a restored etcd, and a watch that resumed would never hear of that.
        Next::ListAgain
    }

    /// Tells readers of a failure that makes the feed unreadable.
    fn report(&self, error: Error) {
        let mut feed = self.channel.feed.lock();
        let resource = feed.scope.resource.clone();
        let name = [&*resource.plural, &*resource.group].join(".").trim_end_matches('.').to_owned();
        if let Some(cache) = self.cache.upgrade() {
            cache
                .metrics
                .watch_errors
                .get_or_create(&[("kind", resource.kind.as_str().into())])
                .inc();
        }
        let error = match error.kind() {
            ErrorKind::NotFound => {
                feed.clear();
                let message = format!(
                    "the server does not serve {name} in {}; install its CRD",
                    resource.version
                );
                Error::new(ErrorKind::NotServed, message)
            }
            ErrorKind::Forbidden => {
                Error::new(ErrorKind::Forbidden, format!("{error}; grant list and watch on {name}"))
            }
            // What was read before an outage is still the best there is.
            _ if feed.views.values().all(|view| view.synced) || self.failures < 3 => {
                return tracing::debug!(%error, resource = name, "a watch failed");
            }
            _ => error.during(format!("list {name}")),
        };
        if feed.failure.is_none() && error.kind() != ErrorKind::NotServed {
            tracing::warn!(%error, "a kind cannot be read");
        }
        feed.fail(error);
        drop(feed);
        self.channel.readable.notify_waiters();
    }
}
