//! The Deployment controller.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{Controller, pods, writer};
use crate::{
    Object, World,
    api::{error::Result, kinds::set_condition, verbs::Patch},
    json::Json,
};

pub(super) const CONTROLLER: Controller =
    Controller { resource: "deployments.apps", kind: "Deployment", sync };

const HASH: &str = "pod-template-hash";
const REVISION: &str = "deployment.kubernetes.io/revision";

fn revision(object: &Object) -> i64 {
    object.annotation(REVISION).and_then(|it| it.parse().ok()).unwrap_or(0)
}

fn size(set: &Object) -> i64 {
    set["spec"]["replicas"].int()
}

fn total(sets: &[Arc<Object>], counter: &str) -> i64 {
    sets.iter().map(|set| set["status"][counter].int()).sum()
}

/// How many pods may be added, and how many may be missing, during a rollout.
fn leeway(deployment: &Object) -> (i64, i64) {
    let (rolling, wanted) = (&deployment["spec"]["strategy"]["rollingUpdate"], size(deployment));
    let surge = pods::amount(&rolling["maxSurge"], wanted, true);
    let missing = pods::amount(&rolling["maxUnavailable"], wanted, false);
    (surge, if surge == 0 && rolling.is_object() { missing.max(1) } else { missing })
}

fn sync(world: &mut World, deployment: &Arc<Object>) -> Result<()> {
    let hash = pods::template_hash(&deployment["spec"]["template"]);
    let mut old = pods::claim(world, deployment, "replicasets.apps")?;
    old.sort_by_key(|set| revision(set));
    let all = old.clone();
    let new =
        old.iter().position(|set| set.label(HASH) == Some(&hash)).map(|index| old.remove(index));
    report(world, deployment, new.as_ref(), &all)?;
    if deployment.is_deleting() {
        return Ok(());
    }
    if deployment["spec"]["paused"] == true {
        return match all.iter().filter(|set| size(set) > 0).collect::<Vec<_>>()[..] {
            [only] => resize(world, only, size(deployment)),
            _ => Ok(()),
        };
    }

    let latest = old.last().map_or(0, |set| revision(set)) + 1;
    let number = new.as_ref().map_or(latest, |set| revision(set).max(latest));
    let stamp = json!({"metadata": {"annotations": {REVISION: number.to_string()}}});
    for object in new.iter().chain([deployment]).filter(|it| revision(it) != number) {
        // Through the status, as the real one does: otherwise the generation would rise.
        writer(world).send(object.header(), "status", Patch::Merge(stamp.clone()))?;
    }
    let target = if deployment["spec"]["strategy"]["type"] == "Recreate" {
        old.iter().try_for_each(|set| resize(world, set, 0))?;
        if old.iter().any(|set| world.owned_by(set).any(|pod| !pods::is_finished(pod))) {
            CONTROLLER.enqueue_after(world, deployment, Duration::from_secs(1) / world.haste);
            return Ok(());
        }
        size(deployment)
    } else {
        shrink_old(world, deployment, new.as_deref(), &old)?;
        let current = new.as_ref().map_or(0, |set| size(set));
        let room =
            size(deployment) + leeway(deployment).0 - all.iter().map(|set| size(set)).sum::<i64>();
        (current + room.max(0)).min(size(deployment))
    };
    match &new {
        Some(set) => resize(world, set, target)?,
        None => drop(writer(world).create(replica_set(deployment, &hash, number, target))?),
    }
    let history = usize::try_from(deployment["spec"]["revisionHistoryLimit"].int()).unwrap_or(0);
    let expired = old[..old.len().saturating_sub(history)].iter();
    expired
        .filter(|set| size(set) == 0 && set["status"]["replicas"] == 0)
        .try_for_each(|set| writer(world).delete(set))
}

fn resize(world: &mut World, set: &Object, replicas: i64) -> Result<()> {
    if size(set) != replicas {
        writer(world).merge(set, json!({"spec": {"replicas": replicas}}))?;
    }
    Ok(())
}

