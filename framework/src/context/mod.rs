//! What a sub-reconciler is handed for one pass.

mod children;
mod events;
mod item;
mod state;
mod turns;
mod writes;

use std::{
    any::{Any, TypeId, type_name},
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

pub use self::writes::Patch;
pub(crate) use self::{events::Recorder, item::Item};
use crate::{
    Env, Error, Found, Key, Kind, Reader, Result, Source,
    cache::{Erased, Identity, Tracker},
    lease::Fence,
    place::Ledger,
    sync::Lock,
};

/// A pass's access to the cluster. Reads are tracked, so the pass runs again when what it read
/// changes. Writes are guarded, skipped when they would change nothing, and visible at once.
///
/// Its methods fail when the server refuses a request or a kind cannot be read. Pass such errors up
/// with `?`: they are retried and reported for you.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Pass>, pub(crate) Arc<str>);

pub(crate) struct Pass {
    pub(crate) env: Env,
    pub(crate) fence: Arc<Fence>,

    /// The sub-reconciler's own name within its graph.
    pub(crate) name: Arc<str>,
    pub(crate) primary: Identity,
    pub(crate) generation: Option<i64>,
    pub(crate) ledger: Arc<dyn Ledger>,
    pub(crate) inputs: Vec<Arc<Results>>,
    pub(crate) owns: Arc<[Source<()>]>,
    pub(crate) item: Option<Item>,
    pub(crate) tracker: Arc<Tracker>,
    /// What the last pass left behind.
    pub(crate) earlier: Memory,
    pub(crate) memo: Arc<Memo>,
    pub(crate) notes: Lock<Notes>,
}

pub(crate) type Memo = Lock<Vec<Box<dyn Any + Send>>>;

/// What one pass leaves for the next. It does not survive a restart, so it only ever saves work or
/// makes a wait longer.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    pub(crate) timers: BTreeMap<String, Instant>,
    /// For each object applied: a hash of what was sent and of what the server made of it.
    pub(crate) applied: BTreeSet<u64>,
}

/// What a pass has to tell the engine, besides its outcome.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) results: Results,
    pub(crate) consumed: BTreeSet<TypeId>,
    pub(crate) status: BTreeMap<String, Value>,
    pub(crate) recheck_at: Option<Instant>,
    pub(crate) memory: Memory,
    pub(crate) claimed: bool,
    /// The kinds and keys of the children that it wants.
    children: BTreeSet<(String, Key)>,
}

pub(crate) type Results = BTreeMap<TypeId, Published>;

#[derive(Clone)]
pub(crate) struct Published {
    value: Erased,
    same: fn(&Erased, &Erased) -> bool,
}

impl PartialEq for Published {
    fn eq(&self, other: &Self) -> bool {
        (self.same)(&self.value, &other.value)
    }
}

