//! Running graphs as a controller of their own.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{
    FutureExt,
    future::{self, BoxFuture, FusedFuture},
    select_biased,
};

use crate::{
    Env, Graph, Kind, Lease, Reader,
    engine::{Mail, Setup},
    lease::{Candidate, Fence},
    sync::Lock,
};

/// A watch that is started again is back within this time.
const LONGEST_GAP: Duration = Duration::from_secs(15);

/// Runs graphs on one cache, with leader election if asked. It installs no signal handler, logger
/// or listener.
///
/// ```no_run
/// # async fn run(client: kube::Client, graph: reconvoy::Graph<k8s_openapi::api::core::v1::Node>) {
/// use reconvoy::{Env, Lease, Operator};
///
/// Operator::new(Env::new(client))
///     .add(graph)
///     .lease(Lease::new("kube-system", "my-operator"))
///     .run(std::future::pending())
///     .await;
/// # }
/// ```
#[must_use]
pub struct Operator {
    env: Env,
    graphs: Vec<Box<Start>>,
    lease: Option<Lease>,
    drain: Duration,
    health: Health,
}

/// An operator's state, for probes.
#[derive(Clone, Default)]
pub struct Health(Arc<HealthState>);

#[derive(Default)]
struct HealthState {
    /// The declared watches, for as long as the operator runs.
    watches: Lock<Option<Vec<Reader<()>>>>,
    leading: AtomicBool,
}

impl Health {
    /// Whether the operator is running.
    pub fn is_live(&self) -> bool {
        self.0.watches.lock().is_some()
    }

    /// Whether it could work if it led: a standby is ready too.
    ///
    /// # Errors
    /// The reason why not, such as a missing permission or CRD, or a cache that hears of no changes.
    pub fn readiness(&self) -> Result<(), String> {
        let watches = self.0.watches.lock();
        watches.as_ref().ok_or("the operator is not running")?.iter().try_for_each(|reader| {
            let kind = &reader.resource().plural;
            match (reader.health(), reader.deaf_for().filter(|it| *it > LONGEST_GAP)) {
                (None, _) => Err(format!("{kind} are still being listed")),
                (Some(Ok(())), Some(gap)) => {
                    Err(format!("{kind} have not been watched for {} s", gap.as_secs()))
                }
                (Some(health), _) => health.map_err(|error| error.to_string()),
            }
        })
    }

    /// Whether it holds its lease, or runs without one.
    pub fn is_leading(&self) -> bool {
        self.0.leading.load(Ordering::Relaxed)
    }
}

type Start = dyn FnOnce(Env) -> Arc<dyn Engine> + Send + Sync;

/// A graph's engine, whatever its primary.
trait Engine: Send + Sync {
    fn run(self: Arc<Self>, fence: Arc<Fence>) -> BoxFuture<'static, ()>;
    fn drain(&self);
    fn watches(&self) -> Vec<Reader<()>>;
}

impl<P: Kind> Engine for Setup<P> {
    fn run(self: Arc<Self>, fence: Arc<Fence>) -> BoxFuture<'static, ()> {
        Setup::run(self, fence).boxed()
    }

    fn drain(&self) {
        self.mailbox.send(Mail::Drain);
    }

    fn watches(&self) -> Vec<Reader<()>> {
        self.warm.clone()
    }
}

impl Operator {
    /// An operator without graphs.
    pub fn new(env: Env) -> Self {
        Self {
            env,
            graphs: Vec::new(),
            lease: None,
            drain: Duration::from_secs(10),
            health: Health::default(),
        }
    }

    /// Adds a graph.
    #[expect(clippy::should_implement_trait, reason = "it is no sum")]
    pub fn add<P: Kind>(mut self, graph: Graph<P>) -> Self {
        self.graphs.push(Box::new(|env| Setup::new(env, graph, false)));
        self
    }

    /// Works only while it holds this Lease. On losing it, every pass is cancelled and the operator
    /// goes back to standby, with its watches still running.
    pub fn lease(mut self, lease: Lease) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Sets how long passes get to finish at shutdown: ten seconds by default.
    pub fn drain_for(mut self, limit: Duration) -> Self {
        self.drain = limit;
        self
    }

    /// A handle for probes.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Runs until `shutdown` completes. It then lets running passes finish, releases the Lease and
    /// returns. Trouble with the cluster is retried and reported, and never ends it.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) {
        let graphs = std::mem::take(&mut self.graphs).into_iter();
        let engines: Vec<_> = graphs.map(|start| start(self.env.clone())).collect();
        *self.health.0.watches.lock() =
            Some(engines.iter().flat_map(|engine| engine.watches()).collect());
        let mut shutdown = pin!(shutdown.fuse());
        match self.lease.take().map(|lease| Candidate::new(&self.env, lease)) {
            None => {
                self.lead(&engines, Arc::new(Fence::Open), future::pending(), &mut shutdown).await
            }
            Some(mut candidate) => {
                while !shutdown.is_terminated() {
                    let fence = select_biased! {
                        () = shutdown => break,
                        fence = candidate.acquire().fuse() => fence,
                    };
                    self.lead(&engines, fence.clone(), candidate.hold(&fence), &mut shutdown).await;
                    fence.close();
                }
                candidate.release().await;
            }
        }
    }

    async fn lead(
        &self,
        engines: &[Arc<dyn Engine>],
        fence: Arc<Fence>,
        lost: impl Future<Output = ()>,
        shutdown: impl Future<Output = ()>,
    ) {
        self.set_leading(true);
        let work = future::join_all(engines.iter().map(|engine| engine.clone().run(fence.clone())));
        let stop = async {
            shutdown.await;
            engines.iter().for_each(|engine| engine.drain());
            if !engines.is_empty() {
                tokio::time::sleep(self.drain).await;
            }
        };
        let drained = async {
            if work.await.is_empty() {
                future::pending::<()>().await;
            }
        };
        select_biased! {
            () = lost.fuse() => tracing::warn!("the lease is lost; standing by"),
            () = stop.fuse() => tracing::info!("cancelled the passes that were still running"),
            () = drained.fuse() => {}
        }
        self.set_leading(false);
    }

    fn set_leading(&self, leading: bool) {
        if leading {
            tracing::info!(identity = %self.env.identity, "leading");
        }
        self.health.0.leading.store(leading, Ordering::Relaxed);
        self.env.metrics.leader.set(leading.into());
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        *self.health.0.watches.lock() = None;
        self.set_leading(false);
    }
}
