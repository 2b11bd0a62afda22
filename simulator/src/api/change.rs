//! The change from one version of an object to the next.

use std::sync::Arc;

use super::object::Object;
use crate::Moment;

/// Who made a change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Actor {
    /// A simulated process, or a program that it ran: the code under test.
    Process(Arc<str>),
    /// Part of the environment: a built-in controller, a model, or a step of the scenario.
    Environment(&'static str),
}

impl Actor {
    /// Who makes the changes by which a restore of etcd takes objects back.
    pub const RESTORE: Self = Self::Environment("etcd");

    /// The process's name, or the environment's field manager.
    pub fn name(&self) -> &str {
        match self {
            Self::Process(name) => name,
            Self::Environment(name) => name,
        }
    }

    /// Whether this is the code under test.
    pub fn is_process(&self) -> bool {
        matches!(self, Self::Process(_))
    }
}

/// One write that changed the cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The resource as kubectl names it: `pods`, `daemonsets.apps`.
    pub resource: Arc<str>,
    /// The object before; `None` if it was created.
    pub before: Option<Arc<Object>>,
    /// The object afterwards; `None` if it is gone.
    pub after: Option<Arc<Object>>,
    /// Who wrote.
    pub actor: Actor,
    /// When.
    pub at: Moment,
    pub(crate) version: u64,
    pub(crate) latest: Arc<Object>,
}

impl Change {
    /// What violations and waivers call its object.
    pub(crate) fn subject(&self) -> String {
        format!("{}/{}", self.resource, self.object().key())
    }

    /// The object afterwards, or as it last was if it is gone.
    pub fn object(&self) -> &Arc<Object> {
        &self.latest
    }

    /// Whether this is a change to the named resource.
    pub fn is(&self, resource: &str) -> bool {
        *self.resource == *resource
    }

    /// Whether this change began the object's deletion, with or without finishing it.
    pub fn begins_deletion(&self) -> bool {
        self.before.as_ref().is_some_and(|before| !before.is_deleting())
            && self.after.as_ref().is_none_or(|after| after.is_deleting())
    }

    /// Whether the value at a JSON pointer differs; an object that is absent has none.
    pub fn alters(&self, pointer: &str) -> bool {
        let [before, after] =
            [&self.before, &self.after].map(|it| it.as_ref().and_then(|it| it.pointer(pointer)));
        // Versions share what a write left alone.
        before.map(std::ptr::from_ref) != after.map(std::ptr::from_ref) && before != after
    }
}
