//! Defaults and validation of a pod's spec, wherever it is embedded.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{metadata, names::Rule};
use crate::{
    api::{
        error::{At, Problems},
        schema::quantity,
    },
    json::Json,
};

pub(super) const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

pub(super) fn containers_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists =
        spec.make_map().iter_mut().filter(|(name, _)| CONTAINER_LISTS.contains(&name.as_str()));
    lists.flat_map(|(_, list)| list.items_mut())
}

pub(super) fn defaults(spec: &mut Value) {
    spec.fill("securityContext", json!({}));
    // The old name of the field is still read and written.
    let account = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned();
    spec.set("serviceAccountName", account.clone());
    spec.set("serviceAccount", account);
    for container in containers_mut(spec) {
        let policy = pull_policy(container["image"].text());
        container.fill("imagePullPolicy", policy);
    }
    for volume in spec.get_mut("volumes").into_iter().flat_map(Json::items_mut) {
        if sources(volume) == 0 {
            volume.set("emptyDir", json!({}));
        }
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    let untagged = tag.is_none() && digest.is_empty() && !image.is_empty();
    if untagged || tag == Some("latest") { "Always" } else { "IfNotPresent" }
}

fn sources(volume: &Value) -> usize {
    volume.entries().filter(|(field, _)| *field != "name").count()
}

pub(super) fn validate_template(template: &Value, policies: &[&str], at: &At, out: &mut Problems) {
    metadata::validate_labels_and_annotations(&template["metadata"], &at.field("metadata"), out);
    let at = at.field("spec");
    validate(&template["spec"], &at, out);
    out.one_of(at.field("restartPolicy"), &template["spec"]["restartPolicy"], policies);
}

pub(super) fn validate(spec: &Value, at: &At, out: &mut Problems) {
    let mut volumes = BTreeSet::new();
    for (index, volume) in spec["volumes"].items().iter().enumerate() {
        let list = at.field("volumes");
        let at = list.index(index);
        check_unique_name(volume, &mut volumes, &at, out);
        if sources(volume) > 1 {
            out.forbidden(at, "may not specify more than 1 volume type");
        }
        let names = [
            ("configMap", "name"),
            ("secret", "secretName"),
            ("hostPath", "path"),
            ("persistentVolumeClaim", "claimName"),
        ];
        for (source, field) in names {
            if volume[source].is_object() && volume[source][field].text().is_empty() {
                out.required(at.field(source).field(field));
            }
        }
    }
    if spec["containers"].items().is_empty() {
        out.required(at.field("containers"));
    }
    let mut names = BTreeSet::new();
    for list in CONTAINER_LISTS {
        for (index, container) in spec[list].items().iter().enumerate() {
            let list = at.field(list);
            let at = list.index(index);
            check_unique_name(container, &mut names, &at, out);
            validate_container(container, &at, out);
            validate_mounts(&container["volumeMounts"], &volumes, &at.field("volumeMounts"), out);
        }
    }
    let policies = ["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"];
    out.one_of(at.field("dnsPolicy"), &spec["dnsPolicy"], &policies);
    validate_placement(spec, at, out);
}

fn check_unique_name<'a>(
    item: &'a Value,
    seen: &mut BTreeSet<&'a str>,
    at: &At,
    out: &mut Problems,
) {
    Rule::Label.check(at.field("name"), &item["name"], out);
    if !seen.insert(item["name"].text()) {
        out.duplicate(at.field("name"), &item["name"]);
    }
}

fn validate_container(container: &Value, at: &At, out: &mut Problems) {
    if container["image"].is_null() {
        out.required(at.field("image"));
    }
    let policies = ["Always", "IfNotPresent", "Never"];
    out.one_of(at.field("imagePullPolicy"), &container["imagePullPolicy"], &policies);
    for (index, variable) in container["env"].items().iter().enumerate() {
        validate_variable(variable, &at.field("env").index(index), out);
    }
    for (index, source) in container["envFrom"].items().iter().enumerate() {
        if source["configMapRef"].is_null() == source["secretRef"].is_null() {
            let why = "must specify exactly one of configMapRef and secretRef";
            out.invalid(at.field("envFrom").index(index), source, why);
        }
    }
    validate_ports(&container["ports"], &at.field("ports"), out);
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let handlers = ["exec", "httpGet", "tcpSocket", "grpc"].iter();
        let count = handlers.filter(|handler| container[probe][handler].is_object()).count();
        if container[probe].is_object() && count != 1 {
            out.forbidden(at.field(probe), "must specify exactly 1 handler type");
        }
        for handler in ["httpGet", "tcpSocket", "grpc"] {
            let port = &container[probe][handler]["port"];
            if port.as_i64().is_some_and(|port| !(1..=65535).contains(&port)) {
                out.invalid(
                    at.field(probe).field(handler).field("port"),
                    port,
                    "must be between 1 and 65535",
                );
            }
        }
    }
    let resources = &container["resources"];
    for (name, request) in resources["requests"].entries() {
        let limit = quantity::nanos(resources["limits"][name].text());
        if limit.is_some_and(|limit| quantity::nanos(request.text()) > Some(limit)) {
            let why = format!("must be less than or equal to {name} limit");
            out.invalid(at.field("resources").field("requests"), request, &why);
        }
    }
}

