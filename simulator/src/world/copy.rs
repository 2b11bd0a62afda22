//! Copying a world, so that many episodes can start from one checkpoint.

use std::any::{Any, TypeId};

use super::{World, dice::Dice};

type State = Box<dyn Any + Send>;

/// Names one type of a model's state, for [`Model::states`](crate::Model::states).
pub struct StateCopier(TypeId, fn(&State) -> Option<State>);

impl StateCopier {
    /// For the state that is kept as a `T`.
    pub fn of<T: Any + Clone + Send>() -> Self {
        Self(TypeId::of::<T>(), |state| Some(Box::new(state.downcast_ref::<T>()?.clone())))
    }
}

impl World {
    /// A copy that has no clients, and whose choices follow from another seed. There is none while a
    /// model has a job waiting, or if it keeps a state that it has not named.
    pub(crate) fn copy(&self, seed: u64) -> Option<Self> {
        let agenda = self.agenda.copy()?;
        let copiers: Vec<_> = self.models.iter().flat_map(|it| it.states()).collect();
        let copy = |(id, state): (&TypeId, &State)| {
            Some((*id, copiers.iter().find(|it| it.0 == *id)?.1(state)?))
        };
        Some(Self {
            states: self.states.iter().map(copy).collect::<Option<_>>()?,
            agenda,
            server: self.server.clone(),
            watches: self.watches.successor(),
            dice: Dice::new(seed),
            models: self.models.clone(),
            journal: self.journal.clone(),
            users: self.users.clone(),
            timing: None,
            setting_up: false,
            haste: self.haste,
            down_until: self.down_until,
            announcing: false,
        })
    }
}
