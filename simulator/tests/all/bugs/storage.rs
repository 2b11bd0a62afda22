//! Bugs that lose or leak storage.

use reconvoy_sim::{Sim, Step};
use serde_json::json;

use super::{controllers::stateful_set, db, found_and_fixed, sim};

fn resizing(sim: Sim) -> Sim {
    sim.load(stateful_set(1, "10Gi").to_string())
        .at("1m", Step::patch(db(json!({"setting": "15Gi"}))))
}

/// rabbitmq/cluster-operator#782: the old StatefulSet was the only sign that a resize was due.
#[test]
fn a_crash_between_deleting_the_set_and_growing_the_volume() {
    found_and_fixed("same-end-state", |fixed| {
        resizing(sim(json!({"setting": "10Gi"}), fixed, "interrupted-resize"))
    });
}

/// rabbitmq/cluster-operator#653: an outdated size is taken for a resize.
#[test]
fn a_stale_spec_deletes_the_set_again() {
    found_and_fixed("no-extra-deletions", |fixed| {
        resizing(sim(json!({"setting": "10Gi"}), fixed, "stale-spec"))
    });
}

/// rabbitmq/cluster-operator#648: a deleted namesake reappears, and clean-up goes by name.
#[test]
fn a_stale_namesake_takes_the_live_set_with_it() {
    found_and_fixed("no-extra-deletions", |fixed| {
        sim(json!({}), fixed, "stale-namesake")
            .at("10m", Step::delete(db(json!({}))))
            .at("20m", Step::apply(db(json!({}))))
    });
}

/// instaclustr/cassandra-operator#398: clean-up depends on seeing the pod while it terminates.
#[test]
fn a_missed_termination_leaks_the_volume() {
    found_and_fixed("same-end-state", |fixed| {
        sim(json!({"size": 2}), fixed, "missed-termination")
            .load(stateful_set(2, "1Gi").to_string())
            .at("1m", Step::patch(db(json!({"size": 1}))))
    });
}