fn validate_variable(variable: &Value, at: &At, out: &mut Problems) {
    let name = variable["name"].text();
    if name.is_empty() {
        out.required(at.field("name"));
    } else if !name.chars().all(|it| it != '=' && (' '..='~').contains(&it)) {
        out.invalid(at.field("name"), &variable["name"], "must be printable ASCII other than '='");
    }
    let Some(from) = variable.get("valueFrom") else { return };
    let at = at.field("valueFrom");
    if !variable["value"].is_null() {
        out.invalid(at, &json!(""), "may not be specified when `value` is not empty");
    } else if from.entries().count() != 1 {
        out.invalid(at, &json!(""), "must specify exactly one source");
    }
    for (source, field) in [("fieldRef", "fieldPath"), ("resourceFieldRef", "resource")] {
        if from[source][field] == "" {
            out.required(at.field(source).field(field));
        }
    }
    for source in ["configMapKeyRef", "secretKeyRef"].into_iter().filter(|it| from[it].is_object())
    {
        Rule::Subdomain.check(at.field(source).field("name"), &from[source]["name"], out);
        if from[source]["key"] == "" {
            out.required(at.field(source).field("key"));
        }
    }
}

fn validate_ports(ports: &Value, at: &At, out: &mut Problems) {
    let mut names = BTreeSet::new();
    for (index, port) in ports.items().iter().enumerate() {
        let at = at.index(index);
        if !(1..=65535).contains(&port["containerPort"].int()) {
            out.invalid(
                at.field("containerPort"),
                &port["containerPort"],
                "must be between 1 and 65535",
            );
        }
        out.one_of(at.field("protocol"), &port["protocol"], &["SCTP", "TCP", "UDP"]);
        let Some(name) = port["name"].as_str() else { continue };
        if name.len() > 15 || !Rule::Label.allows(name) || !name.contains(char::is_alphabetic) {
            out.invalid(
                at.field("name"),
                &port["name"],
                "must be a DNS label of at most 15 characters",
            );
        } else if !names.insert(name) {
            out.duplicate(at.field("name"), &port["name"]);
        }
    }
}

fn validate_mounts(mounts: &Value, volumes: &BTreeSet<&str>, at: &At, out: &mut Problems) {
    let mut paths = BTreeSet::new();
    for (index, mount) in mounts.items().iter().enumerate() {
        let at = at.index(index);
        if !volumes.contains(mount["name"].text()) {
            out.invalid(at.field("name"), &mount["name"], "Not found among the volumes");
        }
        match mount["mountPath"].text() {
            "" => out.required(at.field("mountPath")),
            path if !paths.insert(path) => {
                out.duplicate(at.field("mountPath"), &mount["mountPath"])
            }
            _ => {}
        }
    }
}

fn validate_placement(spec: &Value, at: &At, out: &mut Problems) {
    metadata::validate_labels(&spec["nodeSelector"], &at.field("nodeSelector"), out);
    for (index, toleration) in spec["tolerations"].items().iter().enumerate() {
        let exists = toleration["operator"] == "Exists";
        if (toleration["key"].is_null() && !exists) || (exists && !toleration["value"].is_null()) {
            let why = "Exists takes no value, and is the only operator for an empty key";
            out.invalid(at.field("tolerations").index(index), toleration, why);
        }
    }
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let at = at.field(
        "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms",
    );
    if required.is_object() && required["nodeSelectorTerms"].items().is_empty() {
        out.required(at);
    }
    let operators = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
    for (index, term) in required["nodeSelectorTerms"].items().iter().enumerate() {
        let at = at.index(index);
        let expressions = &term["matchExpressions"];
        metadata::validate_expressions(expressions, &operators, &at.field("matchExpressions"), out);
    }
}
