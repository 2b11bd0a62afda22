//! A simulated cluster on the caller's own runtime and clock, without faults.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::{FutureExt, future};
use tokio::{sync::Notify, time::Instant};

use crate::{
    Actor, ApiError, Connection, Model, Moment, RightsUsed, User, Webhooks, World,
    api::http::{Exchange, Suspended},
    controllers,
};

/// A client of a new, empty cluster. Call it inside any `#[tokio::test]`.
///
/// ```
/// # use k8s_openapi::api::core::v1::Namespace;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), kube::Error> {
/// let client = reconvoy_sim::client();
/// kube::Api::<Namespace>::all(client).get("default").await?;
/// # Ok(()) }
/// ```
///
/// # Panics
/// Outside a tokio runtime.
pub fn client() -> kube::Client {
    Cluster::new().client()
}

/// An in-memory cluster for ordinary async tests. It follows tokio's clock, paused or not, and
/// lives as long as any handle to it or client of it. For faults, use [`Sim`](crate::Sim).
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    user: Option<User>,
}

struct Shared {
    world: Mutex<World>,
    started: Instant,
    /// Tells the timer task that the next job may be due sooner.
    rescheduled: Arc<Notify>,
    /// Tells the suspended requests that a webhook has answered.
    replied: Notify,
    requests: AtomicU64,
}

/// Chooses what a [`Cluster`] has besides its API server.
#[derive(Default)]
#[must_use]
pub struct ClusterBuilder {
    models: Vec<Arc<dyn Model>>,
    has_controllers: bool,
    nodes: usize,
    webhooks: Webhooks,
}

impl ClusterBuilder {
    /// Runs the built-in controllers: workloads, garbage collection, namespaces, default accounts and quota.
    pub fn controllers(mut self) -> Self {
        self.models.extend(controllers::manager().map(|(_, model)| model));
        self.has_controllers = true;
        self
    }

    /// Adds nodes, a scheduler, and a kubelet for every Node, also those created later.
    pub fn nodes(mut self, count: usize) -> Self {
        self.models.extend(controllers::nodes());
        self.nodes = count;
        self
    }

    /// Adds a model of your own.
    pub fn model(mut self, model: impl Model) -> Self {
        self.models.push(Arc::new(model));
        self
    }

    /// Sets the webhooks.
    pub fn webhooks(mut self, webhooks: Webhooks) -> Self {
        self.webhooks = webhooks;
        self
    }

    /// Starts the cluster.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn start(self) -> Cluster {
        #[expect(
            clippy::disallowed_methods,
            reason = "real clients compare timestamps with theirs"
        )]
        let mut world = World::new(0, jiff::Timestamp::now(), self.models);
        world.server.webhooks = self.webhooks;
        world.server.calls.can_be_made = cfg!(feature = "serve");
        if self.has_controllers {
            controllers::start(&mut world);
        }
        world.add_nodes(self.nodes);
        let rescheduled = Arc::new(Notify::new());
        let shared = Shared {
            world: world.into(),
            started: Instant::now(),
            rescheduled: rescheduled.clone(),
            replied: Notify::new(),
            requests: AtomicU64::new(0),
        };
        let cluster = Cluster { shared: Arc::new(shared), user: None };
        tokio::spawn(run_timers(Arc::downgrade(&cluster.shared), rescheduled));
        cluster
    }
}

impl Cluster {
    /// An API server alone, with no controllers.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    #[expect(clippy::new_without_default, reason = "a default should not need a runtime")]
    pub fn new() -> Self {
        Self::builder().start()
    }

    /// A cluster with more than an API server.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// The same cluster, whose clients have only the rights that its roles give this user.
    #[must_use]
    pub fn as_user(&self, user: User) -> Self {
        Self { shared: self.shared.clone(), user: Some(user) }
    }

    /// What each [user](Self::as_user) has done with its rights so far.
    pub fn rights(&self) -> RightsUsed {
        self.with(|world| world.server.access.usage())
    }

    /// A client whose default namespace is `default`.
    pub fn client(&self) -> kube::Client {
        kube::Client::new(self.connection(), "default")
    }

    /// A connection, for a client of another kube version.
    pub fn connection(&self) -> Connection {
        let (cluster, actor) = (self.clone(), Actor::Process("client".into()));
        Connection::new(move |mut head, body| {
            cluster.user.iter().for_each(|it| drop(head.extensions.insert(it.clone())));
            let (cluster, actor) = (cluster.clone(), actor.clone());
            let number = cluster.shared.requests.fetch_add(1, Ordering::Relaxed);
            Box::pin(async move {
                loop {
                    let replied = cluster.shared.replied.notified();
                    let response = cluster.with(|world| {
                        let (actor, replica) = (actor.clone(), world.server.store.version());
                        world.answer(
                            &Exchange { head: &head, body: &body, actor, replica, number },
                            Default::default(),
                        )
                    });
                    if response.extensions().get::<Suspended>().is_none() {
                        // A client that retries in a tight loop must not starve its own runtime.
                        tokio::task::yield_now().await;
                        return Ok(response);
                    }
                    replied.await;
                }
            })
        })
    }

    /// Applies YAML manifests, with their status if they have one.
    ///
    /// # Errors
    /// If the text is not YAML or the server refuses an object.
    pub fn load(&self, yaml: &str) -> Result<(), ApiError> {
        self.with(|world| world.write_as("kubectl").load(yaml))
    }

    /// Reads or changes the cluster directly.
    pub fn with<T>(&self, task: impl FnOnce(&mut World) -> T) -> T {
        let outcome = self.shared.caught_up(task);
        self.shared.rescheduled.notify_one();
        outcome
    }
}

impl Shared {
    fn caught_up<T>(&self, task: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        world.run_until(Moment::START + self.started.elapsed());
        task(&mut world)
    }

    #[cfg(feature = "serve")]
    fn make_calls(self: &Arc<Self>) {
        let calls =
            self.world.lock().unwrap_or_else(PoisonError::into_inner).server.calls.take_unmade();
        for call in calls {
            let shared = self.clone();
            tokio::spawn(async move {
                let reply = crate::calling::make(&call).await;
                shared.caught_up(|world| {
                    world.server.calls.note_reply(&call, reply);
                    world.resume_watches();
                });
                shared.replied.notify_waiters();
                shared.rescheduled.notify_one();
            });
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.rescheduled.notify_one();
    }
}

async fn run_timers(shared: Weak<Shared>, rescheduled: Arc<Notify>) {
    while let Some(shared) = shared.upgrade() {
        let due = shared
            .caught_up(|world| world.next_due())
            .and_then(|due| shared.started.checked_add(due.elapsed()));
        #[cfg(feature = "serve")]
        shared.make_calls();
        drop(shared);
        let alarm = due.map_or(future::pending().right_future(), |due| {
            tokio::time::sleep_until(due).left_future()
        });
        future::select(pin!(rescheduled.notified()), pin!(alarm)).await;
    }
}
