//! The one way to an effect that cannot be undone. `docs/commit.md` has the argument.

mod basis;
mod desk;
mod intent;
mod request;

use std::sync::Arc;

use futures::{
    channel::oneshot,
    future::{BoxFuture, Either, select},
};

use self::request::Request;
pub(crate) use self::{
    basis::{Evidence, Outputs},
    desk::Desk,
    intent::Intent,
    request::{Deed, Start},
};
use crate::{Context, Error, Result, write::Write};

/// With this many writes to a commit, the intents of 16 passes fit an annotation with room to spare.
const MOST_WRITES: usize = 32;

/// Something to [commit](Context::commit): a deletion, an edit, the beginning of an item's turn, a
/// creation, or work outside the framework. Nothing happens until then.
#[must_use = "give it to Context::commit"]
pub struct Effect<'a>(pub(crate) Result<Action<'a>>);

pub(crate) enum Action<'a> {
    /// Writes that land only on the versions that were read.
    Guarded(Vec<Write>, Option<Start>),
    Unguarded(BoxFuture<'a, Result<()>>),
}

impl Context {
    /// Carries out an effect, provided that the decision for it still holds.
    ///
    /// All that the pass has read is first checked against the server: objects, lists and absences,
    /// records, the primary, and what its inputs were made from. The write is then recorded with the
    /// primary's state, and sent for exactly the version that was read. No later commit is made before
    /// it has landed or can no longer land, by this leader or by another.
    ///
    /// A creation and [outside work](crate::Access::effect) are checked alike, but have no version to
    /// be guarded by, so they can still land late.
    ///
    /// # Errors
    /// [`Outdated`](crate::ErrorKind::Outdated) if something has changed. Pass it up with `?`, and the
    /// pass runs again.
    pub async fn commit<'a>(&self, effect: impl Into<Effect<'a>>) -> Result<()> {
        let action = effect.into().0?;
        match action {
            Action::Unguarded(work) => {
                self.submit(Deed::Check).await?;
                self.0.fence.check()?;
                self.0.notes.lock().has_acted_unguarded = true;
                work.await
            }
            Action::Guarded(mut writes, mut start) => {
                while !writes.is_empty() {
                    let some = writes.drain(..writes.len().min(MOST_WRITES)).collect();
                    self.submit(Deed::Writes(some, start.take())).await?;
                }
                Ok(())
            }
        }
    }

    /// Changes a record. That is a commit too, so what was decided on its old text cannot land afterwards.
    pub(crate) async fn store(&self, name: &Arc<str>, text: Option<String>) -> Result<()> {
        self.submit(Deed::Record(name.clone(), text.clone())).await?;
        self.0.notes.lock().records.insert(name.clone(), text);
        Ok(())
    }

    /// Whoever gets to the desk serves all who wait there, so that they share their requests.
    pub(crate) async fn submit(&self, deed: Deed) -> Result<()> {
        let ((reply, mut answer), desk) = (oneshot::channel(), &self.0.desk);
        let request = Arc::new(Request::new(self.clone(), deed, reply));
        desk.enqueue(&request);
        loop {
            match select(&mut answer, desk.sitting.lock()).await {
                Either::Left((answer, _)) => return answer.map_err(Error::other)?,
                Either::Right((_sitting, _)) => desk.sit(self).await,
            }
        }
    }
}
