//! What our entries in one workload should be, given the user's own. Both write modes start here.

use serde_json::Value;

use super::{
    CA_NAMES, PROXY_NAMES,
    offer::Offer,
    ownership::Standing,
    record::{Record, digest},
    workload::{Container, Entry, List, Workload},
};

/// The variables that containers get through `envFrom`, as container and name.
pub(super) type Imported = Vec<(String, String)>;

pub(super) struct Edit<'a> {
    pub(super) workload: &'a Workload,
    pub(super) lists: Vec<ListEdit<'a>>,
    /// What the user has set, as `container/NAME`.
    overridden: Vec<String>,
    withholds_credentials: bool,
}

pub(super) struct ListEdit<'a> {
    pub(super) container: Option<&'a Container>,
    pub(super) field: &'static str,
    pub(super) present: &'a List,
    pub(super) wanted: Vec<Wanted>,
}

pub(super) struct Wanted {
    pub(super) name: String,
    pub(super) digest: u32,
    pub(super) entry: Value,
}

impl Wanted {
    fn new(entry: &Value) -> Self {
        let name = entry.get("mountPath").unwrap_or(&entry["name"]).as_str().unwrap_or_default();
        Self { name: name.into(), digest: digest(entry), entry: entry.clone() }
    }
}

impl ListEdit<'_> {
    pub(super) fn ours(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.present.entries.iter().filter(|entry| entry.is_ours())
    }

    pub(super) fn successor(&self, entry: &Entry) -> Option<&Wanted> {
        // Of two entries of ours with one name, the later goes.
        let is_first = self.ours().find(|it| it.name == entry.name) == Some(entry);
        self.wanted.iter().find(|wanted| is_first && *wanted.name == *entry.name)
    }

    pub(super) fn is_missing(&self, wanted: &Wanted) -> bool {
        self.ours().all(|entry| *entry.name != *wanted.name)
    }

    fn changes(&self) -> bool {
        self.wanted.iter().any(|it| self.is_missing(it))
            || self
                .ours()
                .any(|entry| self.successor(entry).is_none_or(|it| it.digest != entry.digest))
    }

    fn container_name(&self) -> &str {
        self.container.map_or("", |it| &it.name)
    }
}

fn is_taken(list: &List) -> bool {
    list.entries.iter().any(|entry| !entry.is_ours())
}

impl<'a> Edit<'a> {
    pub(super) fn new(workload: &'a Workload, offer: &Offer, imported: &Imported) -> Self {
        let mut edit = Self {
            workload,
            lists: Vec::new(),
            overridden: Vec::new(),
            withholds_credentials: offer.withholds_credentials,
        };
        let mut is_mounted = false;
        for container in &workload.containers {
            let selected = workload.selects(container);
            let has_room = !is_taken(&workload.volumes) && !is_taken(&container.mounts);
            let mounts = selected && offer.bundle.is_some() && has_room;
            if selected && offer.bundle.is_some() && !has_room {
                edit.overridden.push(format!("{}/{}", container.name, super::CA_VOLUME));
            }
            let offered = offer
                .variables
                .iter()
                .filter(|(name, _)| selected && (mounts || !CA_NAMES.contains(name)));
            let wanted = offered
                .flat_map(|(name, entries)| edit.setting(container, name, entries, imported))
                .collect();
            edit.lists.push(ListEdit {
                container: Some(container),
                field: "env",
                present: &container.env,
                wanted,
            });
            let wanted = mounts.then(|| Wanted::new(&Offer::mount())).into_iter().collect();
            edit.lists.push(ListEdit {
                container: Some(container),
                field: "volumeMounts",
                present: &container.mounts,
                wanted,
            });
            is_mounted |= mounts;
        }
        let wanted = offer.volume().iter().filter(|_| is_mounted).map(Wanted::new).collect();
        edit.lists.push(ListEdit {
            container: None,
            field: "volumes",
            present: &workload.volumes,
            wanted,
        });
        edit
    }

    /// Both spellings are one setting: if the user has either, we add neither.
    fn setting(
        &mut self,
        container: &Container,
        name: &str,
        entries: &[Value],
        imported: &Imported,
    ) -> Vec<Wanted> {
        let mut wanted: Vec<_> = entries.iter().map(Wanted::new).collect();
        let (ours, theirs): (Vec<_>, Vec<_>) = container
            .env
            .entries
            .iter()
            .filter(|it| it.name.eq_ignore_ascii_case(name))
            .partition(|it| it.is_ours());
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
    pub(super) fn restarts(&self) -> bool {
        self.lists.iter().any(ListEdit::changes)
    }

    pub(super) fn wants_nothing(&self) -> bool {
        self.lists.iter().all(|list| list.wanted.is_empty())
    }

    pub(super) fn uses(&self, copy: &str) -> bool {
        let mut entries = self.lists.iter().flat_map(|list| &list.wanted).map(|it| &it.entry);
        entries.any(|it| {
            it["valueFrom"]["secretKeyRef"]["name"] == copy || it["configMap"]["name"] == copy
        })
    }

    /// Stands for our entries as they will be.
    pub(super) fn stamp(&self) -> u32 {
        self.lists
            .iter()
            .flat_map(|list| &list.wanted)
            .fold(0, |sum, it| sum.wrapping_add(it.digest))
    }

    pub(super) fn record(&self) -> Record {
        let mut record = Record::default();
        for list in &self.lists {
            list.wanted
                .iter()
                .for_each(|it| record.insert(list.container_name(), &it.name, Some(it.digest)));
        }
        let emptied = self.workload.entries().filter(|(_, it)| it.standing == Standing::Emptied);
        emptied.for_each(|(container, entry)| record.insert(container, &entry.name, None));
        record
    }

    /// The reason and message of a workload that has nothing left to change.
    pub(super) fn remark(&self) -> Option<(&'static str, String)> {
        let workload = self.workload;
        let is_known =
            |name: &&String| *name == "*" || workload.containers.iter().any(|it| it.name == **name);
        let unknown: Vec<_> =
            workload.opted_in.iter().filter(|name| !is_known(name)).map(String::as_str).collect();
        let is_late = |list: &&ListEdit| {
            let reference =
                list.container.and_then(|it| it.first_reference).filter(|_| list.field == "env");
            let mut proxies = list
                .ours()
                .filter(|it| PROXY_NAMES.iter().any(|name| name.eq_ignore_ascii_case(&it.name)));
            reference.is_some_and(|reference| proxies.any(|it| it.position > reference))
        };
        let late: Vec<_> =
            self.lists.iter().filter(is_late).map(ListEdit::container_name).collect();
        let remarks = [
            (!unknown.is_empty()).then(|| ("UnknownContainer", format!("it has no container named {}; correct its annotation", unknown.join(", ")))),
            (!self.overridden.is_empty()).then(|| ("Overridden", format!("it sets {} itself", self.overridden.join(", ")))),
            (self.withholds_credentials && !self.wants_nothing()).then(|| ("CredentialsWithheld", "it has the proxy without credentials, since credentialNamespaces does not select its namespace".into())),
            (!late.is_empty()).then(|| ("Misordered", format!("{} refers to a proxy variable before that is set; move the reference to the end of env", late.join(", ")))),
        ];
        remarks
            .into_iter()
            .flatten()
            .reduce(|(reason, first), (_, next)| (reason, format!("{first}; {next}")))
    }
}
