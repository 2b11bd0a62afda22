//! Which Events this process has sent.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use crate::sync::Lock;

/// The server keeps an Event for an hour, and until then a repeat tells nothing new.
const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct Recorder(Lock<BTreeMap<u64, Instant>>);

impl Recorder {
    pub(crate) fn is_news(&self, event: u64) -> bool {
        let mut sent = self.0.lock();
        if sent.get(&event).is_some_and(|at| at.elapsed() < LIFETIME) {
            return false;
        }
        if sent.len() >= MAX_REMEMBERED {
            sent.pop_first();
        }
        sent.insert(event, Instant::now());
        true
    }

    pub(crate) fn forget(&self, event: u64) {
        self.0.lock().remove(&event);
    }
}
