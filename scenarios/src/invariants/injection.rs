//! What an injector may do to other people's workloads, and what it must have done in the end.

use std::collections::{BTreeMap, BTreeSet};

use reconvoy_sim::{Actor, Change, Model, Object, StateCopier, World};
use serde_json::Value;

use super::workloads::*;
use crate::models::{
    NETWORKS, items, limit,
    proxy::{secret_text, variable},
    spec,
};

pub(super) struct Injection;

#[derive(Clone, Default)]
struct Ledger {
    workloads: BTreeMap<String, Known>,
    /// Those that are opted in now, of which the budget is a share.
    opted_in: BTreeSet<String>,
    /// Healthy workloads that a process changed, until they are healthy again.
    rolling: BTreeSet<String>,
    /// How often the proxy, its credentials or its CA have changed.
    changes: u32,
    passwords: BTreeSet<String>,
}

#[derive(Clone, Default)]
struct Known {
    has_opted_in: bool,
    is_new: bool,
    /// The entries that its owner wrote, as container and entry.
    own: Vec<(Value, Value)>,
    edits: u32,
    restarts: u32,
    /// How many of its pods have started without the proxy that they should have had.
    misses: u32,
}

impl Model for Injection {
    fn invariants(&self) -> Vec<&str> {
        vec![
            "copies",
            "one-restart",
            "opt-in",
            "own-entries",
            "ready-pods",
            "secrecy",
            "workload-budget",
        ]
    }

    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<Ledger>()]
    }

    fn after_restore(&self, world: &mut World) {
        world.state_mut::<Ledger>().rolling.clear();
    }

    fn observe(&self, world: &mut World, change: &Change) {
        let object = change.object();
        if WORKLOADS.contains(&&*change.resource) {
            let members = &mut world.state_mut::<Ledger>().opted_in;
            match change.after.is_some() && !opted_in(object).is_empty() {
                true => members.insert(label(object)),
                false => members.remove(&label(object)),
            };
            // Cilium's and kube-proxy's own objects answer to other invariants.
            if object.namespace() != "kube-system" {
                workload_changed(world, change);
            }
        }
        if change.is("pods") && object.namespace() != "kube-system" {
            pod_changed(world, change);
        }
        if change.actor.is_process() {
            return guard_secrets(world, change);
        }
        let is_source = match &*change.resource {
            NETWORKS => change.alters("/spec"),
            resource => ["secrets", "configmaps", "namespaces", "proxies.config.openshift.io"]
                .contains(&resource),
        };
        if is_source && !world.is_setting_up() {
            world.state_mut::<Ledger>().changes += 1;
        }
        if change.is("secrets") {
            let password = secret_text(world, object.namespace(), object.name(), "password");
            world.state_mut::<Ledger>().passwords.extend(password);
        }
    }
}

fn pod_changed(world: &mut World, change: &Change) {
    let pod = change.object();
    let goes = change.after.is_none() || change.alters("/metadata/deletionTimestamp");
    let node = world.get("nodes", "", pod["spec"]["nodeName"].as_str().unwrap_or_default());
    let is_drained = node.is_some_and(|it| it["spec"]["unschedulable"] == true)
        || pod.has_condition("DisruptionTarget");
    if goes && change.actor.is_process() && pod.has_condition("Ready") && !is_drained {
        world.violate("ready-pods", &label(pod), "it is deleted, though it is Ready");
    }
    let Some(workload) = workload_of(world, pod).filter(|_| change.before.is_none()).cloned()
    else {
        return;
    };
    let is_wrong = wrong_container(world, &workload, &pod["spec"]).is_some();
    if !opted_in(&workload).is_empty() && is_admitting(world) {
        world.state_mut::<Ledger>().workloads.entry(label(&workload)).or_default().misses +=
            u32::from(is_wrong);
    }
}

fn guard_secrets(world: &mut World, change: &Change) {
    let object = change.object();
    let subject = format!("{}/{}", object.namespace(), object.name());
    if change.after.is_none() && object.name().starts_with("proxy-") {
        let uses = |pod: &&std::sync::Arc<Object>| {
            pod["status"]["phase"] == "Running" && pod["spec"].to_string().contains(object.name())
        };
        let is_allowed = wanted(world, object.namespace())
            .is_some_and(|url| url.contains('@') || !change.is("secrets"));
        let revisions = world.list("replicasets.apps", object.namespace());
        let revision = revisions
            .filter(|_| is_allowed)
            .find(|it| it["spec"].to_string().contains(object.name()));
        let user = world
            .list("pods", object.namespace())
            .find(uses)
            .or(revision)
            .map(|it| it.name().to_owned());
        user.into_iter().for_each(|pod| {
            world.violate("copies", &subject, format!("it is deleted while {pod} uses it"))
        });
    }
    let Some(passwords) =
        world.state::<Ledger>().map(|it| &it.passwords).filter(|it| !it.is_empty())
    else {
        return;
    };
    let text = match object["data"].as_object().filter(|_| change.is("secrets")) {
        Some(_) if may_have_credentials(world, object.namespace()) => return,
        // A change of its labels gives nobody anything new.
        Some(_) if change.after.is_some() && change.before.is_some() && !change.alters("/data") => {
            return;
        }
        Some(data) => data
            .keys()
            .filter_map(|key| secret_text(world, object.namespace(), object.name(), key))
            .collect(),
        None => object.json().to_string(),
    };
    if passwords.iter().any(|password| text.contains(password)) {
        world.violate("secrecy", &subject, "it holds the proxy's password");
    }
}

