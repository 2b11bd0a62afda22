//! One start of a process, inside the simulation or outside it.

use std::collections::BTreeSet;

use super::instance::Instance;
use crate::{
    Moment,
    api::calls::Call,
    process::{
        child::{Child, Order, Pending, Tell},
        clock::Flaw,
    },
};

pub(super) enum Running {
    Inside(Instance),
    Outside(Outsider),
}

pub(super) struct Outsider {
    pub(super) child: Box<dyn Child>,
    pub(super) is_terminated: bool,
    /// The paths that it has read. Reading a new one is a sign that it is still starting.
    pub(super) read: BTreeSet<String>,
    pub(super) has_asked: bool,
    pub(super) tell: Tell,
}

impl Outsider {
    pub(super) fn is_up(&self) -> bool {
        self.has_asked && !self.is_terminated
    }
}

impl Running {
    pub(super) fn inside(&mut self) -> Option<&mut Instance> {
        match self {
            Self::Inside(instance) => Some(instance),
            Self::Outside(_) => None,
        }
    }

    pub(super) fn outside(&self) -> Option<&Outsider> {
        match self {
            Self::Inside(_) => None,
            Self::Outside(outsider) => Some(outsider),
        }
    }

    pub(super) fn listens_for(&self, call: &Call) -> bool {
        match self {
            Self::Inside(instance) => instance.port.listener(call).is_some(),
            Self::Outside(outsider) => outsider.is_up(),
        }
    }

    pub(super) fn take(&self, call: Call) {
        match self {
            Self::Inside(instance) => {
                instance.port.listener(&call).and_then(|it| it.send(call).ok());
            }
            Self::Outside(it) => it.child.order(Order::Call(Pending::new(call, it.tell.clone()))),
        }
    }

    pub(super) fn set_clock(&self, flaw: Flaw) {
        if let Self::Inside(instance) = self {
            instance.set_clock(flaw);
        }
    }

    /// Sends SIGTERM, and returns whether the process may have a handler for it.
    pub(super) fn terminate(&mut self) -> bool {
        match self {
            Self::Inside(instance) => instance.terminate(),
            Self::Outside(outsider) => {
                outsider.child.order(Order::Terminate);
                outsider.is_terminated = true;
                true
            }
        }
    }

    pub(super) fn was_terminated(&self) -> bool {
        match self {
            Self::Inside(instance) => instance.was_terminated(),
            Self::Outside(outsider) => outsider.is_terminated,
        }
    }

    /// One inside needs no telling, since it runs only when it is given a turn.
    pub(super) fn freeze(&self) {
        self.outside().into_iter().for_each(|it| it.child.order(Order::Freeze));
    }

    pub(super) fn thaw(&mut self, now: Moment) {
        match self {
            Self::Inside(instance) => instance.jump_to(now),
            Self::Outside(outsider) => outsider.child.order(Order::Thaw),
        }
    }
}
