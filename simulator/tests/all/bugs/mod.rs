//! Each known bug is found, and its fixed twin passes. The search gets no
//! hint of where the fault belongs: only the scenario, the default faults and the oracles.

mod controllers;
mod members;
mod storage;
mod updates;

use reconvoy_sim::Sim;
use serde_json::{Value, json};

use self::controllers::Db;

/// A `Db` with this spec, and a controller for it.
fn sim(spec: Value, fixed: bool, bug: &'static str) -> Sim {
    Sim::new().crd::<Db>().load(db(spec)).process("operator", move |process| {
        controllers::run(bug, fixed, process.client(), process.seed())
    })
}

fn db(spec: Value) -> String {
    json!({"apiVersion": "example.com/v1", "kind": "Db", "metadata": {"name": "db"}, "spec": spec})
        .to_string()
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
