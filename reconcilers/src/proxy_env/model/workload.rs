//! The little that is kept of each workload, and nothing of one that never opted in.

use crate::model::Health;

/// A Deployment, DaemonSet, StatefulSet, CronJob or Job, as far as injection cares.
#[derive(Debug, PartialEq)]
pub(crate) struct Workload {
    /// The JSON pointer of its pod template.
    pub(crate) template: &'static str,
    pub(crate) is_job: bool,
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
    /// Whether one of those is a newer release's.
    pub(crate) is_unknown: bool,
    /// The positions of the `managedFields` entries that a patch releases.
    pub(crate) applies: Vec<usize>,
    pub(crate) has_our_apply: bool,
    pub(crate) only_our_apply_has_notes: bool,
    pub(crate) last_writer: String,
    pub(crate) health: Health,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Notes {
    NoMetadata,
    NoAnnotations,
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
    pub(crate) fn selects(&self, container: &Container) -> bool {
        self.opted_in.iter().any(|name| name == "*" || *name == container.name)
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
