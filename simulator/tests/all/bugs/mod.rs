//! Eight bugs of public operators, each as a small controller, faulty and fixed. The search gets no
//! hint of where the fault belongs: only the scenario, the default faults and the oracles.

mod controller;
mod members;
mod storage;
mod updates;

use std::sync::Arc;

use reconvoy_sim::Sim;
use serde_json::{Value, json};

use self::controller::{Db, Pass, control};

/// A `Db` with this spec, and a controller for it.
fn sim(
    spec: Value,
    fixed: bool,
    reconcile: impl AsyncFn(&Pass) -> kube::Result<()> + Send + Sync + 'static,
) -> Sim {
    let reconcile = Arc::new(reconcile);
    Sim::new()
        .crd::<Db>()
        .load(db(spec))
        .process("operator", move |process| control(process, fixed, reconcile.clone()))
}

fn db(spec: Value) -> String {
    json!({"apiVersion": "example.com/v1", "kind": "Db", "metadata": {"name": "db"}, "spec": spec})
        .to_string()
}

fn stateful_set(replicas: u32, storage: &str) -> Value {
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}});
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "db"}},
            "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "db:1"}]}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    })
}

/// `RECONVOY_SEEDS` sets how many seeds each fixed twin must pass: 30 by default.
fn found_and_fixed(oracle: &str, build: impl Fn(bool) -> Sim) {
    let batch = |number: u64| {
        reconvoy_sim::Search::new().first_seed(number * 50).seeds(50).run(&build(false))
    };
    let report = (0..40)
        .map(batch)
        .find(|report| !report.passed())
        .expect("the bug is found within 2,000 seeds");
    assert!(
        report.failures().iter().any(|failure| failure.violation.invariant == oracle),
        "{report}"
    );
    assert!(report.is_deterministic() && report.to_string().lines().count() <= 20, "{report}");
    println!("{report}");
    build(true).seeds(std::env::var("RECONVOY_SEEDS").map_or(30, |it| it.parse().unwrap())).check();
}
