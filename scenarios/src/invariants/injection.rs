//! What an injector may do to other people's workloads, and what it must have done in the end.

use std::collections::{BTreeMap, BTreeSet};

use reconvoy_sim::{Actor, Change, Model, Object, Selector, StateCopier, World};
use serde_json::Value;

use crate::models::{
    NETWORKS, items, limit,
    proxy::{secret_text, variable},
    spec,
};

const WORKLOADS: [&str; 4] =
    ["deployments.apps", "daemonsets.apps", "statefulsets.apps", "cronjobs.batch"];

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
}

fn label(workload: &Object) -> String {
    let kind = workload["kind"].as_str().unwrap_or_default();
    format!("{kind} {}/{}", workload.namespace(), workload.name())
}

fn template(workload: &Object) -> &Value {
    let spec = &workload["spec"];
    spec.get("jobTemplate").map_or(spec, |job| &job["spec"]).get("template").unwrap_or(&Value::Null)
}

fn containers(pod_spec: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers"].into_iter().flat_map(|list| items(&pod_spec[list]))
}

fn entries(workload: &Object) -> Vec<(Value, Value)> {
    let all = containers(&template(workload)["spec"]);
    all.flat_map(|it| items(&it["env"]).iter().map(|entry| (it["name"].clone(), entry.clone())))
        .collect()
}

fn opted_in(workload: &Object) -> Vec<&str> {
    let annotations = [&workload["metadata"], &template(workload)["metadata"]]
        .into_iter()
        .filter_map(|it| it["annotations"].as_object());
    let lists = annotations.flatten().filter(|(key, _)| key.ends_with("/inject-proxy"));
    lists
        .filter_map(|(_, list)| list.as_str())
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .collect()
}

fn is_healthy(workload: &Object) -> bool {
    let count = |name: &str| workload["status"][name].as_i64().unwrap_or(0);
    let counts = match workload["spec"]["replicas"].as_i64() {
        Some(wanted) => {
            [wanted, count("replicas"), count("updatedReplicas"), count("availableReplicas")]
        }
        None => [
            "desiredNumberScheduled",
            "desiredNumberScheduled",
            "updatedNumberScheduled",
            "numberAvailable",
        ]
        .map(count),
    };
    workload["metadata"]["generation"] == count("observedGeneration") && counts == [counts[0]; 4]
}

fn may_have_credentials(world: &World, namespace: &str) -> bool {
    let selector = &spec(world)["proxy"]["credentialNamespaces"];
    let labels = world.get("namespaces", "", namespace).map(|it| &it["metadata"]["labels"]);
    !selector.is_null()
        && labels.is_some_and(|labels| Selector::from_json(selector).matches(labels))
}

impl Model for Injection {
    fn invariants(&self) -> Vec<&str> {
        vec!["copies", "one-restart", "opt-in", "own-entries", "secrecy", "workload-budget"]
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

fn guard_secrets(world: &mut World, change: &Change) {
    let object = change.object();
    let subject = format!("{}/{}", object.namespace(), object.name());
    if change.after.is_none() && object.name().starts_with("proxy-") {
        let uses = |pod: &&std::sync::Arc<Object>| {
            pod["status"]["phase"] == "Running" && pod["spec"].to_string().contains(object.name())
        };
        let user =
            world.list("pods", object.namespace()).find(uses).map(|pod| pod.name().to_owned());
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
    } else if restarts && template(before)["spec"] == template(workload)["spec"] {
        Some(("one-restart", "it is restarted with the same variables"))
    } else {
        (known.restarts > 1 + known.edits + ledger.changes)
            .then_some(("one-restart", "it is restarted more often than anything has changed"))
    };
    let is_exempt =
        (restarts && std::mem::take(&mut known.is_new)) || opted_in(workload).is_empty();
    complaint.into_iter().for_each(|(invariant, message)| world.violate(invariant, &name, message));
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

/// What `HTTPS_PROXY` should be in a namespace.
fn wanted(world: &World, namespace: &str) -> Option<String> {
    let section = &spec(world)["proxy"];
    let openshift = world
        .get("proxies.config.openshift.io", "", "cluster")
        .filter(|_| section["from"].is_string());
    let url = openshift.map_or(section, |it| &it["status"])["httpsProxy"].as_str()?;
    let secret = section["credentialsSecretRef"]["name"]
        .as_str()
        .filter(|_| may_have_credentials(world, namespace));
    let login = secret.and_then(|name| {
        secret_text(world, "kube-system", name, "username").zip(secret_text(
            world,
            "kube-system",
            name,
            "password",
        ))
    });
    Some(login.map_or(url.into(), |(user, password)| {
        url.replace("://", &format!("://{user}:{password}@"))
    }))
}

pub(super) fn delivered(world: &World) -> Result<(), String> {
    let all = || {
        WORKLOADS
            .iter()
            .flat_map(|kind| world.list(kind, ""))
            .filter(|it| it.namespace() != "kube-system")
    };
    for workload in all() {
        let known = world.state::<Ledger>().and_then(|it| it.workloads.get(&label(workload)));
        let own = known.map_or(&[][..], |it| &it.own);
        let (names, namespace) = (opted_in(workload), workload.namespace());
        for container in containers(&template(workload)["spec"]) {
            let is_own = |entry: &Value| {
                entry["name"] == "HTTPS_PROXY"
                    && own.iter().any(|it| (&it.0, &it.1) == (&container["name"], entry))
            };
            let wanted = wanted(world, namespace)
                .filter(|_| names.iter().any(|it| *it == "*" || container["name"] == *it));
            if !items(&container["env"]).iter().any(is_own)
                && variable(world, namespace, container, "HTTPS_PROXY") != wanted
            {
                return Err(format!(
                    "{} of {} does not have the wanted proxy",
                    container["name"],
                    workload.name()
                ));
            }
        }
    }
    let copies = ["secrets", "configmaps"].iter().flat_map(|kind| world.list(kind, ""));
    let is_used = |copy: &Object| {
        all().any(|it| {
            it.namespace() == copy.namespace() && template(it).to_string().contains(copy.name())
        })
    };
    let mut unused = copies.filter(|it| it["immutable"] == true && !is_used(it));
    unused.next().map_or(Ok(()), |copy| Err(format!("the copy {} has no user", copy.name())))
}
