//! The little that is kept of each workload, and nothing of one that never opted in.

use kube::core::SelectorExt;
use reconvoy::{Index, Key};
use serde_json::{Value, value::RawValue};

use super::{
    ADD_ANNOTATION, CA_FOLDER, CA_NAMES, CA_VOLUME, Identity, OMIT_ANNOTATION, PROXY_NAMES,
    managed::Location,
    ownership::{Ownership, Standing},
    record::{self, Record},
    shape::{ContainerSpec, Health, ItemKeys, Items, PodSpec, Shape, Texts},
};

/// A Deployment, DaemonSet, StatefulSet, CronJob or Job, as far as injection cares.
#[derive(Debug, PartialEq)]
pub(super) struct Workload {
    /// The JSON pointer of its pod template.
    pub(super) template: &'static str,
    pub(super) is_job: bool,
    namespace: String,
    pub(super) opted_in: Vec<String>,
    /// What it adds to `NO_PROXY`, and what it omits.
    pub(super) adjustments: [String; 2],
    pub(super) containers: Vec<Container>,
    pub(super) volumes: List,
    /// Our annotations on the template, and on the workload itself.
    pub(super) template_notes: Notes,
    pub(super) notes: Notes,
    /// Whether one of those is a newer release's.
    pub(super) is_unknown: bool,
    /// The positions of the `managedFields` entries that a patch releases.
    pub(super) applies: Vec<usize>,
    pub(super) has_our_apply: bool,
    pub(super) only_our_apply_has_notes: bool,
    pub(super) last_writer: String,
    pub(super) health: Health,
}

#[derive(Debug, PartialEq)]
pub(super) enum Notes {
    NoMetadata,
    NoAnnotations,
    Ours(Vec<(String, String)>),
}

