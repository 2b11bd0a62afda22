//! Validation of `metadata`, label selectors and conditions, which all kinds share.

use serde_json::json;

use super::{Place, Rule::*, Table};
use crate::{
    api::formats::{Format, LABEL, LABEL_VALUE, QUALIFIED, is_made_of},
    json::Json,
};

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
const ANNOTATION_KEY: Format = Format(|it| QUALIFIED.allows(&it.to_ascii_lowercase()), QUALIFIED.1);
const REASON: Format = Format(
    |it| is_made_of(it, "_,:") && it.starts_with(char::is_alphabetic) && !it.ends_with([',', ':']),
    "a reason must start with a letter, and consist of letters, digits, '_', ',' and ':'",
);
pub(crate) const FINALIZER: Format = Format(
    |it| QUALIFIED.allows(it) && (it.contains('/') || is_standard(it)),
    "name is neither a standard finalizer name nor is it fully qualified",
);

pub(crate) const PACKAGE: &str = "io.k8s.apimachinery.pkg.apis.meta.v1";
pub(crate) const TYPES: Table = &[
    ("LabelSelector", &[Labels("matchLabels")]),
    (
        "LabelSelectorRequirement",
        &[
            Is("key", QUALIFIED),
            Among("operator", &["In", "NotIn", "Exists", "DoesNotExist"]),
            Is("values", LABEL_VALUE),
            Also(requirement_values),
        ],
    ),
    (
        "Condition",
        &[
            Lax("message"),
            Is("type", QUALIFIED),
            Among("status", &["True", "False", "Unknown"]),
            AtLeast("observedGeneration", 0),
            Is("reason", REASON),
            Longest("reason", 1024),
            Longest("message", 32 * 1024),
        ],
    ),
];

fn is_standard(finalizer: &str) -> bool {
    matches!(finalizer, "kubernetes" | "orphan" | "foregroundDeletion")
}

/// How many values a requirement's operator takes.
pub(crate) fn requirement_values(it: &Place) {
    let values = it.at("values");
    match it["operator"].text() {
        "In" | "NotIn" => values.need(),
        "Exists" | "DoesNotExist" => values.ban("may not be given with this operator"),
        "Gt" | "Lt" if values.items().len() != 1 => values.invalid("must be a single value"),
        _ => {}
    }
}

/// An object's own metadata. Only some kinds insist that a finalizer has a domain.
pub(crate) fn check(it: &Place, name: Format, insists_on_domains: bool) {
    if it.is_update && it.value == it.old {
        return;
    }
    let finalizers = it.at("finalizers");
    if it.is_update {
        for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
            it.at(field).fixed();
        }
        let is_added = |name: &Place| !finalizers.old.lists(name.text());
        if !it.old["deletionTimestamp"].is_null() && finalizers.each().any(|it| is_added(&it)) {
            finalizers.forbidden("no new finalizers can be added if the object is being deleted");
        }
    } else {
        it.at("name").need();
        it.at("name").is(name);
    }
    if let Some(prefix) = it["generateName"].as_str() {
        let example =
            prefix.strip_suffix('-').filter(|it| !it.is_empty()).map(|it| format!("{it}a"));
        it.at("generateName").must(name.allows(example.as_deref().unwrap_or(prefix)), name.1);
    }
    it.at("generation").at_least(0);
    labels_and_annotations(it);
    for finalizer in finalizers.each() {
        finalizers.holding(finalizer.value).is(QUALIFIED);
        if insists_on_domains {
            finalizer.is(FINALIZER);
        }
    }
    let is_torn = finalizers.lists("orphan") && finalizers.lists("foregroundDeletion");
    finalizers.must(!is_torn, "orphan and foregroundDeletion exclude each other");
    owners(&it.at("ownerReferences"));
}

pub(crate) fn labels_and_annotations(it: &Place) {
    it.at("labels").is_labels();
    let annotations = it.at("annotations");
    annotations.keys_are(ANNOTATION_KEY);
    let size: usize = annotations.entries().map(|(key, it)| key.len() + it.text().len()).sum();
    if size > MAX_ANNOTATION_BYTES {
        annotations.invalid(&format!("may not be more than {MAX_ANNOTATION_BYTES} bytes"));
    }
}

/// The metadata of a template, from which the server makes objects and names them itself.
pub(crate) fn only_labels_and_annotations(it: &Place) {
    labels_and_annotations(it);
    let others = it.entries().filter(|(field, _)| *field != "labels" && *field != "annotations");
    others.for_each(|(field, _)| it.at(field).forbidden("cannot be set"));
}

/// The warning that custom resources get for a finalizer that other kinds are refused for.
pub(crate) fn warn_of_bare_finalizers(it: &Place) {
    let finalizers = it.at("finalizers");
    for name in finalizers.items().iter().map(Json::text) {
        if !finalizers.old.lists(name) && !is_standard(name) && !name.contains('/') {
            finalizers.warn(&format!("{name:?}: prefer a domain-qualified finalizer name"));
        }
    }
}

/// For pods, and for the kinds that name pods after themselves.
pub(crate) fn warn_of_name(it: &Place) {
    if !it.is_update && !LABEL.allows(it["metadata"]["name"].text()) {
        it.at("metadata.name")
            .warn("this is used in Pod names and hostnames, so a DNS label is recommended");
    }
}

fn owners(list: &Place) {
    for owner in list.items() {
        let owner = list.holding(owner);
        ["kind", "name", "uid"].iter().for_each(|field| owner.at(field).need());
        let steps: Vec<_> = owner["apiVersion"].text().split('/').collect();
        let has_version = steps.len() <= 2 && steps.last() != Some(&"");
        owner.at("apiVersion").must(has_version, "version must not be empty");
        let is_event = (&owner["apiVersion"], &owner["kind"]) == (&json!("v1"), &json!("Event"));
        owner.must(!is_event, "an Event is disallowed from being an owner");
    }
    let controllers = list.items().iter().filter(|owner| owner["controller"] == true);
    list.must(controllers.count() <= 1, "Only one reference can have Controller set to true");
}
