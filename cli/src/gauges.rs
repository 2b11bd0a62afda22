//! The `ClusterNetwork`'s status as Prometheus gauges.

use std::time::UNIX_EPOCH;

use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use reconvoy::Report;

type Labelled = Family<Vec<(&'static str, String)>, Gauge>;

#[derive(Clone, Default)]
pub(crate) struct Gauges {
    conditions: Labelled,
    stage: Labelled,
    nodes: Labelled,
    workloads: Labelled,
}

impl Gauges {
    pub(crate) fn register(&self, registry: &mut Registry) {
        let all = registry.sub_registry_with_prefix("reconvoy");
        all.register(
            "condition",
            "1 if the condition is true, and otherwise 0",
            self.conditions.clone(),
        );
        all.register(
            "handover_stage",
            "1 for the stage that the handover is in",
            self.stage.clone(),
        );
        all.register("nodes", "Nodes by state", self.nodes.clone());
        all.register("workloads", "Opted-in workloads by outcome", self.workloads.clone());
    }

    /// What the report does not know yet keeps its last value.
    pub(crate) fn follow(&self, report: &Report) {
        let mut conditions = Vec::new();
        report.merge_into(&mut conditions, UNIX_EPOCH);
        if conditions.iter().any(|it| it.type_ == "Ready") {
            self.conditions.clear();
            for it in conditions {
                self.conditions
                    .get_or_create(&vec![("type", it.type_), ("reason", it.reason)])
                    .set((it.status == "True").into());
            }
        }
        if let Some(stage) = report.field("stage").and_then(|it| it.as_str()) {
            self.stage.clear();
            self.stage.get_or_create(&vec![("stage", stage.into())]).set(1);
        }
        for (field, label, gauges) in
            [("nodes", "state", &self.nodes), ("workloads", "outcome", &self.workloads)]
        {
            let Some(tally) = report.field(field) else { continue };
            gauges.clear();
            for (name, count) in tally.as_object().into_iter().flatten() {
                gauges.get_or_create(&vec![(label, name.clone())]).set(count.as_i64().unwrap_or(0));
            }
        }
    }
}
