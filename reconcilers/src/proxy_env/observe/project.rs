//! The little that is kept of each workload, and nothing of one that never opted in.

use kube::core::SelectorExt;
use reconvoy::{Index, Key};
use serde_json::{Value, value::RawValue};

use super::{managed::Location, ownership::Ownership, shape::*};
use crate::{
    proxy_env::{
        model::{
            offer::*,
            record::{self, Record},
            workload::*,
        },
        spec::{Identity, split},
    },
    support::paths::{items, text},
};

/// The key of a Secret or ConfigMap that a pod template refers to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Uses(pub(crate) Key);

impl Index<Workload> for Uses {
    fn terms(workload: &Workload) -> Vec<Self> {
        let names = workload.entries().filter_map(|(_, entry)| entry.copy.as_deref());
        names.map(|name| Self(Key::new(&workload.namespace, name))).collect()
    }
}

fn notes(annotations: Option<&Option<Texts>>, identity: &Identity) -> Notes {
    let Some(annotations) = annotations else { return Notes::NoMetadata };
    let Some(all) = annotations else { return Notes::NoAnnotations };
    let ours = [identity.manager.clone(), identity.was_healthy()].into_iter();
    Notes::Ours(ours.filter_map(|key| all.get(&key).cloned().map(|value| (key, value))).collect())
}

pub(crate) fn project(shape: &Shape, is_job: bool, identity: &Identity) -> Option<Workload> {
    let ((pointer, template), metadata, us) =
        (shape.template()?, &shape.metadata, &identity.manager);
    let (of_template, managers) =
        (template.metadata.as_ref().map(|it| &it.annotations), &metadata.managed_fields);
    let annotated = |key: &str| {
        let maps = of_template.into_iter().chain([&metadata.annotations]).flatten();
        maps.filter_map(|all| all.get(key).map(String::as_str)).collect::<Vec<_>>().join(",")
    };
    let selected = identity.selector.matches(metadata.labels.as_ref().unwrap_or(&Texts::new()));
    let mut opted_in = Vec::new();
    for key in identity.annotations.iter().filter(|_| selected) {
        opted_in.extend(split(&annotated(key)).map(String::from));
    }
    let [template_notes, notes] =
        [of_template, Some(&metadata.annotations)].map(|it| notes(it, identity));
    let has_notes = matches!(&notes, Notes::Ours(all) if !all.is_empty());
    let is_us = |it: &Manager| {
        it.manager == *us || (selected && identity.predecessors.contains(&it.manager))
    };
    let was_written = has_notes || managers.iter().any(is_us) || template_notes.get(us).is_some();
    // A CronJob answers for its own Jobs.
    let is_spawned = is_job && metadata.owner_references.iter().any(|it| it.kind == "CronJob");
    if (opted_in.is_empty() && !was_written) || is_spawned || metadata.deletion_timestamp.is_some()
    {
        return None;
    }
    let records = [&template_notes, &notes].map(|it| Record::read(it.get(us)));
    let is_unknown = records.contains(&None);
    let owners =
        Ownership::new(identity, managers, pointer, records.map(Option::unwrap_or_default));
    let (spec, mut containers) = (template.pod()?, Vec::new());
    for (list, all) in [("initContainers", &spec.init_containers), ("containers", &spec.containers)]
    {
        let numbered = all.iter().flatten().enumerate();
        containers.extend(numbered.map(|(index, it)| container(it, (list, index), &owners)));
    }
    containers.shrink_to_fit();
    let others = managers.iter().filter(|it| it.subresource.is_empty() && it.manager != *us);
    let (applies, has_our_apply) = owners.applies();
    let workload = Workload {
        template: pointer,
        is_job,
        namespace: metadata.namespace.clone().unwrap_or_default(),
        generation: metadata.generation,
        opted_in,
        adjustments: ADJUSTMENTS.map(annotated),
        containers,
        volumes: list(&spec.volumes, (None, "volumes", "name"), &owners, |it| it.name == CA_VOLUME),
        template_notes,
        notes,
        is_unknown,
        applies,
        has_our_apply,
        only_our_apply_has_notes: owners.only_our_apply_has_notes(),
        last_writer: others.max_by_key(|it| &it.time).map_or("", |it| &it.manager).into(),
        health: shape.health(),
    };
    let has_work = has_notes || has_our_apply || is_unknown || workload.has_our_entries();
    (!workload.opted_in.is_empty() || (has_work && !is_job)).then_some(workload)
}

fn decoded(item: &RawValue) -> Value {
    serde_json::from_str(item.get()).unwrap_or_default()
}

fn container(spec: &ContainerSpec, place: (&'static str, usize), owners: &Ownership) -> Container {
    let names = |entry: &RawValue, name| {
        text(&decoded(entry)["value"]).to_uppercase().contains(&format!("$({name})"))
    };
    let refers =
        |it: &&RawValue| it.get().contains("$(") && PROXY_NAMES.iter().any(|name| names(it, name));
    let import = |item: &Value| Import {
        is_secret: !item["secretRef"].is_null(),
        name: [&item["secretRef"], &item["configMapRef"]].map(|it| text(&it["name"])).concat(),
        prefix: text(&item["prefix"]),
    };
    let is_variable = |it: &ItemKeys| {
        PROXY_NAMES.iter().chain(&CA_NAMES).any(|name| name.eq_ignore_ascii_case(&it.name))
    };
    let (at, is_mount) = (Some((place.0, &*spec.name)), |it: &ItemKeys| it.mount_path == CA_FOLDER);
    Container {
        name: spec.name.clone(),
        place,
        env: list(&spec.env, (at, "env", "name"), owners, is_variable),
        mounts: list(&spec.volume_mounts, (at, "volumeMounts", "mountPath"), owners, is_mount),
        imports: items(&spec.env_from).iter().map(import).collect(),
        first_reference: spec.env.iter().flatten().position(refers),
    }
}

fn list(
    all: &Items,
    (container, list, key): (Option<(&str, &str)>, &str, &str),
    owners: &Ownership,
    is_relevant: fn(&ItemKeys) -> bool,
) -> List {
    let entry = |(position, item): (usize, &&RawValue)| {
        let item = &decoded(item);
        let at = Location { container, list, key, name: item[key].as_str().unwrap_or_default() };
        let (holders, digest) = (owners.holders(&at), record::digest(item));
        let (in_our_apply, has_other_holders) = holders.ours_and_others();
        let secret = item["valueFrom"]["secretKeyRef"]["name"].as_str();
        let copy = secret.or(item["configMap"]["name"].as_str()).map(Into::into);
        let (name, standing) = (at.name.into(), owners.standing(&at, &holders, item, digest));
        Entry { position, name, digest, standing, copy, in_our_apply, has_other_holders }
    };
    let all = all.as_deref().unwrap_or_default();
    let is_relevant =
        |it: &RawValue| serde_json::from_str(it.get()).is_ok_and(|it| is_relevant(&it));
    let entries = all.iter().enumerate().filter(|(_, it)| is_relevant(it)).map(entry).collect();
    List { length: all.len(), entries }
}
