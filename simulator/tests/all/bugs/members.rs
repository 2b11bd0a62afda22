//! Bugs in retiring a member of a database, which must be decommissioned before its pod goes.

use reconvoy_sim::{Sim, Step};
use serde_json::{Value, json};

use super::{
    controller::{Pass, name},
    db, found_and_fixed, sim, stateful_set,
};

fn ordinal(pod: &Value) -> u64 {
    name(pod)["db-".len()..].parse().unwrap()
}

fn is_retired(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["decommissioned"].is_string()
}

async fn scale(pass: &Pass, sorts: bool, finishes: bool) -> kube::Result<()> {
    let (Some(db), Some(set)) =
        (pass.live("Db", "db").await?, pass.live("StatefulSet", "db").await?)
    else {
        return Ok(());
    };
    let (size, replicas) =
        (db["spec"]["size"].as_u64().unwrap(), set["spec"]["replicas"].as_u64().unwrap());
    let mut pods = pass.unordered("Pod");
    if sorts {
        pods.retain(|pod| ordinal(pod) + 1 >= replicas);
        pods.sort_by_key(|pod| ordinal(pod));
    }
    let resize =
        async |replicas: u64| pass.patch(&set, json!({"spec": {"replicas": replicas}})).await;
    match pods.last() {
        // Once begun, a retirement is seen through, whatever the spec says by then.
        Some(last) if finishes && is_retired(last) => {
            if ordinal(last) < replicas {
                resize(ordinal(last)).await
            } else {
                Ok(())
            }
        }
        Some(last) if replicas > size && is_retired(last) => resize(replicas - 1).await,
        Some(last) if replicas > size => {
            pass.patch(last, json!({"metadata": {"annotations": {"decommissioned": "yes"}}})).await
        }
        _ if replicas < size => resize(size).await,
        _ => Ok(()),
    }
}

fn shrinking(sim: Sim, step: Step) -> Sim {
    let sim = sim.load(stateful_set(3, "1Gi").to_string()).at("1m", step);
    sim.expect("no dead member stays", |world| {
        !world.list("pods", "").any(|pod| is_retired(pod.json()))
    })
}

fn to(size: u32) -> Step {
    Step::patch(db(json!({"size": size})))
}

/// instaclustr/cassandra-operator#410: the counts match again, so the dead member stays.
#[test]
fn a_scale_down_that_is_reverted_half_way() {
    found_and_fixed("converges", |fixed| {
        shrinking(
            sim(json!({"size": 3}), fixed, async |pass| scale(pass, true, pass.fixed).await),
            to(2).undone_by(to(3)),
        )
    });
}

/// instaclustr/cassandra-operator#400: the last of an unordered listing is taken for the highest.
#[test]
fn the_order_of_a_listing_retires_the_wrong_member() {
    found_and_fixed("converges", |fixed| {
        shrinking(
            sim(json!({"size": 3}), fixed, async |pass| scale(pass, pass.fixed, false).await),
            to(2),
        )
    });
}
