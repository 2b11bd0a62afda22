//! Deleting objects.

use std::marker::PhantomData;

use crate::{
    Effect, Found, Input, Rights, Source, Verb, context::commit::Action, input::Needs, write::Write,
};

/// Deletes objects that were read as `T`, with their dependants. A deletion has to be
/// [committed](crate::Context::commit).
pub struct Deletes<T>(PhantomData<fn(T)>);

impl<T: 'static> Deletes<T> {
    /// Declares the objects. The right to patch them is for fencing a deletion whose fate is unknown.
    pub fn declare(source: &Source<T>) -> Input<Self> {
        let rights = Rights::of(source, &[Verb::Get, Verb::Patch, Verb::Delete]);
        Input::new(Needs { rights, ..Needs::of_state() }, |_| Self(PhantomData))
    }

    /// Deletes an object at the version that was read. If it is gone already, that is success.
    pub fn delete(&self, object: &Found<T>) -> Effect<'static> {
        self.delete_all([object])
    }

    /// Deletes several on one decision, which is then checked once.
    pub fn delete_all<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a Found<T>>,
    ) -> Effect<'static> {
        let writes = objects.into_iter().map(|object| Write::delete(&object.identity));
        Effect(Ok(Action::Guarded(writes.collect(), None)))
    }
}
