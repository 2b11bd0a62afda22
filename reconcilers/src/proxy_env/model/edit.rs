//! What our entries in one workload should be, given the user's own. Every write mode starts here.

use serde_json::Value;

use super::{
    local,
    offer::*,
    record::{Record, digest},
    workload::{Container, Entry, List, Standing, Workload},
};

/// The variables that containers get through `envFrom`, as container and name.
pub(crate) type Imported = Vec<(String, String)>;

pub(crate) struct Edit<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) lists: Vec<ListEdit<'a>>,
    /// What the user has set, as `container/NAME`.
    overridden: Vec<String>,
    withholds_credentials: bool,
}

pub(crate) struct ListEdit<'a> {
    pub(crate) container: Option<&'a Container>,
    pub(crate) field: &'static str,
    pub(crate) present: &'a List,
    pub(crate) wanted: Vec<Wanted>,
}

pub(crate) struct Wanted {
    pub(crate) name: String,
    pub(crate) digest: u32,
    pub(crate) entry: Value,
}

impl Wanted {
    /// Then it is written again with any other change, so that those are fresh.
    pub(crate) fn has_local_names(&self) -> bool {
        self.entry["value"].as_str().and_then(local::head).is_some()
    }

    fn new(entry: &Value) -> Self {
        let name = entry.get("mountPath").unwrap_or(&entry["name"]).as_str().unwrap_or_default();
        Self { name: name.into(), digest: digest(entry), entry: entry.clone() }
    }
}

impl ListEdit<'_> {
    pub(crate) fn ours(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.present.entries.iter().filter(|entry| entry.is_ours())
    }

    pub(crate) fn successor(&self, entry: &Entry) -> Option<&Wanted> {
        // Of two entries of ours with one name, the later goes.
        let is_first = self.ours().find(|it| it.name == entry.name) == Some(entry);
        self.wanted.iter().find(|wanted| is_first && *wanted.name == *entry.name)
    }

    pub(crate) fn is_missing(&self, wanted: &Wanted) -> bool {
        self.ours().all(|entry| *entry.name != *wanted.name)
    }

    fn changes(&self) -> bool {
        let differs =
            |entry: &Entry| self.successor(entry).is_none_or(|it| it.digest != entry.digest);
        self.wanted.iter().any(|it| self.is_missing(it)) || self.ours().any(differs)
    }

    fn container_name(&self) -> &str {
        self.container.map_or("", |it| &it.name)
    }
}

fn is_taken(list: &List) -> bool {
    list.entries.iter().any(|entry| !entry.is_ours())
}

impl<'a> Edit<'a> {
    pub(crate) fn new(workload: &'a Workload, offer: &Offer, imported: &Imported) -> Self {
        let (lists, overridden, mut is_mounted) = (Vec::new(), Vec::new(), false);
        let mut edit = Self {
            workload,
            lists,
            overridden,
            withholds_credentials: offer.withholds_credentials(),
        };
        let variables = offer.variables();
        for container in &workload.containers {
            let selected = offer.containers.contains(&container.name);
            let has_room = !is_taken(&workload.volumes) && !is_taken(&container.mounts);
            let mounts = selected && offer.bundle.is_some() && has_room;
            if selected && offer.bundle.is_some() && !has_room {
                edit.overridden.push(format!("{}/{CA_VOLUME}", container.name));
            }
            let offered =
                variables.iter().filter(|it| selected && (mounts || !CA_NAMES.contains(&it.0)));
            let wanted = offered.flat_map(|it| edit.setting(container, it, imported)).collect();
            edit.add(Some(container), "env", &container.env, wanted);
            let wanted = Vec::from_iter(mounts.then(|| Wanted::new(&Offer::mount())));
            edit.add(Some(container), "volumeMounts", &container.mounts, wanted);
            is_mounted |= mounts;
        }
        let wanted = offer.volume().iter().filter(|_| is_mounted).map(Wanted::new).collect();
        edit.add(None, "volumes", &workload.volumes, wanted);
        edit
    }

    fn add(
        &mut self,
        of: Option<&'a Container>,
        field: &'static str,
        present: &'a List,
        wanted: Vec<Wanted>,
    ) {
        self.lists.push(ListEdit { container: of, field, present, wanted });
    }

    fn wanted(&self) -> impl Iterator<Item = &Wanted> {
        self.lists.iter().flat_map(|list| &list.wanted)
    }

