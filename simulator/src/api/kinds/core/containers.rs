//! Containers, with their ports, variables, mounts, probes and hooks.

use std::collections::BTreeSet;

use super::{PACKAGE, resources};
use crate::{
    api::{
        formats::{
            CONFIG_KEY, Format, LABEL, NAME_PREFIX, NO_BACKSTEPS, PORT_NAME, QUALIFIED, RELATIVE,
            SUBDOMAIN, is_made_of,
        },
        kinds::group::Group,
        validation::{Place, Rule::*},
    },
    json::Json,
};

const VARIABLE: Format = Format(
    |it| it.chars().all(|it| it != '=' && (' '..='~').contains(&it)),
    "must be printable ASCII other than '='",
);
const HEADER: Format = Format(|it| is_made_of(it, "-"), "must consist of letters, digits or '-'");
const POD_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
    "spec.host",
];
const SIZES: &[&str] =
    &["0", "1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[],
    types: &[
        (
            "Container EphemeralContainer",
            &[
                Needs("image"),
                Is("name", LABEL),
                Unique("ports", &["name"]),
                Unique("volumeMounts", &["mountPath"]),
                Unique("volumeDevices", &["name"]),
                Unique("volumeDevices", &["devicePath"]),
                Unique("resizePolicy", &["resourceName"]),
                Between("livenessProbe.successThreshold startupProbe.successThreshold", 1, 1),
                Also(container),
            ],
        ),
        ("ContainerPort", &[Is("name", PORT_NAME), Port("containerPort hostPort")]),
        (
            "ContainerResizePolicy",
            &[
                Among("resourceName", &["cpu", "memory"]),
                Among("restartPolicy", &["NotRequired", "RestartContainer"]),
            ],
        ),
        ("EnvVar", &[Is("name", VARIABLE), Also(variable)]),
        ("EnvVarSource", &[Also(|it| field_path(&it.at("fieldRef.fieldPath"), POD_FIELDS))]),
        (
            "ConfigMapKeySelector SecretKeySelector",
            &[Needs("name"), Is("name", SUBDOMAIN), Is("key", CONFIG_KEY)],
        ),
        ("ObjectFieldSelector", &[Among("apiVersion", &["v1"])]),
        ("ResourceFieldSelector", &[Also(resource_field)]),
        ("EnvFromSource", &[Is("prefix", VARIABLE), ExactlyOne("configMapRef secretRef")]),
        ("ConfigMapEnvSource SecretEnvSource", &[Needs("name"), Is("name", NAME_PREFIX)]),
        (
            "VolumeMount",
            &[
                Is("subPath subPathExpr", RELATIVE),
                AtMostOne("subPath subPathExpr"),
                Among("recursiveReadOnly", &["Disabled", "Enabled", "IfPossible"]),
                Also(recursive_mount),
            ],
        ),
        ("VolumeDevice", &[Is("devicePath", NO_BACKSTEPS)]),
        (
            "Probe",
            &[
                ExactlyOne("exec httpGet tcpSocket grpc"),
                AtLeast(
                    "initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold",
                    0,
                ),
                AtLeast("terminationGracePeriodSeconds", 1),
            ],
        ),
        ("LifecycleHandler", &[ExactlyOne("exec httpGet tcpSocket sleep")]),
        ("ExecAction", &[Needs("command")]),
        ("HTTPGetAction TCPSocketAction GRPCAction", &[Port("port")]),
        ("HTTPHeader", &[Is("name", HEADER), Lax("value")]),
        (
            "ResourceRequirements",
            &[Unique("claims", &["name", "request"]), Also(resources::requirements)],
        ),
        ("ResourceClaim", &[Is("request", LABEL)]),
    ],
};

fn container(it: &Place) {
    it.at("readinessProbe.terminationGracePeriodSeconds")
        .ban("must not be set for readinessProbes");
    for mount in it.at("volumeMounts").each() {
        if mount["mountPropagation"] == "Bidirectional"
            && it["securityContext"]["privileged"] != true
        {
            mount
                .at("mountPropagation")
                .forbidden("Bidirectional is only for privileged containers");
        }
        for device in it["volumeDevices"].items() {
            mount
                .at("name")
                .must(mount["name"] != device["name"], "is also among the volumeDevices");
            mount
                .at("mountPath")
                .must(mount["mountPath"] != device["devicePath"], "is also a device's path");
        }
    }
    let mut sockets = BTreeSet::new();
    for port in it.at("ports").each() {
        if port["hostIP"].is_string() && port["hostPort"].is_null() {
            port.warn("hostIP set without hostPort");
        } else if !sockets.insert((
            port["containerPort"].int(),
            port.value["protocol"].text(),
            port["hostPort"].int(),
        )) {
            port.warn("duplicate port definition");
        }
    }
    let mut seen = BTreeSet::new();
    for variable in it.at("env").each().filter(|it| !seen.insert(it.value["name"].text())) {
        variable.warn(&format!(
            "hides previous definition of {}, which may be dropped when using apply",
            variable["name"]
        ));
    }
}

fn variable(it: &Place) {
    let source = it.at("valueFrom");
    if source.is_set() {
        source.must(it["value"].is_null(), "may not be specified when `value` is not empty");
        source.must(source.entries().count() == 1, "must specify exactly one source");
    }
}

/// One of these fields of the pod, or one of its labels or annotations.
pub(super) fn field_path(it: &Place, allowed: &[&str]) {
    match it.text().strip_suffix("']").and_then(|it| it.split_once("['")) {
        Some(("metadata.labels", key)) => it.must(QUALIFIED.allows(key), QUALIFIED.1),
        Some(("metadata.annotations", key)) => {
            it.must(QUALIFIED.allows(&key.to_lowercase()), QUALIFIED.1)
        }
        _ => it.among(allowed),
    }
}

fn resource_field(it: &Place) {
    let (side, name) = it["resource"].text().split_once('.').unwrap_or_default();
    let divisors = match name {
        _ if side != "limits" && side != "requests" => None,
        "cpu" => Some(&["0", "1m", "1"][..]),
        "memory" | "ephemeral-storage" => Some(SIZES),
        _ => resources::is_huge_pages(name).then_some(SIZES),
    };
    match divisors {
        Some(divisors) => it.at("divisor").among(divisors),
        None => it.at("resource").invalid("must be a limit or request, as in limits.cpu"),
    }
}

fn recursive_mount(it: &Place) {
    let is_plain = it["readOnly"] == true && matches!(it["mountPropagation"].text(), "" | "None");
    if !is_plain && it["recursiveReadOnly"] != "Disabled" {
        it.at("recursiveReadOnly").ban("needs readOnly, and no mount propagation");
    }
}
