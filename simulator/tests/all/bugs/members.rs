//! Bugs in retiring a member of a database, which must be decommissioned before its pod goes.

use reconvoy_sim::{Sim, Step};
use serde_json::json;

use super::{controllers::stateful_set, db, found_and_fixed, sim};

fn shrinking(sim: Sim, step: Step) -> Sim {
    let sim = sim.load(stateful_set(3, "1Gi").to_string()).at("1m", step);
    sim.expect("no dead member stays", |world| {
        !world.list("pods", "").any(|pod| pod.annotation("decommissioned").is_some())
    })
}

fn to(size: u32) -> Step {
    Step::patch(db(json!({"size": size})))
}

/// instaclustr/cassandra-operator#410: the counts match again, so the dead member stays.
#[test]
fn a_scale_down_that_is_reverted_half_way() {
    found_and_fixed("converges", |fixed| {
        shrinking(sim(json!({"size": 3}), fixed, "reverted-scale-down"), to(2).undone_by(to(3)))
    });
}

/// instaclustr/cassandra-operator#400: the last of an unordered listing is taken for the highest.
#[test]
fn the_order_of_a_listing_retires_the_wrong_member() {
    found_and_fixed("converges", |fixed| {
        shrinking(sim(json!({"size": 3}), fixed, "unordered-listing"), to(2))
    });
}
