//! One watch per kind and scope, shared by every reader.

pub(crate) mod applied;
mod feed;
mod follow;
mod found;
mod index;
pub(crate) mod raw;
mod reader;
mod refresh;
mod requests;
mod source;
mod subscription;
mod tracker;
mod view;
mod watch;

use std::sync::{
    Arc, Weak,
    atomic::{AtomicU64, Ordering},
};

use tokio::sync::Notify;

use self::{feed::Feed, follow::Follower, refresh::Field, source::Scope, view::View};
pub(crate) use self::{
    follow::SHORTEST_RESTORE,
    found::{Address, Identity},
    refresh::Refresh,
    source::Erased,
    tracker::{Tracker, Written},
    view::{Interest, Listener},
};
pub use self::{
    found::Found,
    index::Index,
    reader::Reader,
    source::{Kind, Source},
};
use crate::{Key, Result, metrics::Metrics, sync::Lock};

/// The shared watch cache. Get it from [`Env::cache`](crate::Env::cache).
///
/// - A watch starts with its first reader, and stops within a minute of losing its last.
/// - The writes of passes are visible at once, without waiting for the
///   watch.
/// - A kind that is not synced, forbidden or not installed is an error, never an empty list.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    client: kube::Client,
    domain: Arc<str>,
    namespace: Option<String>,
    metrics: Metrics,
    rng: Lock<fastrand::Rng>,
    channels: Lock<Vec<Arc<Channel>>>,
    /// Orders requests against lists, and numbers views and listeners.
    clock: AtomicU64,
    /// Who wants to hear that etcd has been restored.
    rewind_listeners: Lock<Vec<Weak<dyn Fn() + Send + Sync>>>,
}

/// A feed, and the signals between its readers and its task.
struct Channel {
    scope: Arc<Scope>,
    feed: Lock<Feed>,
    /// A view was added, or the cache was dropped.
    attention: Notify,
    /// A list has ended or failed.
    readable: Notify,
    /// Views that had no reader at the last upkeep.
    unread: Lock<Vec<u64>>,
}

impl Channel {
    fn address(&self, key: &Key) -> Address {
        Address { resource: self.scope.resource.clone(), key: key.clone() }
    }

    /// Changes the feed from outside its task.
    fn update(&self, change: impl FnOnce(&mut Feed)) {
        let mut feed = self.feed.lock();
        change(&mut feed);
        if feed.wants_list {
            self.attention.notify_one();
        }
    }

    fn distrust(&self) {
        if !self.scope.fed_by_hand {
            self.feed.lock().distrust();
            self.attention.notify_one();
        }
    }
}

impl Cache {
    pub(crate) fn new(
        client: kube::Client,
        domain: Arc<str>,
        namespace: Option<String>,
        seed: u64,
        metrics: Metrics,
    ) -> Self {
        let (rng, channels, clock) =
            (Lock::new(fastrand::Rng::with_seed(seed)), Lock::default(), AtomicU64::new(1));
        Self(Arc::new(Shared {
            client,
            domain,
            namespace,
            metrics,
            rng,
            channels,
            clock,
            rewind_listeners: Lock::default(),
        }))
    }

    /// Waits for a source to be synced. The reader stays current, and keeps the watch alive.
    ///
    /// # Errors
    /// If the kind is forbidden or not installed, or the server cannot be reached. The watch keeps
    /// trying for a while, so asking again later can succeed.
    pub async fn read<T: Send + Sync + 'static>(&self, source: &Source<T>) -> Result<Reader<T>> {
        let reader = self.open(source);
        reader.synced().await.map(|()| reader)
    }

    /// Starts the watch if need be, without waiting for it.
    pub(crate) fn open<T: Send + Sync + 'static>(&self, source: &Source<T>) -> Reader<T> {
        let shared = &self.0;
        // Held throughout, so that upkeep cannot retire the channel under us.
        let mut channels = shared.channels.lock();
        let default = shared.namespace.as_deref();
        let existing = channels.iter().find(|it| it.scope.is_same_watch(&source.scope, default));
        let channel = existing.cloned().unwrap_or_else(|| {
            let channel = self.start(source);
            channels.push(channel.clone());
            channel
        });
        let mut feed = channel.feed.lock();
        let known = feed.views.iter().find(|(_, view)| view.lens.is_same(&source.lens));
        let id = known.map_or_else(|| shared.tick(), |(id, _)| *id);
        let synced = source.scope.fed_by_hand
            || (feed.listed_once && (source.lens.keeps_nothing() || feed.slots.is_empty()));
        let view = feed.views.entry(id).or_insert_with(|| {
            channel.attention.notify_one();
            View::new(source.lens.clone(), synced)
        });
        view.readers += 1;
        drop(feed);
        Reader::new(self.clone(), channel, id)
    }

    /// Calls `listener` after each restore of etcd, for as long as it is kept.
    pub(crate) fn on_rewind(&self, listener: &Arc<dyn Fn() + Send + Sync>) {
        let mut listeners = self.0.rewind_listeners.lock();
        listeners.retain(|it| it.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
    }

    /// Has every watch list again, since the server may no longer be the one that it is following.
    pub(crate) fn doubt(&self) {
        for channel in self.0.channels.lock().iter().filter(|it| !it.scope.fed_by_hand) {
            channel.update(|feed| feed.wants_list = true);
        }
    }

    fn follower(&self, scope: &Scope, field: Option<&Field>) -> Follower {
        let mut scope = scope.clone();
        scope.fields.extend(field.map(|(path, value)| (path.to_string(), value.clone())));
        Follower::new(
            self.0.client.clone(),
            &scope,
            scope.watched_namespace(self.0.namespace.as_deref()),
        )
    }

    fn start<T>(&self, source: &Source<T>) -> Arc<Channel> {
        let (shared, scope) = (&self.0, &source.scope);
        let channel = Arc::new(Channel {
            scope: scope.clone(),
            feed: Lock::new(Feed::new(scope.clone(), &shared.domain, shared.metrics.clone())),
            attention: Notify::new(),
            readable: Notify::new(),
            unread: Lock::default(),
        });
        if !scope.fed_by_hand {
            tokio::spawn(watch::run(
                Arc::downgrade(shared),
                channel.clone(),
                self.follower(scope, None),
                shared.rng.lock().u64(..),
            ));
        }
        channel
    }
}

impl Shared {
    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::Relaxed)
    }

    /// One watch has found etcd restored, so the others may still show a future that has been undone.
    fn rewind(&self, found_by: &Arc<Channel>) {
        tracing::warn!(
            "objects have gone back to older versions, as after a restore of etcd; starting afresh"
        );
        for channel in self.channels.lock().iter().filter(|it| !Arc::ptr_eq(it, found_by)) {
            channel.distrust();
        }
        self.rewind_listeners
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|listener| listener());
    }

    /// Drops the views that have had no reader since the last call, and with the last the channel.
    fn retire_if_unread(&self, channel: &Arc<Channel>) -> bool {
        let mut channels = self.channels.lock();
        let (mut feed, mut unread) = (channel.feed.lock(), channel.unread.lock());
        feed.views.retain(|id, view| view.readers > 0 || !unread.contains(id));
        *unread =
            feed.views.iter().filter(|(_, view)| view.readers == 0).map(|(id, _)| *id).collect();
        if feed.views.is_empty() {
            channels.retain(|other| !Arc::ptr_eq(other, channel));
        }
        feed.views.is_empty()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.channels.lock().iter().for_each(|channel| channel.attention.notify_one());
    }
}
