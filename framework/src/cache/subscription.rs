//! The cache as a stream of events, for a host's own controller.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use futures::{Stream, stream};
use kube::runtime::watcher::Event;
use tokio::sync::Notify;

use super::{Cache, Erased, Reader, Source, Tracker};
use crate::{Key, sync::Lock};

type LastValues = BTreeMap<Key, Option<Erased>>;

/// What a subscriber has yet to hear of: each key once, with the value that it had before.
#[derive(Default)]
struct Backlog {
    keys: Lock<(VecDeque<Key>, LastValues)>,
    grown: Notify,
}

struct Subscription<T> {
    reader: Reader<T>,
    backlog: Arc<Backlog>,
    /// `None` until the source has synced.
    initial: Option<VecDeque<Event<Arc<T>>>>,
    tracker: Arc<Tracker>,
}

impl Cache {
    /// The objects of a source and then its changes, as `kube::runtime::watcher` would give them,
    /// but from the shared watch. It waits out every failure, such as a missing CRD.
    ///
    /// A subscriber that falls behind stalls nobody: it gets the latest state of each object that
    /// changed, deletions included.
    pub fn subscribe<T: Clone + Send + Sync + 'static>(
        &self,
        source: &Source<T>,
    ) -> impl Stream<Item = Event<T>> + Send + use<T> {
        let backlog = Arc::new(Backlog::default());
        let inbox = backlog.clone();
        let tracker = Tracker::new(
            self,
            Arc::new(move |change| {
                if let Some((key, old)) = change {
                    let (order, known) = &mut *inbox.keys.lock();
                    let last = known.entry(key.clone()).or_insert_with(|| {
                        order.push_back(key.clone());
                        None
                    });
                    *last = old.cloned().or(last.take());
                }
                inbox.grown.notify_one();
            }),
        );
        let subscription =
            Subscription { reader: self.open(source), backlog, initial: None, tracker };
        stream::unfold(subscription, |mut subscription| async {
            let event = match subscription.next().await {
                Event::Init => Event::Init,
                Event::InitDone => Event::InitDone,
                Event::InitApply(value) => Event::InitApply(T::clone(&value)),
                Event::Apply(value) => Event::Apply(T::clone(&value)),
                Event::Delete(value) => Event::Delete(T::clone(&value)),
            };
            Some((event, subscription))
        })
    }
}

impl<T: Send + Sync + 'static> Subscription<T> {
    async fn next(&mut self) -> Event<Arc<T>> {
        loop {
            if let Some(event) = self.ready() {
                return event;
            }
            self.backlog.grown.notified().await;
        }
    }

    fn ready(&mut self) -> Option<Event<Arc<T>>> {
        let tracked = self.reader.tracked_by(&self.tracker);
        if self.initial.is_none() {
            tracked.watch_health();
            tracked.health()?.ok()?;
            let objects = tracked.list().into_iter().map(|found| Event::InitApply(found.value));
            self.initial =
                Some([Event::Init].into_iter().chain(objects).chain([Event::InitDone]).collect());
        }
        if let Some(event) = self.initial.as_mut()?.pop_front() {
            return Some(event);
        }
        loop {
            let (key, last) = {
                let (order, known) = &mut *self.backlog.keys.lock();
                known.remove_entry(&order.pop_front()?)?
            };
            match (self.reader.get(key), last.and_then(|it| it.downcast().ok())) {
                (Ok(Some(found)), _) => return Some(Event::Apply(found.value)),
                (Ok(None), Some(last)) => return Some(Event::Delete(last)),
                _ => {}
            }
        }
    }
}
