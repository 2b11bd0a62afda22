//! What passes between a run and a program that the operating system runs for it.

use std::{io, sync::Arc};

use super::Request;
use crate::{
    User,
    api::calls::{Call, Reply},
};

pub(crate) trait Launcher: Send + Sync {
    fn launch(&self, birth: Birth) -> io::Result<Box<dyn Child>>;
}

/// One start of a program. Dropping it kills that, and all that it has started.
pub(crate) trait Child {
    fn order(&self, order: Order);
}

pub(crate) type Tell = Arc<dyn Fn(News) + Send + Sync>;

pub(crate) struct Birth {
    /// As a pod's name.
    pub(crate) identity: String,
    pub(crate) user: Option<User>,
    pub(crate) tell: Tell,
}

pub(crate) enum Order {
    Terminate,
    Freeze,
    Thaw,
    /// A call to a webhook that it serves.
    Call(Pending),
}

/// A call that gets a reply even if the program dies first.
pub(crate) struct Pending {
    pub(crate) call: Box<Call>,
    reply: Reply,
    tell: Tell,
}

impl Pending {
    pub(crate) fn new(call: Call, tell: Tell) -> Self {
        Self {
            call: call.into(),
            reply: Err("failed to call webhook: connection refused".into()),
            tell,
        }
    }

    pub(crate) fn reply(mut self, reply: Reply) {
        self.reply = reply;
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        (self.tell)(News::Replied(self.call.clone(), self.reply.clone()));
    }
}

pub(crate) enum News {
    /// It has had to wait for its turn until now.
    Started,
    Request(Box<Request>),
    Log(String),
    Replied(Box<Call>, Reply),
    /// With this failure, if any.
    Exited(Option<String>),
    /// It could not be started.
    Broken(String),
}
