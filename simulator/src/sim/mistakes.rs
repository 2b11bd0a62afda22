//! What can be wrong with a description.

use super::{MAX_NODES, Sim};
use crate::{Oracle, World, world::Waiver};

impl Sim {
    /// The first thing that is wrong with the description itself.
    pub(crate) fn mistake(&self) -> Option<String> {
        let named = || self.steps.iter().filter_map(|(_, step)| step.process());
        let exists = |name: &str| {
            self.staff().iter().any(|(role, _)| role.group == name)
                || named().any(|it| it == (name, true))
        };
        let unknown = named().find(|(name, _)| !exists(name));
        let unknown = unknown
            .map(|(name, _)| format!("a step names the process {name:?}, which is never started"));
        let nobody = self
            .users
            .iter()
            .find(|(name, _)| !exists(name) && self.daemons.iter().all(|it| it.0 != *name));
        let unknown = unknown.or(nobody.map(|(name, _)| {
            format!("the process {name:?} is given a user, but is never started")
        }));
        let hasty = (self.quiet() >= self.patience()).then(|| {
            "the time in which it has to converge must be longer than the quiet time".to_owned()
        });
        let huge = (self.nodes > MAX_NODES).then(|| format!("the limit is {MAX_NODES} nodes"));
        self.mistakes.first().cloned().or(unknown).or(hasty).or(huge)
    }

    pub(crate) fn invariant_names(&self) -> Vec<String> {
        let of_models = self.models.iter().flat_map(|it| it.invariants());
        of_models.chain(Oracle::ALL.iter().map(|it| it.name())).map(String::from).collect()
    }

    /// Whether nothing in this cluster could ever be the waiver's subject.
    pub(crate) fn names_nothing(&self, waiver: &Waiver, world: &World) -> bool {
        let Waiver::Subject(_, subject) = waiver else { return false };
        let resources = world.server.registry.served().map(|it| &*it.id);
        let started = self.steps.iter().filter_map(|(_, step)| Some(step.process()?.0));
        let staff = self.staff();
        let own =
            staff.iter().map(|it| &*it.0.group).chain(self.end_states.iter().map(|it| &*it.0));
        !resources.chain(started).chain(own).any(|name| {
            name.starts_with(subject)
                || subject.strip_prefix(name).is_some_and(|rest| rest.starts_with(['/', '-']))
        })
    }
}