impl Context {
    /// Reads a source from the cache, waiting for its first list if need be.
    pub async fn read<T: Send + Sync + 'static>(&self, source: &Source<T>) -> Result<Reader<T>> {
        let reader = self.0.env.cache().open(source).tracked_by(&self.0.tracker);
        reader.synced().await.map(|()| reader)
    }

    /// Reads one object from the cache of its whole kind.
    pub async fn get<K: Kind>(&self, key: impl Into<Key>) -> Result<Option<Found<K>>> {
        let key = key.into();
        self.read(&Source::<K>::all()).await?.get(key)
    }

    /// Reads one object from the server itself, as a destructive step should before it acts. This
    /// is not tracked, and starts no watch.
    pub async fn fetch<T: Send + Sync + 'static>(
        &self,
        source: &Source<T>,
        key: impl Into<Key>,
    ) -> Result<Option<Found<T>>> {
        let raw = self.0.env.cache().fetch(&source.address(key.into())).await?;
        Ok(raw.map(|raw| source.interpret(&raw)).transpose()?.flatten())
    }

    /// Offers a result to the sub-reconcilers that come after this one. They run again when it
    /// changes. There is one result per type, and a fan-out's items have none.
    pub fn publish<T: PartialEq + Send + Sync + 'static>(&self, result: T) {
        let same = |a: &Erased, b: &Erased| a.downcast_ref::<T>() == b.downcast_ref::<T>();
        self.0
            .notes
            .lock()
            .results
            .insert(TypeId::of::<T>(), Published { value: Arc::new(result), same });
    }

    /// The result of this type from a sub-reconciler that this one comes after, directly or not.
    pub fn input<T: Any + Send + Sync>(&self) -> Result<Arc<T>> {
        self.0.notes.lock().consumed.insert(TypeId::of::<T>());
        let published =
            self.0.inputs.iter().rev().find_map(|results| results.get(&TypeId::of::<T>()));
        published.and_then(|it| it.value.clone().downcast().ok()).ok_or_else(|| {
            let (name, wanted) = (&self.0.name, type_name::<T>());
            Error::msg(format!(
                "nothing before {name} has published a {wanted}; add an edge with after or needs"
            ))
        })
    }

    /// Sets a field of the status in which the conditions are kept; null removes it.
    pub fn report(&self, field: &str, value: impl Serialize) -> Result<()> {
        let value = serde_json::to_value(value)?;
        self.0.notes.lock().status.insert(field.into(), value);
        Ok(())
    }

    /// Runs this pass again after a while at the latest, for what no watch can show.
    pub fn recheck_after(&self, delay: Duration) {
        let (at, mut notes) = (Instant::now().checked_add(delay), self.0.notes.lock());
        notes.recheck_at = notes.recheck_at.into_iter().chain(at).min();
    }

    /// Whether every pass for the last `span` has asked this with the same label. If not yet, the
    /// pass runs again when it would be so.
    ///
    /// It uses the monotonic clock and begins anew after a restart, so it can be late but never early.
    pub fn has_lasted(&self, label: &str, span: Duration) -> bool {
        let since = self.0.earlier.timers.get(label).copied().unwrap_or_else(Instant::now);
        self.0.notes.lock().memory.timers.insert(label.into(), since);
        let remaining = span.saturating_sub(since.elapsed());
        if !remaining.is_zero() {
            self.recheck_after(remaining);
        }
        remaining.is_zero()
    }

    /// Uses a value that lasts from pass to pass of this sub-reconciler or item, one per type. It is
    /// back at its default after a restart, so nothing that must not be lost belongs in it.
    pub fn memo<T: Default + Send + 'static, R>(&self, task: impl FnOnce(&mut T) -> R) -> R {
        let kept = self.0.memo.lock().extract_if(.., |it| it.is::<T>()).next();
        let mut value: Box<T> = kept.and_then(|it| it.downcast().ok()).unwrap_or_default();
        let answer = task(&mut value);
        let mut memos = self.0.memo.lock();
        // Every item of a fan-out may have one, and most have no second.
        memos.reserve_exact(1);
        memos.push(value);
        answer
    }

    /// The wall clock. Another process's may differ by minutes.
    pub fn now(&self) -> SystemTime {
        self.0.env.now().into()
    }

    /// A number from the seeded random source.
    pub fn random(&self) -> u64 {
        self.0.env.random()
    }

    /// The domain of this operator's field managers and annotations.
    pub fn domain(&self) -> &str {
        &self.0.env.domain
    }

    /// The field manager of this pass's writes.
    pub fn manager(&self) -> &str {
        &self.1
    }

    /// The same pass, writing under another field manager. [`Self::apply`] and [`Self::own`] need
    /// one within the [domain](Self::domain).
    #[must_use]
    pub fn writing_as(&self, manager: &str) -> Self {
        Self(self.0.clone(), manager.into())
    }

    /// Fails unless this process holds its lease. Every write checks this; call it before any
    /// other effect.
    pub fn ensure_leading(&self) -> Result<()> {
        self.0.fence.check()
    }

    /// A client for what the methods here do not cover. It refuses to write without the lease, but
    /// its reads are not tracked, and its writes reach the cache only through the watch.
    pub fn client(&self) -> kube::Client {
        let (client, fence) = (self.0.env.client.clone(), self.0.fence.clone());
        let namespace = client.default_namespace().to_owned();
        let fenced = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let (client, fence) = (client.clone(), fence.clone());
            async move {
                if request.method() != http::Method::GET {
                    fence.check()?;
                }
                Ok::<_, tower::BoxError>(client.send(request).await?)
            }
        });
        kube::Client::new(fenced, namespace)
    }
}
