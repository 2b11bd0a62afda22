//! An edit as the one request that carries it out.

use reconvoy::Patch;
use serde_json::{Value, json};

use crate::proxy_env::{
    model::{
        edit::{Edit, ListEdit},
        record::Record,
        workload::{Entry, Notes, Standing},
    },
    spec::{Identity, WriteMode},
};
use crate::support::paths::items;

/// Annotations to have, or for `None` to lack.
type Changes = Vec<(String, Option<String>)>;

pub(crate) struct Write<'a> {
    edit: &'a Edit<'a>,
    template_notes: Changes,
    notes: Changes,
    inherits: bool,
}

impl<'a> Write<'a> {
    pub(crate) fn new(
        edit: &'a Edit<'a>,
        identity: &Identity,
        was_healthy: Option<String>,
    ) -> Self {
        let (workload, key) = (edit.workload, &identity.manager);
        // The record alone is never worth a restart.
        let record = match edit.restarts() {
            true => edit.record().text(),
            false => workload.template_notes.get(key).cloned(),
        };
        let (mut inherited, mut inherits) =
            (Record::read(workload.notes.get(key)).unwrap_or_default(), false);
        for (container, it) in workload.entries().filter(|it| it.1.standing == Standing::Inherited)
        {
            inherited.insert(container, &it.name, Some(it.digest));
            inherits = true;
        }
        let inherited = inherited.text().filter(|_| !edit.wants_nothing());
        let notes = vec![(key.clone(), inherited), (identity.was_healthy(), was_healthy)];
        Self { edit, template_notes: vec![(key.clone(), record)], notes, inherits }
    }

    /// `None` if everything that we own already matches.
    pub(crate) fn request(&self, mode: WriteMode) -> Option<Patch> {
        let workload = self.edit.workload;
        if mode == WriteMode::Apply && self.edit.restarts() && self.can_be_applied() {
            // Forced, because it holds only what is ours or absent, at the version that was read.
            return Some(Patch::ForceApply(self.configuration()));
        }
        let mut operations = self.operations();
        // An apply co-owns containers, which keeps their installer from removing them.
        let is_stale =
            workload.has_our_apply && (mode == WriteMode::Patch || self.edit.wants_nothing());
        if self.edit.restarts() || self.inherits || is_stale {
            let release = |position| remove(format!("/metadata/managedFields/{position}"));
            operations.extend(workload.applies.iter().rev().map(release));
        }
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
        let drops_notes = drops(&self.notes, &workload.notes)
            || drops(&self.template_notes, &workload.template_notes);
        !self.inherits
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
        let mut configuration = annotations(&self.notes).unwrap_or_else(|| json!({}));
        if !template.is_null() {
            let steps = self.edit.workload.template.rsplit('/').filter(|step| !step.is_empty());
            let nested = steps.fold(template, |inner, step| json!({step: inner}));
            json_patch::merge(&mut configuration, &nested);
        }
        configuration
    }

    pub(crate) fn operations(&self) -> Vec<Value> {
        let workload = self.edit.workload;
        let lists =
            self.edit.lists.iter().flat_map(|list| list_operations(workload.template, list));
        lists
            .chain(annotate(workload.template, &workload.template_notes, &self.template_notes))
            .chain(annotate("", &workload.notes, &self.notes))
            .collect()
    }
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
            Some(it) if it.digest == entry.digest => {}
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

fn annotate(pointer: &str, notes: &Notes, changes: &Changes) -> Vec<Value> {
    let operation = |(key, value): &(String, Option<String>)| {
        let key = key.replace('~', "~0").replace('/', "~1");
        let path = format!("{pointer}/metadata/annotations/{key}");
        if value.is_some() { add(path, &json!(value)) } else { remove(path) }
    };
    let due: Vec<_> = changes.iter().filter(|(key, it)| notes.get(key) != it.as_ref()).collect();
    let parent = match notes {
        _ if due.is_empty() => None,
        Notes::NoMetadata => Some(add(format!("{pointer}/metadata"), &json!({"annotations": {}}))),
        Notes::NoAnnotations => Some(add(format!("{pointer}/metadata/annotations"), &json!({}))),
        Notes::Ours(_) => None,
    };
    parent.into_iter().chain(due.into_iter().map(operation)).collect()
}
