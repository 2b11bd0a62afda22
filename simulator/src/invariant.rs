//! A check of the user's own, as a model.

use crate::{Change, Model, World};

type Check = dyn Fn(&World, &Change) -> Result<(), String> + Send + Sync;

pub(crate) struct Invariant {
    pub(crate) name: String,
    pub(crate) check: Box<Check>,
}

impl Model for Invariant {
    fn invariants(&self) -> Vec<&str> {
        vec![&self.name]
    }

    fn observe(&self, world: &mut World, change: &Change) {
        if let (true, Err(why)) = (world.journal.open, (self.check)(world, change)) {
            let why = if why.is_empty() { "it does not hold after this write".into() } else { why };
            world.violate(&self.name, &change.subject(), why);
        }
    }
}
