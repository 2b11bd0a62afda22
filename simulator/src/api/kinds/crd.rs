//! CustomResourceDefinitions.

use serde_json::{Value, json};

use super::names::Rule;
use crate::{
    api::{
        error::{At, Problems},
        schema::check_structural,
        store::Store,
    },
    json::Json,
};

pub(crate) const CRD_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

pub(super) fn defaults(crd: &mut Value) {
    let spec = crd.field("spec");
    spec.fill("conversion", json!({"strategy": "None"}));
    let names = spec.field("names");
    let kind = names["kind"].text().to_owned();
    names.fill("singular", kind.to_lowercase());
    names.fill("listKind", kind + "List");
}

pub(super) fn record_storage_version(crd: &mut Value, _: Option<&Value>, _: &Store) {
    let storage = crd["spec"]["versions"].items().iter().find(|it| it["storage"] == true);
    let Some(name) = storage.map(|version| version["name"].clone()) else { return };
    if !crd["status"]["storedVersions"].lists(name.text()) {
        crd.field("status").field("storedVersions").push(name);
    }
}

pub(super) fn hold_until_empty(crd: &mut Value) {
    crd.field("metadata").field("finalizers").push(CRD_FINALIZER);
}

pub(super) fn validate(crd: &Value, old: Option<&Value>, out: &mut Problems) {
    let (spec, name) = (&crd["spec"], &crd["metadata"]["name"]);
    let group = spec["group"].text();
    if *name != format!("{}.{group}", spec["names"]["plural"].text()) {
        out.invalid("metadata.name", name, "must be spec.names.plural+\".\"+spec.group");
    }
    if !group.contains('.') {
        out.invalid("spec.group", &spec["group"], "should be a domain with at least one dot");
    }
    let protected = ["k8s.io", "kubernetes.io"]
        .iter()
        .any(|it| format!(".{group}").ends_with(&format!(".{it}")));
    if protected && crd["metadata"]["annotations"]["api-approved.kubernetes.io"].is_null() {
        out.required("metadata.annotations[api-approved.kubernetes.io]");
    }
    out.one_of("spec.scope", &spec["scope"], &["Cluster", "Namespaced"]);
    Rule::LetterLabel.check("spec.names.plural", &spec["names"]["plural"], out);
    Rule::LetterLabel.check(
        "spec.names.kind",
        &json!(spec["names"]["kind"].text().to_lowercase()),
        out,
    );
    if spec["conversion"]["strategy"] == "Webhook" && spec["conversion"]["webhook"].is_null() {
        out.required("spec.conversion.webhook");
    }
    validate_versions(crd, out);
    if let Some(old) = old {
        out.immutable("spec.scope", &old["spec"]["scope"], &spec["scope"]);
        out.immutable("spec.names.kind", &old["spec"]["names"]["kind"], &spec["names"]["kind"]);
    }
}

fn validate_versions(crd: &Value, out: &mut Problems) {
    let (versions, list) = (crd["spec"]["versions"].items(), At::Root.field("spec.versions"));
    if versions.iter().filter(|version| version["storage"] == true).count() != 1 {
        out.forbidden(list, "must have exactly one version marked as storage version");
    }
    for (index, version) in versions.iter().enumerate() {
        let at = list.index(index);
        Rule::LetterLabel.check(at.field("name"), &version["name"], out);
        if versions[..index].iter().any(|other| other["name"] == version["name"]) {
            out.duplicate(at.field("name"), &version["name"]);
        }
        match &version["schema"]["openAPIV3Schema"] {
            Value::Null => out.required(at.field("schema.openAPIV3Schema")),
            schema => check_structural(schema, &at.field("schema.openAPIV3Schema"), out),
        }
    }
    for (index, stored) in crd["status"]["storedVersions"].items().iter().enumerate() {
        if !versions.iter().any(|version| version["name"] == *stored) {
            let why = "must remain in spec.versions until a storage migration has removed it here";
            out.invalid(format!("status.storedVersions[{index}]"), stored, why);
        }
    }
}
