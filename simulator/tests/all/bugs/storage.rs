//! Bugs that lose or leak storage.

use reconvoy_sim::{Sim, Step};
use serde_json::{Value, json};

use super::{
    controller::{Pass, is_deleting, name},
    db, found_and_fixed, sim, stateful_set,
};

fn storage(claim: &Value) -> &Value {
    &claim["spec"]["resources"]["requests"]["storage"]
}

async fn grow(pass: &Pass, size: &Value) -> kube::Result<()> {
    match pass
        .live("PersistentVolumeClaim", "data-db-0")
        .await?
        .filter(|claim| storage(claim).as_str() < size.as_str())
    {
        Some(claim) => {
            pass.patch(&claim, json!({"spec": {"resources": {"requests": {"storage": size}}}}))
                .await
        }
        None => Ok(()),
    }
}

/// A claim template is immutable, so a resize re-creates the StatefulSet.
async fn resize(pass: &Pass, db: Option<&Value>, grow_first: bool) -> kube::Result<()> {
    let Some(size) = db.map(|db| &db["spec"]["setting"]) else { return Ok(()) };
    match pass.live("StatefulSet", "db").await? {
        None => pass.create(stateful_set(1, size.as_str().unwrap())).await,
        Some(set)
            if is_deleting(&set) || storage(&set["spec"]["volumeClaimTemplates"][0]) == size =>
        {
            Ok(())
        }
        Some(set) if grow_first => {
            grow(pass, size).await?;
            pass.delete(&set, true).await
        }
        Some(set) => {
            pass.delete(&set, true).await?;
            while grow(pass, size).await.is_err() {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
            Ok(())
        }
    }
}

fn resizing(sim: Sim) -> Sim {
    sim.load(stateful_set(1, "10Gi").to_string())
        .at("1m", Step::patch(db(json!({"setting": "15Gi"}))))
}

/// rabbitmq/cluster-operator#782: the old StatefulSet was the only sign that a resize was due.
#[test]
fn a_crash_between_deleting_the_set_and_growing_the_volume() {
    found_and_fixed("same-end-state", |fixed| {
        resizing(sim(json!({"setting": "10Gi"}), fixed, async |pass| {
            resize(pass, pass.live("Db", "db").await?.as_ref(), pass.fixed).await
        }))
    });
}

/// rabbitmq/cluster-operator#653: an outdated size is taken for a resize.
#[test]
fn a_stale_spec_deletes_the_set_again() {
    found_and_fixed("no-extra-deletions", |fixed| {
        resizing(sim(json!({"setting": "10Gi"}), fixed, async |pass| match pass.fixed {
            true => resize(pass, pass.live("Db", "db").await?.as_ref(), true).await,
            false => resize(pass, pass.cached("Db", "db"), true).await,
        }))
    });
}

/// rabbitmq/cluster-operator#648: a deleted namesake reappears, and clean-up goes by name.
#[test]
fn a_stale_namesake_takes_the_live_set_with_it() {
    let reconcile = async |pass: &Pass| {
        let live = pass.live("Db", "db").await?;
        let Some(db) = (if pass.fixed { live.as_ref() } else { pass.cached("Db", "db") }) else {
            return Ok(());
        };
        match (is_deleting(db), pass.live("StatefulSet", "db").await?) {
            (false, _) if db["metadata"]["finalizers"].is_null() => {
                pass.patch(db, json!({"metadata": {"finalizers": ["example.com/db"]}})).await
            }
            (false, None) => pass.create(stateful_set(1, "1Gi")).await,
            (false, Some(_)) => Ok(()),
            (true, Some(set)) => pass.delete(&set, false).await,
            (true, None) => pass.patch(db, json!({"metadata": {"finalizers": null}})).await,
        }
    };
    found_and_fixed("no-extra-deletions", |fixed| {
        sim(json!({}), fixed, reconcile)
            .at("10m", Step::delete(db(json!({}))))
            .at("20m", Step::apply(db(json!({}))))
    });
}

/// instaclustr/cassandra-operator#398: clean-up depends on seeing the pod while it terminates.
#[test]
fn a_missed_termination_leaks_the_volume() {
    let reconcile = async |pass: &Pass| {
        let (Some(db), Some(set)) =
            (pass.live("Db", "db").await?, pass.live("StatefulSet", "db").await?)
        else {
            return Ok(());
        };
        let size = &db["spec"]["size"];
        if set["spec"]["replicas"] != *size {
            return pass.patch(&set, json!({"spec": {"replicas": size}})).await;
        }
        for claim in
            pass.unordered("PersistentVolumeClaim").into_iter().filter(|claim| !is_deleting(claim))
        {
            let (pod, ordinal) =
                (&name(claim)["data-".len()..], name(claim)["data-db-".len()..].parse().ok());
            if ordinal >= size.as_u64() && pass.cached("Pod", pod).map_or(pass.fixed, is_deleting) {
                pass.delete(claim, false).await?;
            }
        }
        Ok(())
    };
    found_and_fixed("same-end-state", |fixed| {
        sim(json!({"size": 2}), fixed, reconcile)
            .load(stateful_set(2, "1Gi").to_string())
            .at("1m", Step::patch(db(json!({"size": 1}))))
    });
}
