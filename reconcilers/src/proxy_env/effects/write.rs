//! An edit as the one request that carries it out.

use reconvoy::Patch;
use serde_json::{Value, json};

use crate::proxy_env::{
    model::{
        edit::{Edit, ListEdit},
        member::Label,
        note,
        offer::Offer,
        record::Record,
        workload::{Entry, Notes, Standing},
    },
    spec::{Identity, WriteMode},
};
use crate::support::paths::items;

/// Annotations or labels to have, or for `None` to lack.
type Changes = Vec<(String, Option<String>)>;

pub(crate) struct Write<'a> {
    edit: &'a Edit<'a>,
    identity: &'a Identity,
    template_notes: Changes,
    template_labels: Changes,
    notes: Changes,
    /// The entries that are listed as ours on the workload itself, where that restarts nothing.
    adopted: Record,
    inherits: bool,
    is_pinned: bool,
}

impl<'a> Write<'a> {
    /// One that leaves the template's pin as it is.
    pub(crate) fn new(edit: &'a Edit<'a>, identity: &'a Identity) -> Self {
        let (workload, key) = (edit.workload, &identity.manager);
        // The record alone is never worth a restart.
        let record = match edit.restarts() {
            true => edit.record().text(),
            false => workload.template_notes.get(key).cloned(),
        };
        let write = Self {
            edit,
            identity,
            template_notes: vec![(key.clone(), record)],
            template_labels: Vec::new(),
            notes: Vec::new(),
            adopted: Record::read(workload.notes.get(key)),
            inherits: false,
            is_pinned: workload.template_notes.get(&identity.pin()).is_some(),
        };
        write.adopting(|_, it| it.standing == Standing::Inherited)
    }

    fn adopting(mut self, is_new: impl Fn(&str, &Entry) -> bool) -> Self {
        for (container, it) in self.edit.workload.entries().filter(|it| is_new(it.0, it.1)) {
            self.adopted.insert(container, &it.name, Some(it.digest));
            self.inherits = true;
        }
        self
    }

    /// What was adopted stays listed while it has any proxy, since an undo may bring it back.
    fn notes(&self) -> Changes {
        let adopted = self.adopted.text().filter(|_| self.is_pinned || !self.edit.wants_nothing());
        [(self.identity.manager.clone(), adopted)].into_iter().chain(self.notes.clone()).collect()
    }

    /// For a pod, which needs no record.
    pub(crate) fn entries_only(self) -> Self {
        Self { template_notes: Vec::new(), ..self }
    }

    pub(crate) fn was_healthy(mut self, change: Option<String>) -> Self {
        self.notes.push((self.identity.was_healthy(), change));
        self
    }

    /// Gives the template this offer as its pin, or for an empty one takes its pin away.
    pub(crate) fn pinning(mut self, offer: &Offer, label: Label) -> Self {
        let (identity, is_wanted) = (self.identity, !offer.is_empty());
        self.template_notes.push((identity.pin(), is_wanted.then(|| note::write(offer))));
        self.template_labels
            .push((identity.manager.clone(), is_wanted.then(|| label.text().into())));
        Self { is_pinned: is_wanted, ..self }
    }

    /// With a time it replaces the pods, whatever else changes. Without one it tidies up after that.
    pub(crate) fn restarted_at(mut self, time: Option<String>) -> Self {
        self.template_notes.push((self.identity.restarted_at(), time));
        self
    }

    /// `None` if everything that we own already matches.
    pub(crate) fn request(self, mode: WriteMode) -> Option<Patch> {
        let workload = self.edit.workload;
        if mode == WriteMode::Admission {
            return self.releasing();
        }
        if mode == WriteMode::Apply && self.edit.restarts() && self.can_be_applied() {
            // Forced, because it holds only what is ours or absent, at the version that was read.
            return Some(Patch::ForceApply(self.configuration()));
        }
        let mut operations = self.operations();
        // An apply co-owns containers, which keeps their installer from removing them.
        let is_stale =
            workload.has_our_apply && (mode == WriteMode::Patch || self.edit.wants_nothing());
        if self.edit.restarts() || self.inherits || is_stale {
            operations.extend(release(&workload.applies));
        }
        (!operations.is_empty()).then_some(Patch::Json(operations))
    }

    /// Under admission we own nothing in a pod spec, so that no apply of the owner's conflicts with us.
    /// Entries from before are then known by their records alone.
    fn releasing(mut self) -> Option<Patch> {
        let workload = self.edit.workload;
        if !workload.holdings.is_empty() {
            let record = Record::read(workload.template_notes.get(&self.identity.manager));
            self = self.adopting(|container, it| {
                it.is_ours() && !record.has(container, &it.name, it.digest)
            });
        }
        let operations: Vec<_> =
            self.operations().into_iter().chain(release(&workload.holdings)).collect();
        (!operations.is_empty()).then_some(Patch::Json(operations))
    }

    /// An apply removes only what nobody else holds, removes too much where the user has edited an
    /// entry of ours, and can only append. In those cases even the mode Apply has to patch.
    fn can_be_applied(&self) -> bool {
        let workload = self.edit.workload;
        let can_change = |list: &ListEdit, entry: &Entry| {
            let has_no_value = entry.copy.is_some() || list.field != "env";
            match list.successor(entry) {
                _ if !entry.is_ours() => !entry.in_our_apply,
                Some(it) if it.entry["value"].is_null() == has_no_value => true,
                _ => entry.in_our_apply && !entry.has_other_holders,
            }
        };
        let expresses = |list: &ListEdit| {
            let has_reference = list.container.is_some_and(|it| it.first_reference.is_some());
            !(has_reference && list.wanted.iter().any(|it| list.is_missing(it)))
                && list.present.entries.iter().all(|entry| can_change(list, entry))
        };
        let drops = |changes: &Changes, notes: &Notes| {
            changes.iter().any(|(key, value)| value.is_none() && notes.get(key).is_some())
        };
        let drops_notes = drops(&self.notes(), &workload.notes)
            || drops(&self.template_notes, &workload.template_notes);
        !self.inherits
            && self.template_labels.iter().all(|it| workload.template_labels.get(&it.0).is_none())
            && self.edit.lists.iter().all(expresses)
            && (!drops_notes || workload.only_our_apply_has_notes)
    }

