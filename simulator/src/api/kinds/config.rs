//! The small kinds: ConfigMaps, Secrets, Namespaces, Nodes, claims, Events, Leases and bindings.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::names;
use crate::{
    api::{error::Problems, schema::quantity, store::Store},
    json::Json,
};

const MAX_DATA_BYTES: usize = 1024 * 1024;

pub(super) fn validate_data(object: &Value, old: Option<&Value>, out: &mut Problems) {
    let mut size = 0;
    for field in ["data", "binaryData"] {
        let encoded = field == "binaryData" || object["kind"] == "Secret";
        for (key, value) in object[field].entries() {
            size += if encoded { value.text().len() / 4 * 3 } else { value.text().len() };
            let spelt = key.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
            if !spelt || !(1..=253).contains(&key.len()) || key == "." || key.starts_with("..") {
                let why =
                    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
                out.invalid(format!("{field}[{key}]"), &json!(key), why);
            }
        }
    }
    if size > MAX_DATA_BYTES {
        out.forbidden("data", &format!("may not be more than {MAX_DATA_BYTES} bytes"));
    }
    let Some(old) = old.filter(|old| old["immutable"] == true) else { return };
    for field in ["immutable", "data", "binaryData"].into_iter().filter(|it| old[it] != object[it])
    {
        out.forbidden(field, "field is immutable when `immutable` is set");
    }
}

pub(super) fn fold_string_data(secret: &mut Value) {
    for (key, text) in secret.unset("stringData").entries() {
        secret.field("data").set(key, BASE64_STANDARD.encode(text.text()));
    }
}

pub(super) fn validate_secret(secret: &Value, old: Option<&Value>, out: &mut Problems) {
    validate_data(secret, old, out);
    if let Some(old) = old {
        out.immutable("type", &old["type"], &secret["type"]);
    }
    let needed: &[&str] = match secret["type"].text() {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        _ => &[],
    };
    for key in needed.iter().filter(|key| secret["data"][key].is_null()) {
        out.required(format!("data[{key}]"));
    }
}

pub(super) fn label_namespace(namespace: &mut Value) {
    let metadata = namespace.field("metadata");
    if let Some(name) = metadata.get("name").cloned() {
        metadata.field("labels").set("kubernetes.io/metadata.name", name);
    }
}

pub(super) fn prepare_namespace(namespace: &mut Value, old: Option<&Value>, _: &Store) {
    label_namespace(namespace);
    if old.is_none() && !namespace["spec"]["finalizers"].lists("kubernetes") {
        namespace.field("spec").field("finalizers").push("kubernetes");
    }
}

pub(super) fn terminate_namespace(namespace: &mut Value) {
    namespace.field("status").set("phase", "Terminating");
}

pub(super) fn prepare_node(node: &mut Value, old: Option<&Value>, _: &Store) {
    let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
    if old.is_none() && !node["spec"]["taints"].items().contains(&taint) {
        node.field("spec").field("taints").push(taint);
    }
}

pub(super) fn validate_node(node: &Value, old: Option<&Value>, out: &mut Problems) {
    let taints = node["spec"]["taints"].items();
    for (index, taint) in taints.iter().enumerate() {
        let at = format!("spec.taints[{index}]");
        if !names::is_qualified(taint["key"].text()) {
            out.invalid(format!("{at}.key"), &taint["key"], "must be a label key");
        }
        out.one_of(
            format!("{at}.effect"),
            &taint["effect"],
            &["NoSchedule", "PreferNoSchedule", "NoExecute"],
        );
        if taints[..index]
            .iter()
            .any(|it| it["key"] == taint["key"] && it["effect"] == taint["effect"])
        {
            out.duplicate(at, &taint["key"]);
        }
    }
    for field in ["podCIDR", "podCIDRs", "providerID"] {
        if let Some(before) = old.and_then(|old| old["spec"].get(field)) {
            out.immutable(format!("spec.{field}"), before, &node["spec"][field]);
        }
    }
}

pub(super) fn protect_claim(claim: &mut Value, old: Option<&Value>, _: &Store) {
    const FINALIZER: &str = "kubernetes.io/pvc-protection";
    if old.is_none() && !claim["metadata"]["finalizers"].lists(FINALIZER) {
        claim.field("metadata").field("finalizers").push(FINALIZER);
    }
}

