//! Validation of `metadata`, and of label selectors.

use serde_json::{Value, json};

use super::names;
use crate::{
    api::{
        error::{At, Problems},
        resource::Resource,
    },
    json::Json,
};

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
const QUALIFIED: &str = "must be a name of at most 63 letters, digits, '-', '_' or '.', \
                         with an optional DNS prefix and '/'";

pub(super) fn validate(resource: &Resource, new: &Value, old: Option<&Value>, out: &mut Problems) {
    let at = At::Root.field("metadata");
    match old {
        None => resource.strategy.name.check(at.field("name"), &new["name"], out),
        Some(old) if old == new => return,
        Some(old) => {
            for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
                out.immutable(at.field(field), &old[field], &new[field]);
            }
            let added =
                new["finalizers"].items().iter().any(|it| !old["finalizers"].lists(it.text()));
            if added && !old["deletionTimestamp"].is_null() {
                let why = "no new finalizers can be added if the object is being deleted";
                out.forbidden(at.field("finalizers"), why);
            }
        }
    }
    validate_labels_and_annotations(new, &at, out);
    validate_finalizers(resource, &new["finalizers"], out);
    validate_owners(new["ownerReferences"].items(), &at.field("ownerReferences"), out);
}

pub(super) fn validate_labels_and_annotations(metadata: &Value, at: &At, out: &mut Problems) {
    validate_labels(&metadata["labels"], &at.field("labels"), out);
    let mut size = 0;
    for (key, value) in metadata["annotations"].entries() {
        size += key.len() + value.text().len();
        if !names::is_qualified(&key.to_ascii_lowercase()) {
            out.invalid(at.field("annotations"), &json!(key), QUALIFIED);
        }
    }
    if size > MAX_ANNOTATION_BYTES {
        let why = format!("may not be more than {MAX_ANNOTATION_BYTES} bytes");
        out.invalid(at.field("annotations"), &metadata["annotations"], &why);
    }
}

pub(super) fn validate_labels(labels: &Value, at: &At, out: &mut Problems) {
    for (key, value) in labels.entries() {
        if !names::is_qualified(key) {
            out.invalid(at, &json!(key), QUALIFIED);
        }
        if !names::is_label_value(value.text()) {
            out.invalid(at, value, "must be at most 63 letters, digits, '-', '_' or '.'");
        }
    }
}

pub(super) fn validate_selector(selector: &Value, at: &At, out: &mut Problems) {
    validate_labels(&selector["matchLabels"], &at.field("matchLabels"), out);
    let operators = ["In", "NotIn", "Exists", "DoesNotExist"];
    validate_expressions(
        &selector["matchExpressions"],
        &operators,
        &at.field("matchExpressions"),
        out,
    );
}

pub(super) fn validate_expressions(all: &Value, operators: &[&str], at: &At, out: &mut Problems) {
    for (index, expression) in all.items().iter().enumerate() {
        let at = at.index(index);
        out.one_of(at.field("operator"), &expression["operator"], operators);
        if !names::is_qualified(expression["key"].text()) {
            out.invalid(at.field("key"), &expression["key"], QUALIFIED);
        }
        match (expression["operator"].text().contains("Exist"), expression["values"].is_null()) {
            (true, false) => {
                out.forbidden(at.field("values"), "may not be given with this operator")
            }
            (false, true) => out.required(at.field("values")),
            _ => {}
        }
    }
}

fn validate_finalizers(resource: &Resource, finalizers: &Value, out: &mut Problems) {
    const STANDARD: [&str; 3] = ["kubernetes", "orphan", "foregroundDeletion"];
    // Only the core kinds insist on a domain; others merely warn.
    let strict = matches!(&*resource.group, "" | "apps" | "batch");
    for finalizer in finalizers.items() {
        let name = finalizer.text();
        if !names::is_qualified(name) {
            out.invalid("metadata.finalizers", finalizer, QUALIFIED);
        } else if strict && !name.contains('/') && !STANDARD.contains(&name) {
            let why = "name is neither a standard finalizer name nor is it fully qualified";
            out.invalid("metadata.finalizers", finalizer, why);
        }
    }
    if finalizers.lists("orphan") && finalizers.lists("foregroundDeletion") {
        out.invalid(
            "metadata.finalizers",
            finalizers,
            "orphan and foregroundDeletion exclude each other",
        );
    }
}

fn validate_owners(owners: &[Value], at: &At, out: &mut Problems) {
    for (index, owner) in owners.iter().enumerate() {
        for field in ["apiVersion", "kind", "name", "uid"] {
            if owner[field].text().is_empty() {
                out.required(at.index(index).field(field));
            }
        }
    }
    if owners.iter().filter(|owner| owner["controller"] == true).count() > 1 {
        out.forbidden(at, "Only one reference can have Controller set to true");
    }
}
