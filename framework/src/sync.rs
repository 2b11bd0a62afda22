//! Small pieces of synchronisation that behave the same on every run.

use std::{
    collections::VecDeque,
    sync::{self, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use futures::task::AtomicWaker;

/// A mutex that outlives a panic, since a sub-reconciler's must not take the others down.
#[derive(Default)]
pub(crate) struct Lock<T>(sync::Mutex<T>);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Messages for one task. Sending never waits.
pub(crate) struct Mailbox<T> {
    queue: Lock<VecDeque<T>>,
    receiver: AtomicWaker,
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self { queue: Lock::new(VecDeque::new()), receiver: AtomicWaker::new() }
    }
}

impl<T> Mailbox<T> {
    pub(crate) fn send(&self, message: T) {
        self.queue.lock().push_back(message);
        self.receiver.wake();
    }

    pub(crate) fn poll_all(&self, context: &Context) -> Poll<VecDeque<T>> {
        self.receiver.register(context.waker());
        let all = std::mem::take(&mut *self.queue.lock());
        if all.is_empty() { Poll::Pending } else { Poll::Ready(all) }
    }
}

pub(crate) fn hash(bytes: impl AsRef<[u8]>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes.as_ref())
}