pub(super) fn validate_claim(claim: &Value, old: Option<&Value>, out: &mut Problems) {
    const STORAGE: &str = "spec.resources.requests.storage";
    let size =
        |claim: &Value| quantity::nanos(claim["spec"]["resources"]["requests"]["storage"].text());
    if claim["spec"]["accessModes"].is_null() {
        out.required("spec.accessModes");
    }
    if size(claim).is_none() {
        out.required(STORAGE);
    }
    let Some(old) = old else { return };
    let bound = old["status"]["phase"] == "Bound";
    let changed = ["accessModes", "selector", "volumeMode"]
        .iter()
        .any(|it| old["spec"][it] != claim["spec"][it]);
    if changed || (size(claim) != size(old) && !bound) {
        out.forbidden(
            "spec",
            "spec is immutable after creation except resources.requests for bound claims",
        );
    }
    let capacity = quantity::nanos(old["status"]["capacity"]["storage"].text());
    if size(claim) < size(old) && size(claim) <= capacity {
        out.forbidden(STORAGE, "field can not be less than status.capacity");
    }
}

/// Between the core Event and that of `events.k8s.io`.
pub(crate) fn convert_event(event: &mut Value, to: &str) {
    const NAMES: [(&str, &str); 7] = [
        ("involvedObject", "regarding"),
        ("message", "note"),
        ("reportingComponent", "reportingController"),
        ("source", "deprecatedSource"),
        ("count", "deprecatedCount"),
        ("firstTimestamp", "deprecatedFirstTimestamp"),
        ("lastTimestamp", "deprecatedLastTimestamp"),
    ];
    for (core, newer) in NAMES {
        let (from, into) = if to == "v1" { (newer, core) } else { (core, newer) };
        let value = event.unset(from);
        event.set(into, value);
    }
}

pub(super) fn validate_event(event: &Value, old: Option<&Value>, out: &mut Problems) {
    let core = event["apiVersion"] == "v1";
    let subject = &event[if core { "involvedObject" } else { "regarding" }]["namespace"];
    let home = event["metadata"]["namespace"].text();
    let at_home =
        subject.as_str().map_or(matches!(home, "default" | "kube-system"), |it| it == home);
    if !at_home && (subject.is_null() || event["eventTime"].is_null()) {
        out.invalid("involvedObject.namespace", subject, "does not match event.namespace");
    }
    if core || old.is_some() {
        return;
    }
    for field in ["eventTime", "reportingController", "reportingInstance", "action", "reason"] {
        if event[field].is_null() {
            out.required(field);
        }
    }
    out.one_of("type", &event["type"], &["Normal", "Warning"]);
    for (field, limit) in
        [("note", 1024), ("reason", 128), ("action", 128), ("reportingInstance", 128)]
    {
        if event[field].text().len() > limit {
            out.forbidden(field, &format!("can have at most {limit} characters"));
        }
    }
}

pub(super) fn validate_lease(lease: &Value, _: Option<&Value>, out: &mut Problems) {
    let duration = &lease["spec"]["leaseDurationSeconds"];
    if duration.as_i64().is_some_and(|seconds| seconds <= 0) {
        out.invalid("spec.leaseDurationSeconds", duration, "must be greater than 0");
    }
    out.not_negative("spec.leaseTransitions", &lease["spec"]["leaseTransitions"]);
}

pub(super) fn default_subjects(binding: &mut Value) {
    for subject in binding.get_mut("subjects").into_iter().flat_map(Json::items_mut) {
        if subject["kind"] != "ServiceAccount" {
            subject.fill("apiGroup", "rbac.authorization.k8s.io");
        }
    }
}

pub(super) fn validate_binding(binding: &Value, old: Option<&Value>, out: &mut Problems) {
    out.one_of("roleRef.kind", &binding["roleRef"]["kind"], &["ClusterRole", "Role"]);
    names::Rule::PathSegment.check("roleRef.name", &binding["roleRef"]["name"], out);
    if let Some(old) = old {
        out.immutable("roleRef", &old["roleRef"], &binding["roleRef"]);
    }
}