#[derive(Debug, PartialEq)]
pub(super) struct Container {
    pub(super) name: String,
    /// `containers` or `initContainers`, and its position there.
    pub(super) place: (&'static str, usize),
    pub(super) env: List,
    pub(super) mounts: List,
    pub(super) imports: Vec<Import>,
    /// The position of the first of the user's entries that refers to a proxy variable.
    pub(super) first_reference: Option<usize>,
}

/// An item of `envFrom`.
#[derive(Debug, PartialEq)]
pub(super) struct Import {
    pub(super) is_secret: bool,
    pub(super) name: String,
    pub(super) prefix: String,
}

/// A list in the pod spec, with those of its entries that bear a name which we use.
#[derive(Debug, PartialEq)]
pub(super) struct List {
    pub(super) length: usize,
    pub(super) entries: Box<[Entry]>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub(super) position: usize,
    pub(super) name: Box<str>,
    pub(super) digest: u32,
    pub(super) standing: Standing,
    /// The Secret or ConfigMap that it refers to.
    pub(super) copy: Option<Box<str>>,
    pub(super) in_our_apply: bool,
    pub(super) has_other_holders: bool,
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn decoded(item: &RawValue) -> Value {
    serde_json::from_str(item.get()).unwrap_or_default()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Notes {
    fn of(metadata: Option<&Option<Texts>>, identity: &Identity) -> Self {
        let Some(annotations) = metadata else { return Self::NoMetadata };
        let Some(all) = annotations else { return Self::NoAnnotations };
        let ours = [identity.manager.clone(), identity.mark()].into_iter();
        Self::Ours(
            ours.filter_map(|key| all.get(&key).cloned().map(|value| (key, value))).collect(),
        )
    }

    pub(super) fn get(&self, key: &str) -> Option<&String> {
        let Self::Ours(notes) = self else { return None };
        notes.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }
}

impl Entry {
    pub(super) fn is_ours(&self) -> bool {
        matches!(self.standing, Standing::Ours | Standing::Inherited)
    }
}

impl Workload {
    pub(super) fn has_our_entries(&self) -> bool {
        self.containers.iter().flat_map(|it| &it.env.entries).any(Entry::is_ours)
    }

    pub(super) fn project(shape: &Shape, is_job: bool, identity: &Identity) -> Option<Self> {
        let ((pointer, template), metadata) = (shape.template()?, &shape.metadata);
        let of_template = template.metadata.as_ref().map(|it| &it.annotations);
        let annotated = |key: &str| {
            let maps = of_template.into_iter().chain([&metadata.annotations]).flatten();
            maps.filter_map(|all| all.get(key).map(String::as_str)).collect::<Vec<_>>().join(",")
        };
        let selected = identity.selector.matches(metadata.labels.as_ref().unwrap_or(&Texts::new()));
        let lists: Vec<_> =
            identity.annotations.iter().filter(|_| selected).map(|key| annotated(key)).collect();
        let opted_in: Vec<String> =
            lists.iter().flat_map(|list| super::no_proxy::split(list)).map(String::from).collect();
        let (template_notes, notes) =
            (Notes::of(of_template, identity), Notes::of(Some(&metadata.annotations), identity));
        let has_notes = matches!(&notes, Notes::Ours(all) if !all.is_empty());
        let was_written = metadata.managed_fields.iter().any(|it| {
            it.manager == identity.manager
                || (selected && identity.predecessors.contains(&it.manager))
        });
        let concerns_us = !opted_in.is_empty()
            || has_notes
            || was_written
            || template_notes.get(&identity.manager).is_some();
        // A CronJob answers for its own Jobs.
        let is_spawned =
            is_job && metadata.owner_references.iter().any(|owner| owner.kind == "CronJob");
        if !concerns_us || is_spawned || metadata.deletion_timestamp.is_some() {
            return None;
        }

        let records = [&template_notes, &notes].map(|it| Record::read(it.get(&identity.manager)));
        let is_unknown = records.contains(&None);
        let ownership = Ownership::new(
            identity,
            &metadata.managed_fields,
            pointer,
            records.map(Option::unwrap_or_default),
        );
        let spec: PodSpec = serde_json::from_str(template.spec.get()).ok()?;
        let lists = [("initContainers", &spec.init_containers), ("containers", &spec.containers)];
        let containers = lists.into_iter().flat_map(|(list, all)| {
            let ownership = &ownership;
            all.iter()
                .flatten()
                .enumerate()
                .map(move |(index, it)| Container::of(it, (list, index), ownership))
        });
        let others = metadata
            .managed_fields
            .iter()
            .filter(|it| it.subresource.is_empty() && it.manager != identity.manager);
        let (applies, has_our_apply) = ownership.applies();
        let workload = Self {
            template: pointer,
            is_job,
            namespace: metadata.namespace.clone().unwrap_or_default(),
            opted_in,
            adjustments: [ADD_ANNOTATION, OMIT_ANNOTATION].map(annotated),
            containers: containers.collect(),
            volumes: List::of(&spec.volumes, None, ("volumes", "name"), &ownership, |it| {
                it.name == CA_VOLUME
            }),
            template_notes,
            notes,
            is_unknown,
            applies,
            has_our_apply,
            only_our_apply_has_notes: ownership.only_our_apply_has_notes(),
            last_writer: others
                .max_by_key(|it| &it.time)
                .map(|it| it.manager.clone())
                .unwrap_or_default(),
            health: shape.health(),
        };
        let has_work = has_notes
            || has_our_apply
            || is_unknown
            || workload.entries().any(|(_, it)| it.is_ours());
        (!workload.opted_in.is_empty() || (has_work && !is_job)).then_some(workload)
    }

    pub(super) fn selects(&self, container: &Container) -> bool {
        self.opted_in.iter().any(|name| name == "*" || *name == container.name)
    }

    /// Every entry that bears one of our names, with the name of its container.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let lists = self
            .containers
            .iter()
            .flat_map(|it| [(it.name.as_str(), &it.env), (&it.name, &it.mounts)]);
        lists
            .chain([("", &self.volumes)])
            .flat_map(|(container, list)| list.entries.iter().map(move |it| (container, it)))
    }
}

/// The key of a Secret or ConfigMap that a pod template refers to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Uses(pub(super) Key);

impl Index<Workload> for Uses {
    fn terms(workload: &Workload) -> Vec<Self> {
        let names = workload.entries().filter_map(|(_, entry)| entry.copy.as_deref());
        names.map(|name| Self(Key::new(&workload.namespace, name))).collect()
    }
}

impl Container {
    fn of(container: &ContainerSpec, place: (&'static str, usize), ownership: &Ownership) -> Self {
        let name = container.name.as_str();
        let list = |all, field, is_relevant: fn(&ItemKeys) -> bool| {
            List::of(all, Some((place.0, name)), field, ownership, is_relevant)
        };
        let refers = |entry: &&RawValue| {
            entry.get().contains("$(") && {
                let value = text(&decoded(entry)["value"]).to_uppercase();
                PROXY_NAMES.iter().any(|name| value.contains(&format!("$({name})")))
            }
        };
        let import = |item: &Value| Import {
            is_secret: !item["secretRef"].is_null(),
            name: [&item["secretRef"], &item["configMapRef"]].map(|it| text(&it["name"])).concat(),
            prefix: text(&item["prefix"]).into(),
        };
        Self {
            name: name.into(),
            place,
            env: list(&container.env, ("env", "name"), |it| {
                PROXY_NAMES.iter().chain(&CA_NAMES).any(|name| name.eq_ignore_ascii_case(&it.name))
            }),
            mounts: list(&container.volume_mounts, ("volumeMounts", "mountPath"), |it| {
                it.mount_path == CA_FOLDER
            }),
            imports: items(&container.env_from).iter().map(import).collect(),
            first_reference: container.env.iter().flatten().position(refers),
        }
    }
}

impl List {
    fn of(
        all: &Items,
        container: Option<(&str, &str)>,
        (list, key): (&str, &str),
        ownership: &Ownership,
        is_relevant: fn(&ItemKeys) -> bool,
    ) -> Self {
        let entry = |(position, item): (usize, &&RawValue)| {
            let item = &decoded(item);
            let (at, digest) =
                (Location { container, list, key, name: text(&item[key]) }, record::digest(item));
            let holders = ownership.holders(&at);
            let (in_our_apply, has_other_holders) = holders.ours_and_others();
            let copy = item["valueFrom"]["secretKeyRef"]["name"]
                .as_str()
                .or(item["configMap"]["name"].as_str());
            let standing = ownership.standing(&at, &holders, item, digest);
            Entry {
                position,
                name: at.name.into(),
                digest,
                standing,
                copy: copy.map(Into::into),
                in_our_apply,
                has_other_holders,
            }
        };
        let all = all.as_deref().unwrap_or_default();
        let is_relevant =
            |it: &RawValue| serde_json::from_str(it.get()).is_ok_and(|it| is_relevant(&it));
        Self {
            length: all.len(),
            entries: all.iter().enumerate().filter(|(_, it)| is_relevant(it)).map(entry).collect(),
        }
    }
}
