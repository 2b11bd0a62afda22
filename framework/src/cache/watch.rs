//! The task that keeps one feed current.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{FutureExt, select_biased};
use tokio::time::{Instant, sleep};

use super::{
    Channel, Shared,
    follow::{Follower, News},
};
use crate::{Error, ErrorKind, retry::retry_delay};

/// How often it looks for views without readers, and for writes that the watch never showed.
const UPKEEP: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_secs(20);

enum Next {
    Continue,
    ListAgain,
    Stop,
}

struct Watch {
    cache: Weak<Shared>,
    channel: Arc<Channel>,
}

pub(super) async fn run(cache: Weak<Shared>, channel: Arc<Channel>, follower: Follower, seed: u64) {
    let (watch, mut rng) = (Watch { cache, channel }, fastrand::Rng::with_seed(seed));
    let (mut failures, mut last_failure) = (0, Instant::now());
    let mut upkeep = pin!(sleep(UPKEEP));
    loop {
        let mut following = pin!(follower.follow(|news| watch.take(news)).fuse());
        loop {
            let next = select_biased! {
                () = watch.channel.attention.notified().fuse() => watch.attend(),
                () = upkeep.as_mut().fuse() => {
                    upkeep.as_mut().reset(Instant::now() + UPKEEP);
                    watch.upkeep()
                }
                end = following => {
                    // Any list that succeeds would reset a count of failures in a row, so time resets it.
                    let is_calm = last_failure.elapsed() > LONGEST_RETRY * 2;
                    (failures, last_failure) = (if is_calm { 1 } else { failures + 1 }, Instant::now());
                    watch.channel.feed.lock().deaf_since.get_or_insert_with(Instant::now);
                    end.unwrap_or_else(|error| watch.report(error, failures));
                    sleep(retry_delay(failures, LONGEST_RETRY, rng.u64(..))).await;
                    Next::ListAgain
                }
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
    fn take(&self, news: News) {
        let Some(cache) = self.cache.upgrade() else { return };
        let (now, mut feed) = (cache.tick(), self.channel.feed.lock());
        match news {
            News::ListBegins => feed.begin_list(now),
            News::Object(raw) => feed.watched(&raw, now),
            News::Deletion(raw) => feed.watched_deletion(&raw),
            News::ListEnds => {
                feed.end_list(now);
                let is_rewound = std::mem::take(&mut feed.is_rewound);
                drop(feed);
                if is_rewound {
                    cache.rewind(&self.channel);
                }
                self.channel.readable.notify_waiters();
                self.channel.attention.notify_one();
            }
        }
    }

    /// A view that came late needs a list of its own, since objects are not kept whole.
    fn attend(&self) -> Next {
        let feed = self.channel.feed.lock();
        match self.cache.strong_count() {
            0 => Next::Stop,
            _ if feed.wants_list => Next::ListAgain,
            _ if !feed.is_listing() && feed.views.values().any(|view| !view.synced) => {
                Next::ListAgain
            }
            _ => Next::Continue,
        }
    }

    fn upkeep(&self) -> Next {
        if self.cache.upgrade().is_none_or(|cache| cache.retire_if_unread(&self.channel)) {
            return Next::Stop;
        }
        let mut feed = self.channel.feed.lock();
        if feed.is_listing() || (feed.unconfirmed.is_empty() && !feed.has_missed_news()) {
            Next::Continue
        } else {
            Next::ListAgain
        }
    }

    /// Tells readers of a failure that makes the feed unreadable.
    fn report(&self, error: Error, failures: u32) {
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
            _ if feed.views.values().all(|view| view.synced) || failures < 3 => {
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
