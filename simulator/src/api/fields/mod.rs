//! Field ownership: server-side apply, and the `managedFields` that every write maintains.

mod compare;
mod managers;
mod merge;
mod owned;
mod set;

use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::{compare::Difference, managers::Managers};
use self::{
    managers::{Entry, Operation},
    set::FieldSet,
};
use super::{
    error::{ApiError, Result},
    problems::At,
    schema::Schema,
};
use crate::json::Json;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// One write, as field management sees it.
pub(crate) struct Write<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) api_version: &'a Arc<str>,
    pub(crate) manager: &'a str,
    pub(crate) subresource: &'a str,
    /// Dotted paths that this endpoint resets, and so cannot own.
    pub(crate) ignored: &'a [&'a str],
    pub(crate) time: String,
    /// The difference as a manager who wrote in another API version sees it, if that differs.
    pub(crate) in_version: &'a dyn Fn(&str, &Value, &Value) -> Option<Difference>,
}

impl Write<'_> {
    /// Gives the writer the fields that it changed.
    pub(crate) fn update(&self, managers: &mut Managers, old: &Value, new: &Value) {
        self.record(managers, self.difference(old, new), old, new);
    }

    /// The same for a write to the status alone, of a kind that has no conversion.
    pub(crate) fn update_status(&self, managers: &mut Managers, old: &Value, new: &Value) {
        let difference = Difference::of_field("status", old, new, self.schema);
        self.record(managers, difference, &Value::Null, &Value::Null);
    }

    fn record(&self, managers: &mut Managers, difference: Difference, old: &Value, new: &Value) {
        let mut ours = self.entry(Operation::Update);
        self.take_from_others(managers, &ours, &difference, old, new);
        let mut written = difference.written;
        written.strip_identity();
        if written.is_empty() {
            return;
        }
        ours.fields = managers.take(&ours).map(|previous| previous.fields).unwrap_or_default();
        ours.fields.acquire(&written);
        managers.insert(ours);
    }

    /// Merges a configuration into `live`, and returns the result.
    pub(crate) fn apply(
        &self,
        managers: &mut Managers,
        live: &Value,
        config: &Value,
        force: bool,
    ) -> Result<Value> {
        let schema = self.schema;
        merge::check(config, schema, &At::Root).map_err(|problem| {
            ApiError::unclassified(format!("failed to create typed patch object: {problem}"))
        })?;
        let mut merged = live.clone();
        merge::merge(&mut merged, config, schema);

        let mut ours = self.entry(Operation::Apply);
        let mut claimed = FieldSet::claimed_by(config, schema);
        self.ignored.iter().for_each(|path| claimed.remove_tree(path));
        let previous = managers.take(&ours);
        if let Some(previous) = &previous {
            let mut owned = claimed.clone();
            managers.iter().for_each(|entry| owned.add(&entry.fields));
            merge::prune(&mut merged, schema, &previous.fields, Some(&owned));
        }

        let difference = self.difference(live, &merged);
        if !force {
            self.refuse_conflicts(managers, &difference, live, &merged)?;
        }
        self.take_from_others(managers, &ours, &difference, live, &merged);
        if merged == *live {
            ours.time = previous.and_then(|previous| previous.time);
        }
        claimed.strip_identity();
        ours.fields = claimed.into();
        managers.insert(ours);
        self.refresh_last_applied(&mut merged, config);
        Ok(merged)
    }

    fn entry(&self, operation: Operation) -> Entry {
        Entry {
            manager: self.manager.into(),
            operation,
            api_version: self.api_version.clone(),
            subresource: self.subresource.into(),
            time: Some(self.time.as_str().into()),
            fields: Default::default(),
        }
    }

    fn difference(&self, old: &Value, new: &Value) -> Difference {
        let mut difference = Difference::between(Some(old), Some(new), self.schema);
        for path in self.ignored {
            difference.written.remove_tree(path);
            difference.removed.remove_tree(path);
        }
        difference
    }

    fn seen_by(&self, entry: &Entry, old: &Value, new: &Value) -> Option<Difference> {
        let foreign = entry.api_version != *self.api_version;
        foreign.then(|| (self.in_version)(&entry.api_version, old, new)).flatten()
    }

    fn take_from_others(
        &self,
        managers: &mut Managers,
        ours: &Entry,
        difference: &Difference,
        old: &Value,
        new: &Value,
    ) {
        managers.revise(|entry| {
            let converted = self.seen_by(entry, old, new);
            let difference = converted.as_ref().unwrap_or(difference);
            entry.fields.release(&difference.removed);
            if !entry.is_same_manager(ours) {
                entry.fields.release(&difference.written);
            }
        });
    }

    fn refuse_conflicts(
        &self,
        managers: &Managers,
        difference: &Difference,
        live: &Value,
        merged: &Value,
    ) -> Result<()> {
        let mut conflicts = Vec::new();
        let mut all = FieldSet::default();
        for entry in managers.iter() {
            let converted = self.seen_by(entry, live, merged);
            let fields =
                entry.fields.intersection(&converted.as_ref().unwrap_or(difference).written);
            conflicts.extend(fields.paths().into_iter().map(|path| (entry.describe(), path)));
            all.add(&fields);
        }
        all.subtract(&self.left_by_client_side_apply(live));
        if all.is_empty() {
            return Ok(());
        }
        let listed: Vec<_> =
            conflicts.iter().map(|(who, path)| format!("conflict with {who}: {path}")).collect();
        let causes: Vec<_> = (conflicts.iter())
            .map(|(who, path)| {
                json!({
                    "reason": "FieldManagerConflict",
                    "message": format!("conflict with {who}"),
                    "field": path,
                })
            })
            .collect();
        let plural = if listed.len() == 1 { "" } else { "s" };
        let message =
            format!("Apply failed with {} conflict{plural}: {}", listed.len(), listed.join("\n"));
        Err(ApiError::new(409, "Conflict", message).detail("causes", causes))
    }

    /// The fields that kubectl may take without force when it moves to server-side apply.
    fn left_by_client_side_apply(&self, live: &Value) -> FieldSet {
        let annotation = live["metadata"]["annotations"][LAST_APPLIED].as_str();
        let last = annotation.filter(|_| self.manager == "kubectl").map(serde_json::from_str);
        let Some(Ok(last)) = last else { return FieldSet::default() };
        let mut fields = FieldSet::claimed_by(&last, self.schema);
        let since = Difference::between(Some(&last), Some(live), self.schema);
        fields.subtract(&since.written);
        fields.subtract(&since.removed);
        fields
    }

    fn refresh_last_applied(&self, merged: &mut Value, config: &Value) {
        if self.manager == "kubectl" && merged["metadata"]["annotations"][LAST_APPLIED].is_string()
        {
            let mut config = config.clone();
            if let Some(annotations) = config.pointer_mut("/metadata/annotations") {
                annotations.unset(LAST_APPLIED);
            }
            merged.field("metadata").field("annotations").set(LAST_APPLIED, format!("{config}\n"));
        }
    }
}
