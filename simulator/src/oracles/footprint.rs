//! Comparing a run with runs of the same scenario that had no faults.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{environments, order::aligned, reruns};
use crate::{
    Moment, Object, Oracle, Sim, Violation, World, diff,
    json::Json,
    world::{
        Waivers,
        journal::{Journal, is_chatter},
        stable_name,
    },
};

const REVISION: &str = "deployment.kubernetes.io/revision";

/// What a run leaves in the cluster, and what its processes deleted on the way.
#[derive(Default)]
pub(crate) struct Footprint {
    objects: BTreeMap<String, Value>,
    deletions: BTreeMap<String, u32>,
    /// The pods whose environment is out of date, and in what.
    outdated: BTreeMap<String, String>,
    /// The objects whose counts may be higher than usual.
    rerun: BTreeSet<String>,
}

/// The footprints of several runs without faults. Whatever differs among them is left to chance
/// by the controller itself, and is not compared.
#[derive(Default)]
pub(crate) struct Reference<'a> {
    pub(crate) runs: Vec<&'a Footprint>,
    /// One with other dates and resourceVersions, which shows the fields that copy those. It says
    /// nothing of what should exist, since a controller may well do other things on another day.
    pub(crate) shifted: Option<&'a Footprint>,
}

impl Footprint {
    pub(crate) fn of(world: &World, journal: &Journal, sim: &Sim) -> Self {
        let (mut footprint, store) = (Self::default(), &world.server.store);
        // What a built-in controller does is not under test, unless a process stands in for it.
        let is_replaced =
            |resource: &str| sim.replaced.iter().any(|it| resource.split('.').next() == Some(it));
        let is_compared =
            |it: &str| !is_chatter(it) && (it != "replicasets.apps" || is_replaced(it));
        for resource in store.resources().filter(|it| is_compared(it)) {
            let has_status = !crate::api::registry::is_built_in(resource) || is_replaced(resource);
            for object in store.list(resource, "").filter(|it| !store.is_pristine(it)) {
                let name = deployed_name(world, object).filter(|_| !is_replaced("replicasets"));
                let slot = footprint
                    .objects
                    .entry(name.unwrap_or_else(|| stable_name(resource, object)))
                    .or_default();
                *slot = match object["metadata"]["generateName"] {
                    Value::Null => essence(resource, object, has_status),
                    _ => json!({"count": slot["count"].int() + 1}),
                };
                sim.models.iter().for_each(|it| it.forget_history(slot));
            }
        }
        footprint
            .objects
            .extend(sim.end_states.iter().map(|(name, describe)| (name.clone(), describe(world))));
        footprint.deletions = journal.deletions.counts();
        footprint.outdated = environments::outdated(world);
        footprint.rerun = reruns::affected(world, &journal.deletions);
        footprint
    }

    /// The names of the objects of this one's resource.
    fn siblings(&self, name: &str) -> Vec<&String> {
        let resource = name.split_inclusive('/').next().unwrap_or_default();
        self.objects.keys().filter(|it| it.starts_with(resource)).collect()
    }

    /// Whether the two differ only in times and the like.
    pub(crate) fn resembles(&self, other: &Self, sim: &Sim) -> bool {
        let reference = Reference { runs: vec![self], shifted: None };
        reference.judge(other, sim, &mut Waivers::default(), Moment::START).is_none()
    }
}

/// A Deployment's pod goes by whether it is of the latest revision. Its own name has a hash of the
/// template, and so of any time in that.
fn deployed_name(world: &World, pod: &Object) -> Option<String> {
    let owner = |of: &Object, kind: &str, resource| {
        let owner = of.controller().filter(|it| it["kind"] == kind)?;
        world.get(resource, of.namespace(), owner["name"].text())
    };
    let set = owner(pod, "ReplicaSet", "replicasets.apps").filter(|_| pod["kind"] == "Pod")?;
    let deployment = owner(set, "Deployment", "deployments.apps")?;
    let age =
        if set.annotation(REVISION) == deployment.annotation(REVISION) { "" } else { "earlier-" };
    Some(format!("pods/{}-{age}*", deployment.key()))
}

/// An object without what counts the steps that led to it.
fn essence(resource: &str, object: &Object, has_status: bool) -> Value {
    const HISTORY: [&str; 2] = [REVISION, "deprecated.daemonset.template.generation"];
    let (mut body, metadata) = (object.to_json(), &object["metadata"]);
    let annotations =
        metadata["annotations"].entries().filter(|(key, _)| !HISTORY.contains(&key.as_str()));
    body.set("metadata", json!({
        "labels": metadata["labels"],
        "annotations": annotations.map(|(key, value)| (key.clone(), unpacked(value))).collect::<Value>(),
        "finalizers": metadata["finalizers"],
        "deleting": object.is_deleting(),
    }));
    if !has_status {
        body.unset("status");
    } else if let Some(Value::Array(conditions)) = body.pointer_mut("/status/conditions") {
        conditions.sort_by(|a, b| a["type"].text().cmp(b["type"].text()));
    }
    if resource == "configmaps" {
        body.field("data").make_map().values_mut().for_each(|it| *it = unpacked(it));
    }
    if resource == "pods" {
        body.field("spec").unset("nodeName");
    }
    body
}

