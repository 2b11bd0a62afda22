//! An edit as the one request that carries it out.

use reconvoy::Patch;
use serde_json::{Value, json};

use super::{
    Identity, WriteMode,
    edit::{Edit, ListEdit},
    ownership::Standing,
    record::Record,
    workload::Notes,
};

/// Annotations to have, or for `None` to lack.
type Changes = Vec<(String, Option<String>)>;

pub(super) struct Write<'a> {
    edit: &'a Edit<'a>,
    template_notes: Changes,
    notes: Changes,
    inherits: bool,
}

impl<'a> Write<'a> {
    /// `mark` says that the workload was healthy before we changed it.
    pub(super) fn new(edit: &'a Edit<'a>, identity: &Identity, mark: Option<String>) -> Self {
        let (workload, key) = (edit.workload, &identity.manager);
        // The record alone is never worth a restart.
        let record = if edit.restarts() {
            edit.record().text()
        } else {
            workload.template_notes.get(key).cloned()
        };
        let mut inherited = Record::read(workload.notes.get(key)).unwrap_or_default();
        let mut inherits = false;
        for (container, entry) in
            workload.entries().filter(|(_, it)| it.standing == Standing::Inherited)
        {
            inherited.insert(container, &entry.name, Some(entry.digest));
            inherits = true;
        }
        let inherited = inherited.text().filter(|_| !edit.wants_nothing());
        Self {
            edit,
            template_notes: vec![(key.clone(), record)],
            notes: vec![(key.clone(), inherited), (identity.mark(), mark)],
            inherits,
        }
    }

    /// `None` if everything that we own already matches.
    pub(super) fn request(&self, mode: WriteMode) -> Option<Patch> {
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
            let release = |position| json!({"op": "remove", "path": format!("/metadata/managedFields/{position}")});
            operations.extend(workload.applies.iter().rev().map(release));
        }
        (!operations.is_empty()).then_some(Patch::Json(operations))
    }

    /// An apply removes only what nobody else holds, removes too much where the user has edited an
    /// entry of ours, and can only append. In those cases even the mode Apply has to patch.
    fn can_be_applied(&self) -> bool {
        let workload = self.edit.workload;
        let expresses = |list: &ListEdit| {
            let has_reference = list.container.is_some_and(|it| it.first_reference.is_some());
            let keeps_order = !(has_reference && list.wanted.iter().any(|it| list.is_missing(it)));
            keeps_order
                && list.present.entries.iter().all(|entry| {
                    let keeps_form = list.successor(entry).is_some_and(|it| {
                        it.entry["value"].is_null() == (entry.copy.is_some() || list.field != "env")
                    });
                    match entry.is_ours() {
                        true => keeps_form || (entry.in_our_apply && !entry.has_other_holders),
                        false => !entry.in_our_apply,
                    }
                })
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
            Some(set.collect::<Value>())
                .filter(|it| *it != json!({}))
                .map(|it| json!({"metadata": {"annotations": it}}))
        };
        let mut template = annotations(&self.template_notes).unwrap_or_default();
        for list in self.edit.lists.iter().filter(|list| !list.wanted.is_empty()) {
            let entries = list.wanted.iter().map(|it| it.entry.clone()).collect();
            let Some(container) = list.container else {
                template["spec"][list.field] = entries;
                continue;
            };
            let mut named =
                template["spec"][container.place.0].as_array().cloned().unwrap_or_default();
            let mut own = named
                .pop_if(|last| last["name"] == container.name)
                .unwrap_or_else(|| json!({"name": container.name}));
            own[list.field] = entries;
            template["spec"][container.place.0] = named.into_iter().chain([own]).collect();
        }
        let mut configuration = annotations(&self.notes).unwrap_or_else(|| json!({}));
        if !template.is_null() {
            let steps = self.edit.workload.template.rsplit('/').filter(|step| !step.is_empty());
            json_patch::merge(
                &mut configuration,
                &steps.fold(template, |inner, step| json!({step: inner})),
            );
        }
        configuration
    }

    pub(super) fn operations(&self) -> Vec<Value> {
        let workload = self.edit.workload;
        let lists =
            self.edit.lists.iter().flat_map(|list| list_operations(workload.template, list));
        lists
            .chain(annotate(workload.template, &workload.template_notes, &self.template_notes))
            .chain(annotate("", &workload.notes, &self.notes))
            .collect()
    }
}

fn list_operations(template: &str, list: &ListEdit) -> Vec<Value> {
    let holder =
        list.container.map_or(String::new(), |it| format!("/{}/{}", it.place.0, it.place.1));
    let path = format!("{template}/spec{holder}/{}", list.field);
    let mut length = list.present.length;
    if length > 0 && length == list.ours().count() && list.wanted.is_empty() {
        return vec![json!({"op": "remove", "path": path})];
    }
    let mut operations = Vec::from_iter(
        (length == 0 && !list.wanted.is_empty())
            .then(|| json!({"op": "add", "path": path, "value": []})),
    );
    // From the back, so that a removal does not move the entries still to come.
    for entry in list.ours().rev() {
        let path = format!("{path}/{}", entry.position);
        match list.successor(entry) {
            Some(wanted) if wanted.digest == entry.digest => {}
            Some(wanted) => {
                operations.push(json!({"op": "replace", "path": path, "value": wanted.entry}))
            }
            None => {
                length -= 1;
                operations.push(json!({"op": "remove", "path": path}));
            }
        }
    }
    let reference = list.container.and_then(|it| it.first_reference);
    for (added, (rank, wanted)) in
        list.wanted.iter().enumerate().filter(|(_, it)| list.is_missing(it)).enumerate()
    {
        // Variables go in front, where the user's own can refer to them, and always in one order.
        let position = if list.field == "env" {
            rank.min(reference.unwrap_or(length).min(length) + added)
        } else {
            length + added
        };
        operations.push(
            json!({"op": "add", "path": format!("{path}/{position}"), "value": wanted.entry}),
        );
    }
    operations
}

fn annotate(pointer: &str, notes: &Notes, changes: &Changes) -> Vec<Value> {
    let operation = |(key, value): &(String, Option<String>)| {
        let path =
            format!("{pointer}/metadata/annotations/{}", key.replace('~', "~0").replace('/', "~1"));
        value.as_ref().map_or_else(
            || json!({"op": "remove", "path": path}),
            |value| json!({"op": "add", "path": path, "value": value}),
        )
    };
    let operations: Vec<_> = changes
        .iter()
        .filter(|(key, value)| notes.get(key) != value.as_ref())
        .map(operation)
        .collect();
    let parent = match notes {
        _ if operations.is_empty() => None,
        Notes::NoMetadata => Some(("metadata", json!({"annotations": {}}))),
        Notes::NoAnnotations => Some(("metadata/annotations", json!({}))),
        Notes::Ours(_) => None,
    };
    let parent = parent.map(
        |(path, value)| json!({"op": "add", "path": format!("{pointer}/{path}"), "value": value}),
    );
    parent.into_iter().chain(operations).collect()
}