    /// It names only the containers that get something, and those in their live order.
    fn configuration(&self) -> Value {
        let annotations = |changes: &Changes| {
            let set = changes.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
            let set: Value = set.collect();
            (set != json!({})).then(|| json!({"metadata": {"annotations": set}}))
        };
        let mut template = annotations(&self.template_notes).unwrap_or_default();
        for list in self.edit.lists.iter().filter(|list| !list.wanted.is_empty()) {
            let entries = list.wanted.iter().map(|it| it.entry.clone()).collect();
            let Some(container) = list.container else {
                template["spec"][list.field] = entries;
                continue;
            };
            let mut named = items(&template["spec"][container.place.0]).to_vec();
            let own = named.pop_if(|last| last["name"] == container.name);
            let mut own = own.unwrap_or_else(|| json!({"name": container.name}));
            own[list.field] = entries;
            template["spec"][container.place.0] = named.into_iter().chain([own]).collect();
        }
        let mut configuration = annotations(&self.notes()).unwrap_or_else(|| json!({}));
        if !template.is_null() {
            let steps = self.edit.workload.template.rsplit('/').filter(|step| !step.is_empty());
            let nested = steps.fold(template, |inner, step| json!({step: inner}));
            json_patch::merge(&mut configuration, &nested);
        }
        configuration
    }

    fn operations(&self) -> Vec<Value> {
        let (workload, is_rewritten) = (self.edit.workload, self.edit.restarts());
        let lists = self.edit.lists.iter().filter(|_| is_rewritten);
        // A label is added only with an annotation, which has made the metadata by then.
        let labels = match &workload.template_labels {
            Notes::NoMetadata => &Notes::NoMap,
            labels => labels,
        };
        (lists.flat_map(|list| list_operations(workload.template, list)))
            .chain(set(
                workload.template,
                "annotations",
                &workload.template_notes,
                &self.template_notes,
            ))
            .chain(set(workload.template, "labels", labels, &self.template_labels))
            .chain(set("", "annotations", &workload.notes, &self.notes()))
            .collect()
    }

    /// Carries it out on a manifest, whole or not at all. Returns whether that changed.
    pub(crate) fn edit(&self, manifest: &mut Value) -> Result<bool, String> {
        let patch: json_patch::Patch =
            serde_json::from_value(self.operations().into()).map_err(|it| it.to_string())?;
        json_patch::patch(manifest, &patch).map(|()| !patch.is_empty()).map_err(|it| it.to_string())
    }
}

fn release(positions: &[usize]) -> impl Iterator<Item = Value> {
    positions.iter().rev().map(|position| remove(format!("/metadata/managedFields/{position}")))
}

fn add(path: String, value: &Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

fn remove(path: String) -> Value {
    json!({"op": "remove", "path": path})
}

fn list_operations(template: &str, list: &ListEdit) -> Vec<Value> {
    let holder = list.container.map(|it| format!("/{}/{}", it.place.0, it.place.1));
    let path = format!("{template}/spec{}/{}", holder.unwrap_or_default(), list.field);
    let (mut length, is_emptied) = (list.present.length, list.wanted.is_empty());
    if is_emptied && length > 0 && length == list.ours().count() {
        return vec![remove(path)];
    }
    let mut operations =
        Vec::from_iter((length == 0 && !is_emptied).then(|| add(path.clone(), &json!([]))));
    // From the back, so that a removal does not move the entries still to come.
    for entry in list.ours().rev() {
        let path = format!("{path}/{}", entry.position);
        match list.successor(entry) {
            Some(it) if it.digest == entry.digest && !it.has_local_names() => {}
            Some(it) => operations.push(json!({"op": "replace", "path": path, "value": it.entry})),
            None => {
                length -= 1;
                operations.push(remove(path));
            }
        }
    }
    let first_reference = list.container.and_then(|it| it.first_reference).unwrap_or(length);
    let missing = list.wanted.iter().enumerate().filter(|(_, it)| list.is_missing(it));
    for (added, (rank, wanted)) in missing.enumerate() {
        // Variables go in front, where the user's own can refer to them, and always in one order.
        let in_front = rank.min(first_reference.min(length) + added);
        let position = if list.field == "env" { in_front } else { length + added };
        operations.push(add(format!("{path}/{position}"), &wanted.entry));
    }
    operations
}

/// `map` is `annotations` or `labels`.
fn set(pointer: &str, map: &str, notes: &Notes, changes: &Changes) -> Vec<Value> {
    let operation = |(key, value): &(String, Option<String>)| {
        let key = key.replace('~', "~0").replace('/', "~1");
        let path = format!("{pointer}/metadata/{map}/{key}");
        if value.is_some() { add(path, &json!(value)) } else { remove(path) }
    };
    let due: Vec<_> = changes.iter().filter(|(key, it)| notes.get(key) != it.as_ref()).collect();
    let parent = match notes {
        _ if due.is_empty() => None,
        Notes::NoMetadata => Some(add(format!("{pointer}/metadata"), &json!({map: {}}))),
        Notes::NoMap => Some(add(format!("{pointer}/metadata/{map}"), &json!({}))),
        Notes::Ours(_) => None,
    };
    parent.into_iter().chain(due.into_iter().map(operation)).collect()
}
