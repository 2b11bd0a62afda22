//! The little that is kept of each workload, and nothing of one that never opted in.

use super::note::Unreadable;
use crate::model::Health;

/// A Deployment, DaemonSet, StatefulSet, CronJob or Job, as far as injection cares.
#[derive(Debug, PartialEq)]
pub(crate) struct Workload {
    /// The JSON pointer of its pod template.
    pub(crate) template: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) sort: Sort,
    pub(crate) namespace: String,
    pub(crate) generation: i64,
    pub(crate) opted_in: Vec<String>,
    /// What it adds to `NO_PROXY`, and what it omits.
    pub(crate) adjustments: [String; 2],
    pub(crate) containers: Vec<Container>,
    pub(crate) volumes: List,
    /// Our annotations on the template, and on the workload itself.
    pub(crate) template_notes: Notes,
    pub(crate) notes: Notes,
    /// The worst of those that cannot be read, and its key.
    pub(crate) unreadable: Option<(Unreadable, Box<str>)>,
    pub(crate) template_labels: Notes,
    /// Stands for the template's notes, and so for the proxy that its pods should have.
    pub(crate) edition: u32,
    /// The Secrets and ConfigMaps that its pin names.
    pub(crate) pinned_copies: Box<[String]>,
    /// The positions of the `managedFields` entries that a patch releases.
    pub(crate) applies: Vec<usize>,
    /// The same for those that hold anything in the pod spec, which admission releases.
    pub(crate) holdings: Vec<usize>,
    pub(crate) has_our_apply: bool,
    pub(crate) only_our_apply_has_notes: bool,
    pub(crate) last_writer: String,
    pub(crate) health: Health,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sort {
    /// Its template cannot change.
    Job,
    /// A StatefulSet that replaces the pods from this ordinal on, but none while one is not Ready.
    Ordered(i64),
    Other,
}

/// What we have in one map of an object's metadata.
#[derive(Debug, PartialEq)]
pub(crate) enum Notes {
    NoMetadata,
    NoMap,
    Ours(Vec<(String, String)>),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Container {
    pub(crate) name: String,
    /// `containers` or `initContainers`, and its position there.
    pub(crate) place: (&'static str, usize),
    pub(crate) env: List,
    pub(crate) mounts: List,
    pub(crate) imports: Vec<Import>,
    /// The position of the first of the user's entries that refers to a proxy variable.
    pub(crate) first_reference: Option<usize>,
}

/// An item of `envFrom`.
#[derive(Debug, PartialEq)]
pub(crate) struct Import {
    pub(crate) is_secret: bool,
    pub(crate) name: String,
    pub(crate) prefix: String,
}

/// A list in the pod spec, with those of its entries that bear a name which we use.
#[derive(Debug, PartialEq)]
pub(crate) struct List {
    pub(crate) length: usize,
    pub(crate) entries: Box<[Entry]>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    pub(crate) position: usize,
    pub(crate) name: Box<str>,
    pub(crate) digest: u32,
    pub(crate) standing: Standing,
    /// The Secret or ConfigMap that it refers to.
    pub(crate) copy: Option<Box<str>>,
    pub(crate) in_our_apply: bool,
    pub(crate) has_other_holders: bool,
}

/// Whose an entry is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Standing {
    Ours,
    /// A predecessor's, and not in our records yet.
    Inherited,
    /// The user's.
    Theirs,
    /// The user's, who emptied one of ours.
    Emptied,
}

impl Notes {
    pub(crate) fn get(&self, key: &str) -> Option<&String> {
        let Self::Ours(notes) = self else { return None };
        notes.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }
}

impl Entry {
    pub(crate) fn is_ours(&self) -> bool {
        matches!(self.standing, Standing::Ours | Standing::Inherited)
    }
}

impl Workload {
    /// The containers that have opted in.
    pub(crate) fn selected(&self) -> Vec<String> {
        let is_named =
            |it: &&Container| self.opted_in.iter().any(|name| name == "*" || *name == it.name);
        self.containers.iter().filter(is_named).map(|it| it.name.clone()).collect()
    }

    /// The annotation that a newer release has written, if any.
    pub(crate) fn newer_note(&self) -> Option<&str> {
        self.unreadable.as_ref().filter(|it| it.0 == Unreadable::Newer).map(|it| &*it.1)
    }

    /// Every entry that bears one of our names, with the name of its container.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let lists =
            self.containers.iter().flat_map(|it| [(&*it.name, &it.env), (&it.name, &it.mounts)]);
        let lists = lists.chain([("", &self.volumes)]);
        lists.flat_map(|(container, list)| list.entries.iter().map(move |it| (container, it)))
    }

    pub(crate) fn has_our_entries(&self) -> bool {
        self.entries().any(|(_, entry)| entry.is_ours())
    }
}