/// Text that holds JSON or lines of YAML is compared field by field, so that neither its layout nor
/// a time inside it counts.
fn unpacked(text: &Value) -> Value {
    let parsed = match text.text().contains('\n') {
        true => serde_saphyr::from_str(text.text()).ok(),
        false => serde_json::from_str(text.text()).ok(),
    };
    parsed.filter(Value::is_object).unwrap_or_else(|| text.clone())
}

fn is_incidental(path: &str, value: &Value) -> bool {
    let allocated = ["observedGeneration", "clusterIP", "nodePort", "NodePort"];
    allocated.iter().any(|it| path.contains(it)) || value.text().parse::<jiff::Timestamp>().is_ok()
}

impl Reference<'_> {
    pub(crate) fn judge(
        &self,
        run: &Footprint,
        sim: &Sim,
        waivers: &mut Waivers,
        at: Moment,
    ) -> Option<Violation> {
        let first = self.runs.first()?;
        let mut complaints = Vec::new();
        for name in run
            .objects
            .keys()
            .chain(first.objects.keys().filter(|it| !run.objects.contains_key(*it)))
        {
            let is_history = |field: &str| sim.models.iter().any(|it| it.is_history(name, field));
            let difference = self.difference(name, run.objects.get(name), |field| {
                let is_higher =
                    field.before.as_u64().zip(field.after.as_u64()).is_some_and(|it| it.0 < it.1);
                (is_higher && run.rerun.contains(name))
                    || is_history(&field.path)
                    || waivers.ignore(&field.path)
            });
            complaints.extend(
                difference.filter(|_| !is_history("")).map(|it| (Oracle::SameEndState, name, it)),
            );
        }
        // What is in a namespace comes and goes with it.
        complaints.sort_by_key(|(_, name, _)| !name.starts_with("namespaces/"));
        for (name, source) in &run.outdated {
            let message =
                || format!("it still runs with the old {source}, but has the new without faults");
            let is_usual = self.runs.iter().any(|it| it.outdated.contains_key(name));
            complaints.extend((!is_usual).then(|| (Oracle::SameEndState, name, message())));
        }
        for (name, count) in &run.deletions {
            let usual =
                self.runs.iter().filter_map(|it| it.deletions.get(name)).max().unwrap_or(&0);
            let message = || format!("deleted {count} time(s), but {usual} without faults");
            complaints.extend((count > usual).then(|| (Oracle::NoExtraDeletions, name, message())));
        }
        let (oracle, subject, message) = complaints
            .into_iter()
            .find(|(oracle, subject, _)| !waivers.waive(oracle.name(), subject))?;
        Some(Violation { invariant: oracle.name().into(), subject: subject.clone(), message, at })
    }

    fn difference(
        &self,
        name: &str,
        actual: Option<&Value>,
        mut is_ignored: impl FnMut(&diff::Field) -> bool,
    ) -> Option<String> {
        let usual: Vec<_> = self.runs.iter().map(|footprint| footprint.objects.get(name)).collect();
        if usual.contains(&actual) {
            return None;
        }
        let usual: Vec<&Value> = match (usual.iter().copied().collect::<Option<_>>(), actual) {
            (Some(_), None) if self.is_renamed_by_a_shift(name) => return None,
            (Some(_), None) => return Some("it is missing, but exists without faults".into()),
            (None, _) if usual.iter().all(Option::is_none) && !self.names_vary(name) => {
                return Some("it exists, but not without faults".into());
            }
            (all, _) => all?,
        };
        let differences = |it| diff::between(usual[0], &aligned(it, usual[0]));
        let others =
            usual[1..].iter().copied().chain(self.shifted.and_then(|it| it.objects.get(name)));
        let unstable: Vec<_> = others.flat_map(differences).collect();
        let mut fields = differences(actual?);
        // An annotation often only copies the field that tells more.
        fields.sort_by_key(|it| it.path.starts_with("metadata."));
        let field = fields.into_iter().find(|field| {
            !is_incidental(&field.path, &field.after)
                && !unstable.iter().any(|it| it.path == field.path)
                && !is_ignored(field)
        })?;
        let field = if name.starts_with("secrets/") { field.masked() } else { field };
        Some(format!(
            "{} is {}, but {} without faults",
            field.path,
            diff::brief(&field.after),
            diff::brief(&field.before)
        ))
    }

    /// Whether objects of this one's resource get other names from run to run even without faults.
    fn names_vary(&self, name: &str) -> bool {
        let differ = |pair: &[&Footprint]| pair[0].siblings(name) != pair[1].siblings(name);
        self.runs.windows(2).any(differ)
            || self.runs[0].siblings(name).iter().any(|it| self.is_renamed_by_a_shift(it))
    }

    /// Whether its name copies a date or a resourceVersion.
    fn is_renamed_by_a_shift(&self, name: &str) -> bool {
        let is_renamed = |it: &Footprint| {
            !it.objects.contains_key(name)
                && it.siblings(name).len() == self.runs[0].siblings(name).len()
        };
        self.shifted.is_some_and(is_renamed)
    }
}