/// Takes away unavailable old pods first, then as many available ones as can be spared.
fn shrink_old(
    world: &mut World,
    deployment: &Object,
    new: Option<&Object>,
    old: &[Arc<Object>],
) -> Result<()> {
    let available = |set: &Object| set["status"]["availableReplicas"].int().min(size(set));
    let floor = size(deployment) - leeway(deployment).1;
    let new_available = new.map_or(0, available);
    let mut removable = old.iter().map(|set| size(set)).sum::<i64>() + new_available - floor;
    let mut spare = old.iter().map(|set| available(set)).sum::<i64>() + new_available - floor;
    for set in old {
        let broken = (size(set) - available(set)).min(removable).max(0);
        let healthy =
            if broken == size(set) - available(set) { available(set).min(spare).max(0) } else { 0 };
        (removable, spare) = (removable - broken - healthy, spare - healthy);
        resize(world, set, size(set) - broken - healthy)?;
    }
    Ok(())
}

fn replica_set(deployment: &Object, hash: &str, revision: i64, replicas: i64) -> Value {
    let spec = &deployment["spec"];
    let (mut template, mut selector) = (spec["template"].clone(), spec["selector"].clone());
    template.field("metadata").field("labels").set(HASH, hash);
    selector.field("matchLabels").set(HASH, hash);
    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {
            "name": format!("{}-{hash}", deployment.name()),
            "namespace": deployment.namespace(),
            "labels": template["metadata"]["labels"],
            "annotations": {REVISION: revision.to_string()},
            "ownerReferences": [pods::controller_reference(deployment)],
        },
        "spec": {
            "replicas": replicas, "minReadySeconds": spec["minReadySeconds"],
            "selector": selector, "template": template,
        },
    })
}

fn report(
    world: &mut World,
    deployment: &Object,
    new: Option<&Arc<Object>>,
    all: &[Arc<Object>],
) -> Result<()> {
    let (wanted, before) = (size(deployment), &deployment["status"]);
    let updated = new.map_or(0, |set| set["status"]["replicas"].int());
    let (replicas, available) = (total(all, "replicas"), total(all, "availableReplicas"));
    let counters = [
        ("replicas", replicas),
        ("updatedReplicas", updated),
        ("readyReplicas", total(all, "readyReplicas")),
        ("availableReplicas", available),
        ("unavailableReplicas", (all.iter().map(|set| size(set)).sum::<i64>() - available).max(0)),
    ];
    let mut status = pods::counters(deployment, &[], &counters);
    let moved = counters.iter().any(|(name, count)| before[name].int() != *count);
    status.set("conditions", before["conditions"].clone());

    let previous = before["conditions"].items().iter().find(|it| it["type"] == "Progressing");
    let previous = previous.unwrap_or(&Value::Null);
    let deadline =
        Duration::from_secs(deployment["spec"]["progressDeadlineSeconds"].int().unsigned_abs());
    let finished_before =
        previous["reason"] == "NewReplicaSetAvailable" && new.is_some() && replicas == updated;
    let progress = if deployment["spec"]["paused"] == true {
        ("Unknown", "DeploymentPaused")
    } else if finished_before || (new.is_some() && [updated, replicas, available] == [wanted; 3]) {
        ("True", "NewReplicaSetAvailable")
    } else if !moved
        && new.is_some()
        && (previous["status"] == "False"
            || pods::age(world, &previous["lastUpdateTime"]) >= deadline)
    {
        ("False", "ProgressDeadlineExceeded")
    } else {
        ("True", "ReplicaSetUpdated")
    };
    let availability = match available >= wanted - leeway(deployment).1 {
        true => ("True", "MinimumReplicasAvailable"),
        false => ("False", "MinimumReplicasUnavailable"),
    };
    let now = world.server.timestamp();
    for (kind, (state, reason)) in [("Available", availability), ("Progressing", progress)] {
        let known = status["conditions"]
            .items()
            .iter()
            .any(|it| it["type"] == kind && it["reason"] == reason);
        if !known || (reason == "ReplicaSetUpdated" && moved) {
            let condition =
                json!({"type": kind, "status": state, "reason": reason, "lastUpdateTime": now});
            set_condition(&mut status, condition, &now);
            if reason == "ReplicaSetUpdated" {
                CONTROLLER.enqueue_after(world, deployment, deadline + Duration::from_secs(1));
            }
        }
    }
    writer(world).set_status(deployment, status)
}
