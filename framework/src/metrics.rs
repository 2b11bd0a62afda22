//! Prometheus metrics.

use std::sync::Arc;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels<const N: usize> = [(&'static str, Arc<str>); N];

#[derive(Clone)]
pub(crate) struct Metrics {
    pub(crate) passes: Family<Labels<3>, Counter>,
    pub(crate) pass_seconds: Family<Labels<2>, Histogram>,
    pub(crate) queued: Family<Labels<1>, Gauge>,
    pub(crate) writes: Family<Labels<2>, Counter>,
    pub(crate) watch_errors: Family<Labels<1>, Counter>,
    pub(crate) undecodable: Family<Labels<1>, Counter>,
    pub(crate) leader: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            passes: Family::default(),
            pass_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 10))
            }),
            queued: Family::default(),
            writes: Family::default(),
            watch_errors: Family::default(),
            undecodable: Family::default(),
            leader: Gauge::default(),
        }
    }
}

impl Metrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        let all = registry.sub_registry_with_prefix("reconvoy");
        all.register(
            "passes",
            "Passes of each sub-reconciler, by how they ended",
            self.passes.clone(),
        );
        all.register("pass_seconds", "How long passes take", self.pass_seconds.clone());
        all.register("queued_passes", "Passes that wait to run", self.queued.clone());
        all.register("writes", "Write requests sent", self.writes.clone());
        all.register("watch_errors", "Lists and watches that failed", self.watch_errors.clone());
        all.register(
            "undecodable_objects",
            "Objects that did not fit their type",
            self.undecodable.clone(),
        );
        all.register("leader", "1 while this process may write", self.leader.clone());
    }
}
