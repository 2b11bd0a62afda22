//! Sending writes.

use std::time::Duration;

use serde_json::{Value, json};

use super::Context;
use crate::{
    ErrorKind, Reader, Result, Source, Transition,
    cache::{applied, raw::Raw},
    sync::hash,
    write::{Method, Write},
};

impl Context {
    /// Returns the object as the write has left it, which the cache then shows too.
    pub(crate) async fn send(&self, write: &Write) -> Result<Option<Raw>> {
        self.0.fence.check()?;
        let (to, cache) = (&write.address, self.0.env.cache());
        let (verb, method, uri, media) = write.request(&self.0.role.manager)?;
        tracing::debug!(verb, object = %to, "writing");
        let (reply, is_deletion) = (
            cache.send(to, method, uri, Some((media, &write.body))).await,
            write.method == Method::Delete,
        );
        let is_gone = match &reply {
            // A 404 for the status may only mean that the kind has none.
            Err(error) => {
                error.kind() == ErrorKind::NotFound && write.method != Method::MergeStatus
            }
            Ok(reply) => is_deletion && !reply.as_ref().is_some_and(|it| it.is_deleting),
        };
        if let Some(target) = write.guard.as_ref().filter(|_| is_gone) {
            cache.forget(to, &target.uid);
        }
        let reply = match reply {
            _ if is_deletion && is_gone => None,
            Ok(reply) => reply,
            Err(error) => {
                // The server quotes the values that it refuses.
                let is_harmless = matches!(
                    error.kind(),
                    ErrorKind::Conflict | ErrorKind::Forbidden | ErrorKind::NotFound
                );
                let error = match to.resource.kind == "Secret" && !is_harmless {
                    true => error.reworded("the server refused it"),
                    false => error,
                };
                return Err(error.during(format!("{verb} {to}")));
            }
        };
        self.0.notes.lock().written.push((to.clone(), reply.as_ref().map(Raw::version)));
        self.observe(write.transition.as_ref());
        Ok(reply)
    }

    /// Writes the primary, or the object in its place. After a failure that is read again: nothing else
    /// brings a host's primary up to date, and a watch may be behind.
    pub(crate) async fn write_place(&self, write: Write) -> Result<()> {
        let outcome = self.send(&write).await.map(drop);
        if outcome.as_ref().is_err_and(|it| it.kind() != ErrorKind::NotLeader) {
            self.0.env.cache().fetch(&write.address).await?;
        }
        outcome
    }

    pub(crate) fn observe(&self, transition: Option<&Transition>) {
        if let Some(transition) = transition {
            tracing::info!(%transition, "moved");
            (self.0.env.observer)(transition);
        }
    }

    /// Sends an apply, unless the fields that its manager owns already match. The pass runs again if
    /// someone changes them. Returns whether it wrote.
    pub(crate) async fn apply(&self, source: &Source<()>, write: &Write) -> Result<bool> {
        let (tracked, object) = (self.read(source).await?, &write.body);
        let owned = |reader: &Reader<()>| {
            let (_, applied) = reader.applied(&write.address.key)?;
            Some(applied.and_then(|it| it.by(&self.0.role.manager).cloned()).unwrap_or(json!({})))
        };
        // The server may respell what it is sent, as it does quantities.
        let matches = |owned: &Value| {
            applied::matches(object, owned)
                || self.0.earlier.applied.contains(&pairing(object, owned))
        };
        // Tracked only afterwards, so that our own write does not make the pass run again.
        let is_due = !owned(&tracked.untracked()).as_ref().is_some_and(matches);
        if is_due {
            self.send(write).await?;
        }
        match owned(&tracked).filter(|owned| is_due || matches(owned)) {
            Some(owned) => drop(self.0.notes.lock().memory.applied.insert(pairing(object, &owned))),
            // It changed again before we could listen.
            None if !is_due => self.recheck_after(Duration::ZERO),
            None => {}
        }
        Ok(is_due)
    }
}

fn pairing(sent: &Value, owned: &Value) -> u64 {
    hash(format!("{sent}{owned}"))
}
