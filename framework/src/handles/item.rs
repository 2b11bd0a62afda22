//! A fan-out's item, and its slot in the rollout budget.

use std::ops::Deref;

use crate::{
    Context, Edit, Effect, Found, Key, Limit, Outcome, Result,
    budget::{Slots, Wait},
    commit::Start,
    context::Subject,
};

/// The object that a pass of a [fan-out](crate::GraphBuilder::for_each) is about.
///
/// The items share a rollout budget. One holds a slot for as long as each of its passes asks for a
/// [turn](Self::turn) or [keeps](Self::keep_slot) it, so its object has to show that it is in flight.
pub struct Item<T> {
    pub(crate) found: Found<T>,
    pub(crate) context: Context,
}

/// An item's right to begin.
#[must_use = "begin it with an edit, and commit that"]
pub struct Turn(Option<Start>);

impl<T> Deref for Item<T> {
    type Target = Found<T>;

    fn deref(&self) -> &Found<T> {
        &self.found
    }
}

impl<T> Item<T> {
    /// Whether it appeared while the fan-out was running, and has not yet ended a pass.
    pub fn is_new(&self) -> bool {
        self.subject().is_some_and(|it| it.is_new)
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
            _ => {
                let start =
                    |it: &Subject| Start { budget: it.budget.clone(), item: it.label.clone() };
                return Ok(Turn(self.subject().map(start)));
            }
        };
        Err(Outcome::waiting("Queued", message).into())
    }

    /// Says that it is in flight. Call this before anything that could end the pass early.
    pub fn keep_slot(&self) {
        self.with_slots(|slots, item| slots.hold(item, false));
    }

    /// Says that it has begun and failed. It keeps its slot, and no other item begins.
    pub fn halt_rollout(&self) {
        self.with_slots(|slots, item| slots.hold(item, true));
    }

    fn subject(&self) -> Option<&Subject> {
        self.context.0.subject.as_ref()
    }

    fn with_slots<R>(&self, task: impl FnOnce(&mut Slots, &Key) -> R) -> Option<R> {
        self.context.0.notes.lock().keeps_slot = true;
        self.subject().map(|it| task(&mut it.budget.slots.lock(), &it.label))
    }
}

impl Turn {
    /// The edit by which the item's object comes to show that it is in flight. If the server refuses
    /// that, the slot goes to the next item.
    pub fn begin(self, edit: Edit) -> Effect<'static> {
        edit.into_effect(self.0)
    }
}
