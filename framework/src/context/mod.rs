//! What a sub-reconciler is handed for one pass, besides its inputs.

pub(crate) mod commit;
mod events;
pub(crate) mod ledger;
mod pass;
mod writes;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use tokio::time::Instant;

pub(crate) use self::pass::{Memo, Memory, Notes, Pass, Role, Subject};
use crate::{Machine, Reader, Result, Source, State, sync::hash};

/// A pass's clock, timers and voice, and its way to [commit](Self::commit) an effect. It reaches the
/// cluster's objects only through the handles that were declared as its [inputs](crate::Inputs).
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Pass>);

impl Context {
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

    /// The annotation in which a machine or a record of this name is kept.
    pub fn state_annotation(&self, name: &str) -> String {
        ledger::annotation(self.domain(), name)
    }

    /// Whether the machine has been in its state for longer than [`State::timeout`] allows, in the
    /// sense of [`Self::has_lasted`].
    pub fn timed_out<S: State>(&self, machine: &Machine<S>) -> bool {
        let label =
            || format!("{} {:x}", S::NAME, hash(machine.stored.as_deref().unwrap_or_default()));
        machine.state().timeout().is_some_and(|limit| self.has_lasted(&label(), limit))
    }

    /// Reads a source from the cache, waiting for its first list if need be.
    pub(crate) async fn read<T: Send + Sync + 'static>(
        &self,
        source: &Source<T>,
    ) -> Result<Reader<T>> {
        let reader = self.0.env.cache().open(source).tracked_by(&self.0.tracker);
        reader.synced().await.map(|()| reader)
    }

    pub(crate) async fn read_for_bookkeeping<T: Send + Sync + 'static>(
        &self,
        source: &Source<T>,
    ) -> Result<Reader<T>> {
        let reader = self.0.env.cache().open(source).tracked_by(&self.0.tracker).for_bookkeeping();
        reader.synced().await.map(|()| reader)
    }
}
