//! Comparing a run with runs of the same scenario that had no faults.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    Moment, Object, Oracle, Sim, Violation, World, diff,
    json::Json,
    world::{
        Waivers,
        journal::{Journal, is_chatter},
        stable_name,
    },
};

/// What a run leaves in the cluster, and what its processes deleted on the way.
#[derive(Default)]
pub(crate) struct Footprint {
    objects: BTreeMap<String, Value>,
    deletions: BTreeMap<String, u32>,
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
        // Old ReplicaSets record the road taken, not the destination.
        for resource in
            store.resources().filter(|it| !is_chatter(it) && &***it != "replicasets.apps")
        {
            for object in store.list(resource, "").filter(|it| !store.is_pristine(it)) {
                let slot = footprint.objects.entry(stable_name(resource, object)).or_default();
                *slot = match object["metadata"]["generateName"] {
                    Value::Null => essence(resource, object),
                    _ => json!({"count": slot["count"].int() + 1}),
                };
            }
        }
        footprint
            .objects
            .extend(sim.end_states.iter().map(|(name, describe)| (name.clone(), describe(world))));
        footprint.deletions = journal.deletions.counts();
        footprint
    }
}

/// An object without what counts the steps that led to it.
fn essence(resource: &str, object: &Object) -> Value {
    const HISTORY: [&str; 2] =
        ["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];
    let (mut body, metadata) = (object.to_json(), &object["metadata"]);
    let annotations =
        metadata["annotations"].entries().filter(|(key, _)| !HISTORY.contains(&key.as_str()));
    body.set("metadata", json!({
        "labels": metadata["labels"],
        "annotations": annotations.map(|(key, value)| (key.clone(), unpacked(value))).collect::<Value>(),
        "finalizers": metadata["finalizers"],
        "deleting": object.is_deleting(),
    }));
    // The built-in controllers' status is theirs to get right.
    if crate::api::registry::is_built_in(resource) {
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
                is_history(field) || waivers.ignore(field)
            });
            complaints.extend(
                difference.filter(|_| !is_history("")).map(|it| (Oracle::SameEndState, name, it)),
            );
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
        mut is_ignored: impl FnMut(&str) -> bool,
    ) -> Option<String> {
        let usual: Vec<_> = self.runs.iter().map(|footprint| footprint.objects.get(name)).collect();
        if usual.contains(&actual) {
            return None;
        }
        let usual: Vec<&Value> = match (usual.iter().copied().collect::<Option<_>>(), actual) {
            (Some(_), None) => return Some("it is missing, but exists without faults".into()),
            (None, _) if usual.iter().all(Option::is_none) && !self.names_vary(name) => {
                return Some("it exists, but not without faults".into());
            }
            (all, _) => all?,
        };
        let others =
            usual[1..].iter().copied().chain(self.shifted.and_then(|it| it.objects.get(name)));
        let unstable: Vec<_> = others.flat_map(|it| diff::between(usual[0], it)).collect();
        let mut fields = diff::between(usual[0], actual?).into_iter();
        let field = fields.find(|field| {
            !is_incidental(&field.path, &field.after)
                && !unstable.iter().any(|it| it.path == field.path)
                && !is_ignored(&field.path)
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
        let resource = name.split_inclusive('/').next().unwrap_or_default();
        let names = |it: &Footprint| {
            it.objects.keys().filter(|it| it.starts_with(resource)).cloned().collect::<Vec<_>>()
        };
        self.runs.windows(2).any(|pair| names(pair[0]) != names(pair[1]))
    }
}
