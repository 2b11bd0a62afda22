//! The StatefulSet controller, with the claims of its pods.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use serde_json::{Value, json};

use super::{Controller, pods, writer};
use crate::{Object, World, api::error::Result, json::Json};

pub(super) const CONTROLLER: Controller =
    Controller { resource: "statefulsets.apps", kind: "StatefulSet", sync };

const HASH: &str = "controller-revision-hash";
const CLAIMS: &str = "persistentvolumeclaims";

/// The template of each revision, by namespace and name. The real one keeps ControllerRevisions.
#[derive(Clone, Default)]
pub(super) struct Revisions(BTreeMap<(String, String), Value>);

type Members = BTreeMap<i64, Arc<Object>>;

fn ordinal(set: &Object, pod: &str) -> Option<i64> {
    pod.strip_prefix(set.name())?.strip_prefix('-')?.parse().ok()
}

fn ordinals(set: &Object) -> Range<i64> {
    let start = set["spec"]["ordinals"]["start"].int();
    start..start + set["spec"]["replicas"].int()
}

fn sync(world: &mut World, set: &Arc<Object>) -> Result<()> {
    let template = &set["spec"]["template"];
    let latest = format!("{}-{}", set.name(), pods::template_hash(template));
    let revisions = &mut world.state_mut::<Revisions>().0;
    revisions.entry((set.namespace().into(), latest.clone())).or_insert_with(|| template.clone());
    let members: Members = (pods::claim(world, set, "pods")?.into_iter())
        .filter_map(|pod| Some((ordinal(set, pod.name())?, pod)))
        .collect();
    let current = report(world, set, &members, &latest)?;
    if set.is_deleting() {
        return Ok(());
    }
    apply_retention(world, set, &members)?;

    let ordered = set["spec"]["podManagementPolicy"] == "OrderedReady";
    let strategy = &set["spec"]["updateStrategy"];
    let partition = ordinals(set).start + strategy["rollingUpdate"]["partition"].int();
    let serves =
        |world: &World, pod: &Object| pods::is_active(pod) && pods::is_available(world, set, pod);
    for index in ordinals(set) {
        match members.get(&index) {
            Some(pod) if serves(world, pod) => continue,
            Some(pod) if pods::is_finished(pod) => writer(world).delete(pod)?,
            Some(_) => {}
            None => create(world, set, index, if index < partition { &current } else { &latest })?,
        }
        if ordered {
            return Ok(());
        }
    }
    for (_, pod) in members.iter().rev().filter(|(index, _)| !ordinals(set).contains(index)) {
        writer(world).delete(pod)?;
        if ordered {
            return Ok(());
        }
    }
    if strategy["type"] == "RollingUpdate" {
        for index in (partition..ordinals(set).end).rev() {
            match members.get(&index) {
                Some(pod) if pod.label(HASH) != Some(&latest) => return writer(world).delete(pod),
                Some(pod) if serves(world, pod) => {}
                _ => break,
            }
        }
    }
    Ok(())
}

fn claim_name(set: &Object, template: &Value, index: i64) -> String {
    format!("{}-{}-{index}", template["metadata"]["name"].text(), set.name())
}

fn create(world: &mut World, set: &Object, index: i64, revision: &str) -> Result<()> {
    let known = world.state_mut::<Revisions>().0.get(&(set.namespace().into(), revision.into()));
    let mut pod = pods::from_template(set, known.unwrap_or(&set["spec"]["template"]));
    let name = format!("{}-{index}", set.name());
    pod.field("metadata").set("name", name.as_str());
    let labels = pod.field("metadata").field("labels");
    labels.set(HASH, revision);
    labels.set("statefulset.kubernetes.io/pod-name", name.as_str());
    labels.set("apps.kubernetes.io/pod-index", index.to_string());
    let spec = pod.field("spec");
    spec.set("hostname", name);
    spec.set("subdomain", set["spec"]["serviceName"].clone());
    for template in set["spec"]["volumeClaimTemplates"].items() {
        let (volume, name) = (&template["metadata"]["name"], claim_name(set, template, index));
        if world.get(CLAIMS, set.namespace(), &name).is_none_or(|claim| claim.is_deleting()) {
            let mut claim = template.clone();
            let metadata = claim.field("metadata");
            metadata.set("name", name.as_str());
            metadata.set("namespace", set.namespace());
            for (key, value) in set["spec"]["selector"]["matchLabels"].entries() {
                metadata.field("labels").set(key, value.clone());
            }
            writer(world).create(claim)?;
        }
        let others = spec["volumes"].items().iter().filter(|it| it["name"] != *volume).cloned();
        let mount = json!({"name": volume, "persistentVolumeClaim": {"claimName": name}});
        spec.set("volumes", [mount].into_iter().chain(others).collect::<Value>());
    }
    writer(world).create(pod).map(drop)
}

/// Makes claims dependants of whatever they should be deleted with.
fn apply_retention(world: &mut World, set: &Object, members: &Members) -> Result<()> {
    let policy = &set["spec"]["persistentVolumeClaimRetentionPolicy"];
    for (index, pod) in members {
        let owner = if policy["whenScaled"] == "Delete" && !ordinals(set).contains(index) {
            Some(&**pod)
        } else {
            (policy["whenDeleted"] == "Delete").then_some(set)
        };
        for template in set["spec"]["volumeClaimTemplates"].items() {
            let name = claim_name(set, template, *index);
            let Some(claim) = world.get(CLAIMS, set.namespace(), &name).cloned() else { continue };
            let foreign =
                claim.owners().iter().filter(|it| it["uid"] != set.uid() && it["uid"] != pod.uid());
            let owners: Vec<_> =
                foreign.cloned().chain(owner.map(pods::controller_reference)).collect();
            if owners != claim.owners() {
                writer(world).merge(&claim, json!({"metadata": {"ownerReferences": owners}}))?;
            }
        }
    }
    Ok(())
}

/// Writes the status, and returns the revision that pods below the partition keep.
fn report(world: &mut World, set: &Object, members: &Members, latest: &str) -> Result<String> {
    let all: Vec<_> = members.values().collect();
    let on = |revision: &str| {
        pods::count(&all, |pod| !pod.is_deleting() && pod.label(HASH) == Some(revision))
    };
    let ready = pods::count(&all, |pod| pod.has_condition("Ready"));
    let available = pods::count(&all, |pod| pods::is_available(world, set, pod));
    if available < ready {
        CONTROLLER.enqueue_after(world, set, pods::min_ready(set));
    }
    let done = [on(latest), ready, all.len() as i64] == [set["spec"]["replicas"].int(); 3];
    let current = set["status"]["currentRevision"].as_str().filter(|_| !done).unwrap_or(latest);
    let always = [("replicas", all.len() as i64), ("availableReplicas", available)];
    let others = [
        ("readyReplicas", ready),
        ("currentReplicas", on(current)),
        ("updatedReplicas", on(latest)),
    ];
    let mut status = pods::counters(set, &always, &others);
    status.set("currentRevision", current);
    status.set("updateRevision", latest);
    writer(world).set_status(set, status).map(|()| current.to_owned())
}