    /// Both spellings are one setting: if the user has either, we add neither.
    fn setting(
        &mut self,
        container: &Container,
        (name, entries): &(&str, Vec<Value>),
        imported: &Imported,
    ) -> Vec<Wanted> {
        let mut wanted: Vec<_> = entries.iter().map(Wanted::new).collect();
        let named = container.env.entries.iter().filter(|it| it.name.eq_ignore_ascii_case(name));
        let (ours, theirs): (Vec<_>, Vec<_>) = named.partition(|it| it.is_ours());
        let is_imported =
            imported.iter().any(|(by, it)| *by == container.name && it.eq_ignore_ascii_case(name));
        if is_imported || !theirs.is_empty() {
            self.overridden.push(format!("{}/{name}", container.name));
            // A spelling of ours that agrees with theirs is not worth a restart.
            let agrees = !is_imported
                && theirs.iter().all(|it| wanted.iter().any(|wanted| wanted.digest == it.digest));
            wanted.retain(|wanted| agrees && ours.iter().any(|it| it.digest == wanted.digest));
        }
        wanted
    }

    /// Whether the pod template has to change.
    pub(crate) fn restarts(&self) -> bool {
        self.lists.iter().any(ListEdit::changes)
    }

    /// Whether the two give every container the same.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let same = |(a, b): (&ListEdit, &ListEdit)| {
            a.wanted.iter().map(|it| it.digest).eq(b.wanted.iter().map(|it| it.digest))
        };
        self.lists.iter().zip(&other.lists).all(same)
    }

    pub(crate) fn wants_nothing(&self) -> bool {
        self.wanted().next().is_none()
    }

    pub(crate) fn uses(&self, copy: &str) -> bool {
        let mut entries = self.wanted().map(|it| &it.entry);
        entries.any(|it| {
            it["valueFrom"]["secretKeyRef"]["name"] == copy || it["configMap"]["name"] == copy
        })
    }

    /// Stands for our entries as they will be.
    pub(crate) fn stamp(&self) -> u32 {
        self.wanted().fold(0, |sum, it| sum.wrapping_add(it.digest))
    }

    pub(crate) fn record(&self) -> Record {
        let mut record = Record::default();
        for list in &self.lists {
            let container = list.container_name();
            list.wanted.iter().for_each(|it| record.insert(container, &it.name, Some(it.digest)));
        }
        let emptied = self.workload.entries().filter(|(_, it)| it.standing == Standing::Emptied);
        emptied.for_each(|(container, entry)| record.insert(container, &entry.name, None));
        record
    }

    /// The reason and message of a workload that has nothing left to change.
    pub(crate) fn remark(&self) -> Option<(&'static str, String)> {
        let workload = self.workload;
        let is_known =
            |name: &&String| *name == "*" || workload.containers.iter().any(|it| it.name == **name);
        let unknown: Vec<_> =
            workload.opted_in.iter().filter(|name| !is_known(name)).map(String::as_str).collect();
        let is_proxy =
            |it: &&Entry| PROXY_NAMES.iter().any(|name| name.eq_ignore_ascii_case(&it.name));
        let is_late = |list: &&ListEdit| {
            let reference = list.container.and_then(|it| it.first_reference);
            list.ours()
                .filter(is_proxy)
                .any(|entry| reference.is_some_and(|it| entry.position > it))
        };
        let late: Vec<_> =
            self.lists.iter().filter(is_late).map(ListEdit::container_name).collect();
        let remarks = [
            workload.unreadable.as_ref().map(|(_, key)| ("DamagedRecord", format!("its annotation {key} is damaged, and is replaced when its proxy next changes"))),
            (!unknown.is_empty()).then(|| ("UnknownContainer", format!("it has no container named {}; correct its annotation", unknown.join(", ")))),
            (!self.overridden.is_empty()).then(|| ("Overridden", format!("it sets {} itself", self.overridden.join(", ")))),
            (self.withholds_credentials && !self.wants_nothing()).then(|| ("CredentialsWithheld", "it has the proxy without credentials, since credentialNamespaces does not select its namespace".into())),
            (!late.is_empty()).then(|| ("Misordered", format!("{} refers to a proxy variable before that is set; move the reference to the end of env", late.join(", ")))),
        ];
        remarks.into_iter().flatten().reduce(|(reason, a), (_, b)| (reason, format!("{a}; {b}")))
    }
}
