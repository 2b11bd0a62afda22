//! The outside world, handed in.

use std::{
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use crate::{Cache, Transition, metrics::Metrics, recorder::Recorder, sync::Lock};

/// Everything through which controller code reaches the world: a client, a clock and a random
/// source. Production and simulation differ in what is put here, and in nothing else.
///
/// Clones share one [`Cache`], so configure it before cloning.
#[derive(Clone)]
#[must_use]
pub struct Env {
    pub(crate) client: kube::Client,
    pub(crate) domain: Arc<str>,
    pub(crate) identity: Arc<str>,
    pub(crate) metrics: Metrics,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) observer: Arc<dyn Fn(&Transition) + Send + Sync>,
    namespace: Option<String>,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
    rng: Arc<Lock<fastrand::Rng>>,
    cache: Arc<OnceLock<Cache>>,
}

impl Env {
    /// The real world: the system's clock, and a random seed and identity.
    #[expect(clippy::disallowed_methods, reason = "this is where production gets both")]
    pub fn new(client: kube::Client) -> Self {
        Self::seeded(client, SystemTime::now, fastrand::u64(..))
    }

    /// A world with the given clock, in which every random choice follows from `seed`. In a
    /// simulation: `Env::seeded(process.client(), process.clock(), process.seed())`.
    pub fn seeded(
        client: kube::Client,
        clock: impl Fn() -> SystemTime + Send + Sync + 'static,
        seed: u64,
    ) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            client,
            domain: "reconvoy.dev".into(),
            identity: format!("{:016x}", rng.u64(..)).into(),
            metrics: Metrics::default(),
            recorder: Arc::default(),
            observer: Arc::new(|_| {}),
            namespace: None,
            clock: Arc::new(clock),
            rng: Arc::new(Lock::new(rng)),
            cache: Arc::default(),
        }
    }

    /// Sets the domain of field managers, finalizers and state annotations: `reconvoy.dev` by
    /// default. Changing it later orphans what was written under the old one.
    pub fn domain(self, domain: &str) -> Self {
        Self { domain: domain.into(), cache: Arc::default(), ..self }
    }

    /// Watches namespaced kinds in one namespace only, unless a source names another.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), cache: Arc::default(), ..self }
    }

    /// Puts a name, such as the pod's, in front of the random identity shown in Leases and Events.
    pub fn instance(self, name: &str) -> Self {
        Self { identity: format!("{name}_{}", self.identity).into(), ..self }
    }

    /// Calls `observer` for each transition of a state machine, once it is stored.
    pub fn on_transition(self, observer: impl Fn(&Transition) + Send + Sync + 'static) -> Self {
        Self { observer: Arc::new(observer), ..self }
    }

    /// The cache that everything on this `Env` shares.
    pub fn cache(&self) -> &Cache {
        self.cache.get_or_init(|| {
            let (client, domain, namespace) =
                (self.client.clone(), self.domain.clone(), self.namespace.clone());
            Cache::new(client, domain, namespace, self.rng.lock().u64(..), self.metrics.clone())
        })
    }

    /// Adds the framework's metrics to a Prometheus registry.
    pub fn register_metrics(&self, registry: &mut prometheus_client::registry::Registry) {
        self.metrics.register(registry);
    }

    pub(crate) fn now(&self) -> jiff::Timestamp {
        (self.clock)().try_into().unwrap_or_default()
    }

    pub(crate) fn random(&self) -> u64 {
        self.rng.lock().u64(..)
    }
}
