//! What the workload controllers have in common.

use std::{sync::Arc, time::Duration};

use serde_json::{Map, Value, json};

use super::writer;
use crate::{
    Object, Selector, World,
    api::{error::Result, names},
    json::Json,
};

pub(super) fn template_hash(template: &Value) -> String {
    let mut template = template.clone();
    template.sort_all_objects();
    names::suffix(xxhash_rust::xxh3::xxh3_64(template.to_string().as_bytes()), 10)
}

pub(super) fn controller_reference(owner: &Object) -> Value {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(),
        "uid": owner.uid(), "controller": true, "blockOwnerDeletion": true,
    })
}

pub(super) fn from_template(owner: &Object, template: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": format!("{}-", owner.name()),
            "namespace": owner.namespace(),
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
            "finalizers": template["metadata"]["finalizers"],
            "ownerReferences": [controller_reference(owner)],
        },
        "spec": template["spec"],
    })
}

/// The objects that `owner` controls, after it has let go of those that left its selector and, if
/// its spec is new, adopted the orphans that match.
pub(super) fn claim(world: &mut World, owner: &Object, resource: &str) -> Result<Vec<Arc<Object>>> {
    let selector = Selector::from_json(&owner["spec"]["selector"]);
    let selected = |child: &Object| selector.matches(&child["metadata"]["labels"]);
    let controlled = |world: &World| -> Vec<Arc<Object>> {
        (world.server.store.dependants(owner.uid()))
            .filter(|(id, child)| {
                ***id == *resource && child.controller().is_some_and(|it| it["uid"] == owner.uid())
            })
            .map(|(_, child)| child.clone())
            .collect()
    };
    if owner.is_deleting() {
        return Ok(controlled(world));
    }
    if owner["status"]["observedGeneration"] != owner["metadata"]["generation"] {
        let orphans = world.server.store.orphans(resource, owner.namespace());
        for orphan in orphans.iter().filter(|it| !it.is_deleting() && selected(it)) {
            let owners = [orphan.owners(), &[controller_reference(owner)]].concat();
            writer(world).merge(orphan, json!({"metadata": {"ownerReferences": owners}}))?;
        }
    }
    let (kept, strays): (Vec<_>, Vec<_>) =
        controlled(world).into_iter().partition(|it| selected(it));
    strays.iter().try_for_each(|stray| disown(world, stray, &[owner.uid()]))?;
    Ok(kept)
}

pub(super) fn disown(world: &mut World, child: &Object, uids: &[&str]) -> Result<()> {
    let rest: Vec<_> =
        child.owners().iter().filter(|it| !uids.contains(&it["uid"].text())).collect();
    writer(world).merge(child, json!({"metadata": {"ownerReferences": rest}})).map(drop)
}

pub(super) fn is_finished(pod: &Object) -> bool {
    matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
}

pub(super) fn is_active(pod: &Object) -> bool {
    !pod.is_deleting() && !is_finished(pod)
}

pub(super) fn min_ready(owner: &Object) -> Duration {
    Duration::from_secs(owner["spec"]["minReadySeconds"].int().unsigned_abs())
}

/// Whether a pod has been Ready for as long as its owner demands.
pub(super) fn is_available(world: &World, owner: &Object, pod: &Object) -> bool {
    let ready = pod["status"]["conditions"].items().iter().find(|it| it["type"] == "Ready");
    ready.is_some_and(|ready| {
        ready["status"] == "True"
            && (min_ready(owner).is_zero()
                || age(world, &ready["lastTransitionTime"]) >= min_ready(owner))
    })
}

pub(super) fn age(world: &World, timestamp: &Value) -> Duration {
    let then = timestamp.text().parse().unwrap_or(jiff::Timestamp::UNIX_EPOCH);
    world.server.wall_time().duration_since(then).try_into().unwrap_or_default()
}

/// A number, or a percentage of `total`.
pub(super) fn amount(value: &Value, total: i64, round_up: bool) -> i64 {
    match value.text().strip_suffix('%').and_then(|it| it.parse::<i64>().ok()) {
        Some(percent) => {
            (percent.saturating_mul(total).saturating_add(if round_up { 99 } else { 0 })) / 100
        }
        None => value.int(),
    }
}

/// A status of counters. As on the server, zeros are left out but for those in `always`.
pub(super) fn counters(owner: &Object, always: &[(&str, i64)], others: &[(&str, i64)]) -> Value {
    let generation = ("observedGeneration", owner["metadata"]["generation"].int());
    let all =
        always.iter().chain(others.iter().filter(|(_, count)| *count != 0)).chain([&generation]);
    all.map(|(name, count)| ((*name).to_owned(), json!(count))).collect::<Map<_, _>>().into()
}

pub(super) fn count<T>(items: &[T], counts: impl Fn(&T) -> bool) -> i64 {
    items.iter().filter(|item| counts(item)).count() as i64
}