fn workload_changed(world: &mut World, change: &Change) {
    let (workload, is_setting_up) = (change.object(), world.is_setting_up());
    let is_admitting = is_admitting(world);
    let (name, ledger) = (label(workload), world.state_mut::<Ledger>());
    if change.after.is_none() || is_healthy(workload) {
        ledger.rolling.remove(&name);
    }
    let before = change.before.as_deref();
    let restarts = before.is_none_or(|before| template(before) != template(workload));
    let known = ledger.workloads.entry(name.clone()).or_default();
    known.has_opted_in |= !opted_in(workload).is_empty();
    if !change.actor.is_process() {
        known.is_new |= before.is_none() && !is_setting_up;
        known.edits += u32::from(restarts && !is_setting_up);
        if change.actor == Actor::Environment("kubectl") {
            let (old, mut new) = (before.map(entries).unwrap_or_default(), entries(workload));
            new.retain(|entry| known.own.contains(entry) || !old.contains(entry));
            known.own = new;
        }
        return;
    }
    let (Some(before), mut kept) = (before, entries(workload)) else { return };
    kept.retain(|entry| known.own.contains(entry));
    known.restarts += u32::from(restarts);
    let complaint = if !known.has_opted_in {
        Some(("opt-in", "it is written to, and never opted in"))
    } else if kept != known.own {
        Some(("own-entries", "its own variables are changed or reordered"))
    } else if is_admitting && entries(workload).iter().any(|it| !entries(before).contains(it)) {
        Some(("own-entries", "it is given variables, which under admission only its pods get"))
    } else if restarts && known.misses == 0 && for_pods(before) == for_pods(workload) {
        Some(("one-restart", "it is restarted with the same variables"))
    } else {
        (known.restarts > 1 + known.edits + known.misses + ledger.changes)
            .then_some(("one-restart", "it is restarted more often than anything has changed"))
    };
    let is_exempt =
        (restarts && std::mem::take(&mut known.is_new)) || opted_in(workload).is_empty();
    if let Some((invariant, message)) = complaint {
        world.blame(change.actor.name(), invariant, &name, message);
    }
    if restarts && is_healthy(before) && !is_exempt {
        check_budget(world, &name);
    }
}

fn check_budget(world: &mut World, name: &str) {
    let total = || world.state::<Ledger>().map_or(0, |it| it.opted_in.len());
    let limit = limit(&spec(world)["proxy"]["rollout"]["maxUnavailable"], "25%", total);
    let rolling = &mut world.state_mut::<Ledger>().rolling;
    rolling.insert(name.into());
    if rolling.len() > limit {
        let names = rolling.iter().cloned().collect::<Vec<_>>().join(", ");
        world.violate(
            "workload-budget",
            name,
            format!("{names} are rolling together, and the limit is {limit}"),
        );
    }
}

/// The first container in a pod spec of this workload's that does not have the wanted proxy.
fn wrong_container<'a>(world: &World, workload: &Object, pod_spec: &'a Value) -> Option<&'a Value> {
    let known = world.state::<Ledger>().and_then(|it| it.workloads.get(&label(workload)));
    let (own, names) = (known.map_or(&[][..], |it| &it.own), opted_in(workload));
    let is_wrong = |container: &&Value| {
        let is_own =
            own.iter().any(|it| it.0 == container["name"] && it.1["name"] == "HTTPS_PROXY");
        let wanted = wanted(world, workload.namespace())
            .filter(|_| names.iter().any(|it| *it == "*" || container["name"] == *it));
        let get = |name| variable(world, workload.namespace(), container, name);
        let list = get("NO_PROXY").unwrap_or_default();
        let has_entries = items(&spec(world)["proxy"]["noProxy"])
            .iter()
            .all(|entry| list.split(',').any(|it| entry == it));
        !is_own && (get("HTTPS_PROXY") != wanted || (wanted.is_some() && !has_entries))
    };
    containers(pod_spec).find(is_wrong).map(|it| &it["name"])
}

pub(super) fn delivered(world: &World) -> Result<(), String> {
    let outside = |kind| world.list(kind, "").filter(|it| it.namespace() != "kube-system");
    let templates = WORKLOADS.into_iter().flat_map(outside).filter(|_| !is_admitting(world));
    let templates = templates.map(|it| (it, it, &template(it)["spec"]));
    // One that waits for something else has no proxy at all yet.
    let pods = outside("pods").filter(|it| it["status"]["phase"] == "Running");
    let pods = pods.filter_map(|pod| Some((pod, workload_of(world, pod)?, &pod["spec"])));
    for (holder, workload, pod_spec) in templates.chain(pods) {
        if let Some(container) = wrong_container(world, workload, pod_spec) {
            return Err(format!("{container} of {} does not have the wanted proxy", holder.name()));
        }
    }
    let copies = ["secrets", "configmaps"].iter().flat_map(|kind| world.list(kind, ""));
    let is_used = |copy: &Object| {
        let mut users = WORKLOADS
            .iter()
            .chain(&["replicasets.apps", "pods"])
            .flat_map(|kind| world.list(kind, copy.namespace()));
        users.any(|it| it["spec"].to_string().contains(copy.name()))
    };
    let mut unused = copies.filter(|it| it["immutable"] == true && !is_used(it));
    unused.next().map_or(Ok(()), |copy| Err(format!("the copy {} has no user", copy.name())))
}
