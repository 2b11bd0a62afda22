//! Running a graph inside someone else's controller.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{Stream, channel::oneshot, stream};
use kube::runtime::reflector::ObjectRef;
use serde::Serialize;
use tokio::{sync::Notify, task::JoinHandle};

use crate::{
    Env, Graph, Key, Kind, Report,
    engine::{Mail, Setup},
    lease::Fence,
    sync::Lock,
};

/// How long a host's reconcile waits for the graph before it goes on with the report so far.
const PATIENCE: Duration = Duration::from_secs(10);

/// A graph inside a host controller. The host hands it each primary, so the primaries are not
/// watched a second time.
///
/// From then on it works in the background, with its own retries: it keeps going while the host's
/// reconcile fails or waits, and none of its errors becomes the host's. It stops when dropped.
/// Leader election is the host's.
pub struct Embedded<P> {
    setup: Arc<Setup<P>>,
    news: Arc<News>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct News {
    reports: Lock<std::collections::BTreeMap<Key, Report>>,
    unannounced: Lock<BTreeSet<Key>>,
    arrived: Notify,
}

impl<P: Kind + Serialize> Graph<P> {
    /// Starts the graph in the background, for a host controller to call.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn embed(mut self, env: Env) -> Embedded<P> {
        let news = Arc::new(News::default());
        let (inbox, callback) = (news.clone(), self.settings.callback.take());
        self.settings.callback = Some(Arc::new(move |primary, report| {
            inbox.reports.lock().insert(Key::of(primary), report.clone());
            inbox.unannounced.lock().insert(Key::of(primary));
            inbox.arrived.notify_one();
            callback.iter().for_each(|callback| callback(primary, report));
        }));
        let setup = Setup::new(env, self, true);
        Embedded { task: tokio::spawn(setup.clone().run(Arc::new(Fence::Open))), setup, news }
    }
}

impl<P: Kind + Serialize> Embedded<P> {
    /// Hands over the primary as the host last saw it, waits up to ten seconds for the work that
    /// this causes, and reports. If nothing has changed, nothing runs.
    pub async fn reconcile(&self, primary: &P) -> Report {
        let key = Key::of(primary);
        match serde_json::to_string(primary).and_then(|json| serde_json::from_str(&json)) {
            Ok(raw) => self
                .setup
                .env
                .cache()
                .feed_by_hand(&self.setup.primaries.address(key.clone()), &raw),
            Err(_) => tracing::error!(%key, "the primary does not serialise as an object"),
        }
        let (reply, settled) = oneshot::channel();
        self.setup.mailbox.send(Mail::Settle(key.clone(), reply));
        let outcome = tokio::time::timeout(PATIENCE, settled).await;
        self.news.unannounced.lock().remove(&key);
        let mut reports = self.news.reports.lock();
        match outcome {
            Ok(Ok(report)) => report,
            // The primary is gone.
            Ok(Err(_)) => reports.remove(&key).unwrap_or_default(),
            Err(_) => reports
                .get(&key)
                .filter(|it| it.generation == primary.meta().generation)
                .cloned()
                .unwrap_or_default(),
        }
    }

    /// Stops all work for a primary, without teardown. Call it when one is deleted, unless the graph
    /// has a finalizer; otherwise the graph notices only when it next writes for that primary.
    pub fn forget(&self, primary: &P) {
        let (key, uid) = (Key::of(primary), primary.meta().uid.as_deref().unwrap_or_default());
        self.news.reports.lock().remove(&key);
        self.setup.env.cache().forget(&self.setup.primaries.address(key), uid);
    }

    /// The primaries whose report has changed, for `Controller::reconcile_on`. Take one stream only.
    pub fn triggers(&self) -> impl Stream<Item = ObjectRef<P>> + Send + Sync + use<P> {
        stream::unfold(self.news.clone(), |news| async {
            loop {
                let next = news.unannounced.lock().pop_first();
                let Some(key) = next else {
                    news.arrived.notified().await;
                    continue;
                };
                let mut reference = ObjectRef::new(key.name());
                reference.namespace = key.namespace().map(String::from);
                return Some((reference, news));
            }
        })
    }
}

impl<P> Drop for Embedded<P> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
