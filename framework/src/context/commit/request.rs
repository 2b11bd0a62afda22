//! One commit that waits for its answer.

use std::sync::Arc;

use futures::channel::oneshot;

use super::basis::Basis;
use crate::{
    Context, Error, Key, Result,
    budget::Budget,
    cache::{Address, Identity, Refresh},
    context::ledger::Page,
    sync::Lock,
    write::Write,
};

pub(crate) enum Deed {
    /// The pass acts by itself, once its decision is confirmed.
    Check,
    Writes(Vec<Write>, Option<Start>),
    Record(Arc<str>, Option<String>),
}

/// The writes begin an item's turn.
pub(crate) struct Start {
    pub(crate) budget: Arc<Budget>,
    pub(crate) item: Key,
}

pub(super) struct Request {
    pub(super) context: Context,
    pub(super) deed: Deed,
    reply: Lock<Option<oneshot::Sender<Result<()>>>>,
}

impl Request {
    pub(super) fn new(context: Context, deed: Deed, reply: oneshot::Sender<Result<()>>) -> Self {
        Self { context, deed, reply: Lock::new(Some(reply)) }
    }

    pub(super) fn is_open(&self) -> bool {
        self.reply.lock().is_some()
    }

    pub(super) fn answer(&self, answer: Result<()>) {
        if let Some(reply) = self.reply.lock().take() {
            reply.send(answer).ok();
        }
    }

    pub(super) fn basis(&self) -> Basis<'_> {
        Basis::of(&self.context)
    }

    pub(super) fn writes(&self) -> &[Write] {
        if let Deed::Writes(writes, _) = &self.deed { writes } else { &[] }
    }

    pub(super) fn start(&self) -> Option<&Start> {
        if let Deed::Writes(_, start) = &self.deed { start.as_ref() } else { None }
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &Identity> {
        self.writes().iter().filter_map(|write| write.guard.as_ref())
    }

    fn has_target(&self, address: &Address) -> bool {
        self.targets().any(|target| target.address == *address)
    }

    /// Whether it writes the object that has the records. Any later commit makes that conflict, so it
    /// needs no intent.
    pub(super) fn writes_ledger(&self) -> bool {
        matches!(self.deed, Deed::Record(..))
            || self.context.0.ledger.address().is_some_and(|it| self.has_target(&it))
    }

    /// A target is not asked for, since the write carries its version.
    pub(super) fn ask(&self, refresh: &mut Refresh) {
        let basis = self.basis();
        basis.ask(refresh);
        basis
            .item()
            .into_iter()
            .filter(|it| !self.has_target(it))
            .for_each(|it| refresh.object(it));
    }

    /// Fails if its decision is known not to hold.
    pub(super) fn check(&self, page: &Page) -> Result<()> {
        match self.targets().find(|target| self.context.0.env.cache().has_moved(target)) {
            Some(target) => Err(Error::outdated(&target.address)),
            None => self.basis().check(page),
        }
    }

    /// Whether it makes no difference which of the two lands first.
    pub(super) fn is_apart_from(&self, other: &Self) -> bool {
        let disturbs = |one: &Self, other: &Self| {
            let basis = other.basis();
            one.writes_ledger()
                || one
                    .targets()
                    .any(|it| basis.covers(&it.address) || other.has_target(&it.address))
        };
        !disturbs(self, other) && !disturbs(other, self)
    }
}
