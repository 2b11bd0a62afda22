//! What a simulated process is handed, and the only ways in which it reaches the world.

#[cfg_attr(not(feature = "external"), expect(dead_code, reason = "nothing launches one"))]
pub(crate) mod child;
pub(crate) mod clock;
mod webhooks;

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};

use bytes::Bytes;
use futures::{FutureExt, future::LocalBoxFuture, task::AtomicWaker};
use http::{Response, request::Parts};
use tokio::sync::{Notify, mpsc, oneshot};

use self::clock::Clock;
use crate::{Body, Connection, Moment, User, World, api::calls};

/// One running copy of a program under test. Each start, also after a crash, gets a new one.
///
/// It runs on a tokio runtime of its own whose clock is virtual, so `tokio::spawn` and
/// `tokio::time` work as usual, and a crash or a pause reaches every task.
#[derive(Clone)]
pub struct Process {
    pub(crate) name: Arc<str>,
    pub(crate) group: Arc<str>,
    pub(crate) identity: Arc<str>,
    pub(crate) user: Option<User>,
    pub(crate) seed: u64,
    pub(crate) port: Arc<Port>,
}

/// What a process shares with the driver.
pub(crate) struct Port {
    pub(crate) clock: Mutex<Clock>,
    pub(crate) outbox: Mutex<VecDeque<(Moment, Message)>>,
    /// Where the calls to its webhooks go, by port.
    pub(crate) listeners: Mutex<BTreeMap<u16, mpsc::UnboundedSender<calls::Call>>>,
    pub(crate) driver: AtomicWaker,
    pub(crate) handles_termination: AtomicBool,
    pub(crate) terminated: AtomicBool,
    pub(crate) termination: Notify,
}

pub(crate) enum Message {
    Request(Box<Request>),
    Call(Call),
    /// A call that counts as a write, and what the story calls it.
    Effect(String, Call),
    Mark(String),
    /// It has begun to serve webhooks.
    Serves,
    Answer(Box<calls::Call>, calls::Reply),
}

pub(crate) type Call = Box<dyn FnOnce(&mut World) + Send>;

pub(crate) struct Request {
    pub(crate) head: Parts,
    pub(crate) body: Bytes,
    pub(crate) reply: oneshot::Sender<io::Result<Response<Body>>>,
}

/// Answers a [`Process::call`], at once or later.
pub struct Responder<T>(oneshot::Sender<T>);

impl<T> Responder<T> {
    /// Sends the answer.
    pub fn send(self, answer: T) {
        self.0.send(answer).ok();
    }

    /// Whether the caller has crashed or stopped waiting.
    pub fn is_abandoned(&self) -> bool {
        self.0.is_closed()
    }
}

impl Port {
    pub(crate) fn now(&self) -> Moment {
        self.clock().now()
    }

    pub(crate) fn clock(&self) -> MutexGuard<'_, Clock> {
        self.clock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn outbox(&self) -> MutexGuard<'_, VecDeque<(Moment, Message)>> {
        self.outbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(&self, message: Message) {
        self.outbox().push_back((self.now(), message));
        self.driver.wake();
    }
}

impl Process {
    /// Its name in reports.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that it was added under. Its replicas and its successors after an upgrade share it.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// A name that no other start of any process has, like a pod's.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// The seed for all of its random choices.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The same process, whose clients act as another user. See also [`Sim::runs_as`](crate::Sim::runs_as).
    #[must_use]
    pub fn as_user(&self, user: User) -> Self {
        Self { user: Some(user), ..self.clone() }
    }

    /// A client whose default namespace is `default`.
    pub fn client(&self) -> kube::Client {
        kube::Client::new(self.connection(), "default")
    }

    /// A connection, for a client of another kube version or with layers of your own.
    pub fn connection(&self) -> Connection {
        let port = self.port.clone();
        connection(self.user.clone(), move |request| port.send(Message::Request(request)))
    }

    /// Its wall clock, which a fault may set ahead or back.
    pub fn clock(&self) -> impl Fn() -> SystemTime + Send + Sync + Clone + use<> {
        let port = self.port.clone();
        move || port.clock().wall_time()
    }

    /// Completes when it is asked to stop, as by SIGTERM. It is killed 30 seconds later, or at
    /// once if it never called this.
    pub fn shutdown(&self) -> impl Future<Output = ()> + Send + Sync + use<> {
        let port = self.port.clone();
        port.handles_termination.store(true, Ordering::Relaxed);
        async move {
            let notified = port.termination.notified();
            if !port.terminated.load(Ordering::Relaxed) {
                notified.await;
            }
        }
    }

    /// Reaches a model, as the process would reach Helm, a host or a database. The result is
    /// `None` if the model drops the responder.
    pub fn call<T: Send + 'static, F>(
        &self,
        task: F,
    ) -> impl Future<Output = Option<T>> + Send + use<T, F>
    where
        F: FnOnce(&mut World, Responder<T>) + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        self.port.send(Message::Call(Box::new(move |world| task(world, Responder(reply)))));
        answer.map(Result::ok)
    }

    /// Like [`Self::call`], for a call that changes something, such as a write to a host's disk. It
    /// counts as a write, so the process may be crashed just before or after it, or frozen as it makes it.
    pub fn effect<T: Send + 'static, F>(
        &self,
        description: &str,
        task: F,
    ) -> impl Future<Output = Option<T>> + Send + use<T, F>
    where
        F: FnOnce(&mut World, Responder<T>) + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        self.port.send(Message::Effect(
            description.into(),
            Box::new(move |world| task(world, Responder(reply))),
        ));
        answer.map(Result::ok)
    }

    /// Records that a branch was taken. Faults are aimed by these too. See [`Sim::covers`](crate::Sim::covers).
    pub fn mark(&self, label: impl Into<String>) {
        self.port.send(Message::Mark(label.into()));
    }
}

/// One whose requests are handed to the run, which answers them when their time has come.
pub(crate) fn connection(
    user: Option<User>,
    send: impl Fn(Box<Request>) + Send + Sync + 'static,
) -> Connection {
    Connection::new(move |mut head, body| {
        user.iter().for_each(|it| drop(head.extensions.insert(it.clone())));
        let (reply, answer) = oneshot::channel();
        send(Request { head, body, reply }.into());
        answer.map(|it| it.unwrap_or_else(|_| Err(io::ErrorKind::ConnectionReset.into()))).boxed()
    })
}

/// What a program may end with: `()`, or a `Result` whose error goes into the story.
pub trait Exit {
    /// Why it failed, if it did.
    fn failure(self) -> Option<String>;
}

impl Exit for () {
    fn failure(self) -> Option<String> {
        None
    }
}

impl<E: std::fmt::Display> Exit for Result<(), E> {
    fn failure(self) -> Option<String> {
        self.err().map(|error| error.to_string())
    }
}

pub(crate) type Main = LocalBoxFuture<'static, Option<String>>;
pub(crate) type Function = Arc<dyn Fn(Process) -> Main + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Program {
    Function(Function),
    /// One that the operating system runs, and so in real time.
    #[cfg_attr(not(feature = "external"), expect(dead_code, reason = "nothing launches one"))]
    External(Arc<dyn child::Launcher>),
}

pub(crate) fn program<F: Future<Output: Exit> + 'static>(
    main: impl Fn(Process) -> F + Send + Sync + 'static,
) -> Program {
    Program::Function(Arc::new(move |process| main(process).map(Exit::failure).boxed_local()))
}

/// What the replicas of a process share.
#[derive(Clone)]
pub(crate) struct Role {
    pub(crate) group: String,
    pub(crate) program: Program,
    pub(crate) user: Option<User>,
}
