//! A fan-out's item, and its slot in the rollout budget.

use std::ops::Deref;

use crate::{
    Context, Edit, Effect, Found, Key, Limit, Outcome, Result,
    budget::{Claim, Slots, Wait},
    context::Subject,
    context::commit::Start,
};

/// The object that a pass of a [fan-out](crate::GraphBuilder::for_each) is about.
///
/// The items share a rollout budget. One holds a slot for as long as each of its passes begins its
/// [turn](Self::turn) or [keeps](Self::keep_slot) it, so its object has to show that it is in flight.
pub struct Item<T> {
    pub(crate) found: Found<T>,
    pub(crate) context: Context,
}

/// An item's right to begin. Unless that pass begins, or fails, the turn goes to the next item.
#[must_use = "begin it with an edit, and commit that"]
pub struct Turn(Context);

impl<T> Deref for Item<T> {
    type Target = Found<T>;

    fn deref(&self) -> &Found<T> {
        &self.found
    }
}

impl<T> Item<T> {
    /// Whether it appeared while the fan-out was running, and has not yet ended a pass.
    pub fn is_new(&self) -> bool {
        self.context.0.subject.as_ref().is_some_and(|it| it.is_new)
    }

    /// Asks to begin, as one of at most so many.
    ///
    /// # Errors
    /// Until it is the item's turn. Passed up with `?`, the error leaves it Waiting, and it runs again
    /// when its turn has come.
    pub fn turn(&self, limit: Limit) -> Result<Turn> {
        let message = match self.with_slots(|slots, item| slots.request(item, limit)) {
            Some(Err(Wait::Queued)) => "waits for its turn".into(),
            Some(Err(Wait::HaltedBy(failed))) => format!("the rollout is halted at {failed}"),
            _ => return Ok(Turn(self.context.clone())),
        };
        self.claim(Claim::Unchanged);
        Err(Outcome::waiting("Queued", message).into())
    }

    /// Says that it is in flight, or keeps its turn for a later pass. Call this before anything that
    /// could end the pass early.
    pub fn keep_slot(&self) {
        self.claim(Claim::InFlight);
        self.with_slots(|slots, item| slots.hold(item, false));
    }

    /// Says that it has begun and failed. It keeps its slot, and no other item begins.
    pub fn halt_rollout(&self) {
        self.claim(Claim::Failed);
        self.with_slots(|slots, item| slots.hold(item, true));
    }

    fn claim(&self, claim: Claim) {
        self.context.0.notes.lock().claim = Some(claim);
    }

    fn with_slots<R>(&self, task: impl FnOnce(&mut Slots, &Key) -> R) -> Option<R> {
        let subject = self.context.0.subject.as_ref()?;
        Some(task(&mut subject.budget.slots.lock(), &subject.label))
    }
}

impl Turn {
    /// The edit by which the item's object comes to show that it is in flight. If the server refuses
    /// that, the slot goes to the next item.
    pub fn begin(self, edit: Edit) -> Effect<'static> {
        let pass = &self.0.0;
        pass.notes.lock().claim = Some(Claim::Unchanged);
        let start = |it: &Subject| Start { budget: it.budget.clone(), item: it.label.clone() };
        edit.into_effect(pass.subject.as_ref().map(start))
    }
}
