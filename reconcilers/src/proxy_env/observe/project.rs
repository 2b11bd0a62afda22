//! The little that is kept of each workload, and nothing of one that never opted in.

use kube::core::SelectorExt;
use reconvoy::{Index, Key};
use serde_json::{Value, value::RawValue};

use super::{managed::Location, ownership::Ownership, shape::*};
use crate::{
    proxy_env::{
        model::{
            note,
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
        let names = names.chain(workload.pinned_copies.iter().map(String::as_str));
        names.map(|name| Self(Key::new(&workload.namespace, name))).collect()
    }
}

fn notes(map: Option<&Option<Texts>>, keys: &[&String]) -> Notes {
    let Some(map) = map else { return Notes::NoMetadata };
    let Some(all) = map else { return Notes::NoMap };
    Notes::Ours(
        keys.iter().filter_map(|key| Some(((*key).clone(), all.get(*key)?.clone()))).collect(),
    )
}

/// Stands for our annotations on a template, which its pods have too.
pub(super) fn edition(annotations: Option<&Texts>, identity: &Identity) -> u32 {
    let keys = [&identity.manager, &identity.pin(), &identity.restarted_at()];
    let texts = keys.map(|key| annotations.and_then(|it| it.get(key)).map_or("", String::as_str));
    xxhash_rust::xxh3::xxh3_64(texts.join("\n").as_bytes()) as u32
}

pub(crate) fn project(shape: &Shape, kind: &'static str, identity: &Identity) -> Option<Workload> {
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
    let (sort, pin) = (shape.sort(kind), identity.pin());
    let template_labels = notes(template.metadata.as_ref().map(|it| &it.labels), &[us]);
    let template_notes = notes(of_template, &[us, &pin, &identity.restarted_at()]);
    let notes = notes(Some(&metadata.annotations), &[us, &identity.was_healthy()]);
    let is_pinned = template_notes.get(&pin).is_some();
    let has_notes = matches!(&notes, Notes::Ours(all) if !all.is_empty());
    let is_us = |it: &Manager| {
        it.manager == *us || (selected && identity.predecessors.contains(&it.manager))
    };
    let was_written =
        has_notes || is_pinned || managers.iter().any(is_us) || template_notes.get(us).is_some();
    // A CronJob answers for its own Jobs.
    let is_spawned =
        sort == Sort::Job && metadata.owner_references.iter().any(|it| it.kind == "CronJob");
    let is_over = metadata.deletion_timestamp.is_some() || shape.is_finished_job();
    if (opted_in.is_empty() && !was_written) || is_spawned || is_over {
        return None;
    }
    let records = [&template_notes, &notes].map(|it| it.get(us).map(|it| note::read::<Record>(it)));
    let pinned = template_notes.get(&pin).map(|it| note::read::<Offer>(it));
    let unreadable = records.iter().flatten().filter_map(|it| Some((*it.as_ref().err()?, us)));
    let unreadable =
        unreadable.chain(pinned.iter().filter_map(|it| Some((*it.as_ref().err()?, &pin))));
    let unreadable = unreadable.max().map(|(why, key)| (why, key.as_str().into()));
    let records = records.map(|it| it.and_then(Result::ok).unwrap_or_default());
    let owners = Ownership::new(identity, managers, pointer, records);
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
        kind,
        sort,
        namespace: metadata.namespace.clone().unwrap_or_default(),
        generation: metadata.generation,
        opted_in,
        adjustments: ADJUSTMENTS.map(annotated),
        containers,
        volumes: list(&spec.volumes, (None, "volumes", "name"), &owners, |it| it.name == CA_VOLUME),
        template_notes,
        notes,
        unreadable,
        template_labels,
        edition: edition(of_template.and_then(Option::as_ref), identity),
        pinned_copies: pinned.iter().flatten().flat_map(Offer::copies).cloned().collect(),
        holdings: owners.holdings(),
        applies,
        has_our_apply,
        only_our_apply_has_notes: owners.only_our_apply_has_notes(),
        last_writer: others.max_by_key(|it| &it.time).map_or("", |it| &it.manager).into(),
        health: shape.health(),
    };
    let has_work = has_notes
        || has_our_apply
        || is_pinned
        || workload.newer_note().is_some()
        || workload.has_our_entries();
    (!workload.opted_in.is_empty() || (has_work && sort != Sort::Job)).then_some(workload)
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
