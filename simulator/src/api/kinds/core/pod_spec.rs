//! A pod's spec, wherever it is embedded.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{PACKAGE, placement::warn_if_retired, resources, security};
use crate::{
    api::{
        formats::{Format, IP, LABEL, QUALIFIED, RELATIVE, SUBDOMAIN, is_bounded},
        kinds::group::{Group, PLAIN},
        resource::{Generation, Strategy},
        validation::{Place, Rule::*, metadata},
    },
    json::{Json, unset_each},
};

const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
const PROBES_AND_HOOKS: [&str; 4] =
    ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"];
const SEARCH_DOMAIN: Format = Format(
    |it| it == "." || SUBDOMAIN.allows(&it.strip_suffix('.').unwrap_or(it).replace('_', "a")),
    SUBDOMAIN.1,
);

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[(
        "podtemplates",
        Strategy {
            generation: Generation::Of(&["template"]),
            returns_deleted: true,
            template: Some("template"),
            ..PLAIN
        },
    )],
    types: &[
        ("PodTemplateSpec", &[Also(template)]),
        (
            "PodSpec",
            &[
                Is("serviceAccountName nodeName priorityClassName runtimeClassName", SUBDOMAIN),
                Labels("nodeSelector"),
                Between("activeDeadlineSeconds", 1, i32::MAX as i64),
                Unique("volumes resourceClaims schedulingGates", &["name"]),
                Unique("topologySpreadConstraints", &["topologyKey", "whenUnsatisfiable"]),
                Also(spec),
            ],
        ),
        (
            "PodDNSConfig",
            &[
                Longest("nameservers", 3),
                Is("nameservers", IP),
                Longest("searches", 32),
                Is("searches", SEARCH_DOMAIN),
            ],
        ),
        ("PodDNSConfigOption", &[Needs("name")]),
        ("HostAlias", &[Is("ip", IP), Is("hostnames", SUBDOMAIN)]),
        ("PodReadinessGate", &[Is("conditionType", QUALIFIED)]),
        ("PodSchedulingGate", &[Is("name", QUALIFIED)]),
        ("PodOS", &[Among("name", &["linux", "windows"])]),
        (
            "PodResourceClaim",
            &[
                Is("name", LABEL),
                ExactlyOne("resourceClaimName resourceClaimTemplateName"),
                Is("resourceClaimName resourceClaimTemplateName", SUBDOMAIN),
            ],
        ),
    ],
};

pub(crate) fn containers(spec: &Value) -> impl Iterator<Item = &Value> + Clone {
    CONTAINER_LISTS.iter().flat_map(|list| spec[list].items())
}

pub(crate) fn containers_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists =
        spec.make_map().iter_mut().filter(|(name, _)| CONTAINER_LISTS.contains(&name.as_str()));
    lists.flat_map(|(_, list)| list.items_mut())
}

pub(in crate::api::kinds) fn defaults(spec: &mut Value) {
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
        if volume.entries().all(|(field, _)| field == "name") {
            volume.set("emptyDir", json!({}));
        }
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    let is_word = |it| is_bounded(it, |it| it.is_ascii_lowercase() || it.is_ascii_digit(), "._-:");
    let is_id = name.len() == 64 && name.bytes().all(|it| it.is_ascii_hexdigit());
    let is_valid = name.split('/').all(is_word) && name.len() <= 255 && !is_id;
    if is_valid && tag.map_or(digest.is_empty(), |it| it == "latest") {
        "Always"
    } else {
        "IfNotPresent"
    }
}

/// Drops what belongs to features that are off by default.
pub(in crate::api::kinds) fn drop_gated(spec: &mut Value) {
    let of_pod = [
        "hostnameOverride",
        "volumes.projected.sources.clusterTrustBundle",
        "volumes.projected.sources.podCertificate",
    ];
    of_pod.iter().for_each(|path| unset_each(spec, path));
    unset_each(spec, "containers.restartPolicy");
    let images: Vec<_> = spec["volumes"]
        .items()
        .iter()
        .filter(|it| it["image"].is_object())
        .map(|it| it["name"].clone())
        .collect();
    let drop_images = |owner: &mut Value, list: &str| {
        if !images.is_empty() {
            let kept: Vec<_> = owner[list]
                .items()
                .iter()
                .filter(|it| !images.contains(&it["name"]))
                .cloned()
                .collect();
            owner.set(list, Some(kept).filter(|it| !it.is_empty()));
        }
    };
    drop_images(spec, "volumes");
    for container in containers_mut(spec) {
        drop_images(container, "volumeMounts");
        if container["lifecycle"].entries().map(|it| it.0).eq(["stopSignal"]) {
            container.unset("lifecycle");
        }
        if container["restartPolicy"] != "Always" {
            container.unset("restartPolicy");
        }
        ["restartPolicyRules", "lifecycle.stopSignal", "env.valueFrom.fileKeyRef"]
            .iter()
            .for_each(|path| unset_each(container, path));
    }
}

fn template(it: &Place) {
    let labels = it.holding(&it["metadata"]);
    metadata::labels_and_annotations(&labels);
    annotations(&labels.at("annotations"), &it["spec"]);
    it.at("spec.ephemeralContainers").ban("ephemeral containers not allowed in pod template");
}

/// The annotations that were once fields, or stand for one.
pub(super) fn annotations(all: &Place, spec: &Value) {
    for (key, it) in all.keyed() {
        let value = it.text();
        if let Some(name) = key.strip_prefix("container.apparmor.security.beta.kubernetes.io/") {
            it.must(containers(spec).any(|it| it["name"] == name), "container not found");
            let is_known = matches!(value, "" | "runtime/default" | "unconfined")
                || value.starts_with("localhost/");
            it.must(is_known, "invalid AppArmor profile name");
            it.warn("deprecated since v1.30; use the \"appArmorProfile\" field instead");
        } else if key == "seccomp.security.alpha.kubernetes.io/pod"
            || key.starts_with("container.seccomp.security.alpha.kubernetes.io/")
        {
            let is_known = matches!(value, "runtime/default" | "docker/default" | "unconfined");
            it.must(
                is_known || value.strip_prefix("localhost/").is_some_and(|it| RELATIVE.allows(it)),
                "must be a valid seccomp profile",
            );
            it.warn("non-functional in v1.27+; use the \"seccompProfile\" field instead");
        } else if key == "controller.kubernetes.io/pod-deletion-cost" {
            it.must(
                value.parse::<i32>().is_ok_and(|cost| cost.to_string() == value),
                "must be a 32bit integer",
            );
        } else if key == "kubernetes.io/config.mirror" {
            it.must(
                spec["nodeName"].is_string(),
                "must set spec.nodeName if mirror pod annotation is set",
            );
        }
    }
}

fn spec(spec: &Place) {
    let lists = CONTAINER_LISTS.map(|list| spec.at(list));
    let all: Vec<_> = lists.iter().flat_map(Place::each).collect();
    let mut names = BTreeSet::new();
    for container in &all {
        container.at("name").differs_from(&mut names);
        within_pod(container, spec);
    }
    let [regular, initial, ephemeral] = &lists;
    let mut ports = BTreeSet::new();
    for container in regular.each() {
        host_ports(&container, spec, &mut ports);
    }
    for container in initial.each() {
        host_ports(&container, &Value::Null, &mut BTreeSet::new());
        for field in PROBES_AND_HOOKS.iter().filter(|_| container["restartPolicy"].is_null()) {
            container
                .at(field)
                .ban("may not be set for init containers without restartPolicy=Always");
        }
    }
    for container in ephemeral.each() {
        container
            .at("targetContainerName")
            .names_one_of(regular.items().iter().chain(initial.items()));
        let others =
            ["ports", "resources.limits", "resources.requests", "resizePolicy", "restartPolicy"];
        PROBES_AND_HOOKS
            .iter()
            .chain(&others)
            .for_each(|it| container.at(it).ban("cannot be set for an Ephemeral Container"));
    }
    // A StatefulSet sets both itself.
    for field in ["hostname", "subdomain"].iter().filter(|_| spec.object["kind"] != "StatefulSet") {
        spec.at(field).is(LABEL);
    }
    for secret in spec.at("imagePullSecrets").each().filter(|it| it["name"].is_null()) {
        secret.at("name").warn("invalid empty name \"\"");
    }
    if spec["dnsPolicy"] == "None" {
        spec.at(if spec["dnsConfig"].is_null() { "dnsConfig" } else { "dnsConfig.nameservers" })
            .need();
    }
    spec.at("nodeSelector").keyed().for_each(|(label, it)| warn_if_retired(label, &it));
    resources::overhead(&spec.at("overhead"));
    own_resources(spec, &all);
    security::of_pod(spec, &all);
}

/// What a container refers to in its pod.
fn within_pod(container: &Place, spec: &Value) {
    // A StatefulSet's containers mount its claims as if they were among the volumes.
    let claims =
        container.object["spec"]["volumeClaimTemplates"].items().iter().map(|it| &it["metadata"]);
    for mount in container.at("volumeMounts").each() {
        mount.at("name").names_one_of(spec["volumes"].items().iter().chain(claims.clone()));
    }
    for device in container.at("volumeDevices").each() {
        let is_claim =
            |it: &&Value| it["persistentVolumeClaim"].is_object() || it["ephemeral"].is_object();
        device
            .at("name")
            .names_one_of(spec["volumes"].items().iter().filter(is_claim).chain(claims.clone()));
    }
    for claim in container.at("resources.claims").each() {
        claim.at("name").names_one_of(spec["resourceClaims"].items());
    }
    for hook in ["lifecycle.postStart.sleep.seconds", "lifecycle.preStop.sleep.seconds"] {
        container.at(hook).between(0, spec["terminationGracePeriodSeconds"].int());
    }
    for policy in container.at("resizePolicy").each().filter(|_| spec["restartPolicy"] == "Never") {
        policy.at("restartPolicy").among(&["NotRequired"]);
    }
}

fn host_ports(container: &Place, spec: &Value, seen: &mut BTreeSet<String>) {
    for port in container.at("ports").each().filter(|it| it["hostPort"].is_number()) {
        let (host_port, number) = (port.at("hostPort"), &port["hostPort"]);
        let socket = format!("{}/{}/{number}", port["protocol"].text(), port["hostIP"].text());
        host_port.holding(&socket.into()).differs_from(seen);
        let is_same = *number == port["containerPort"];
        host_port.must(
            is_same || spec["hostNetwork"] != true,
            "must match `containerPort` when `hostNetwork` is true",
        );
    }
}

fn own_resources(spec: &Place, containers: &[Place]) {
    let own = spec.at("resources");
    own.at("claims").ban("claims may not be set for Resources at pod-level");
    for side in ["requests", "limits"] {
        for (name, it) in own.at(side).keyed() {
            it.must(
                name == "cpu" || name == "memory" || resources::is_huge_pages(name),
                "must be cpu, memory or huge pages",
            );
            if side == "requests" {
                it.must(
                    resources::of_containers(spec, side, name) <= it.amount(),
                    "must be at least what the containers request",
                );
                continue;
            }
            for limits in containers.iter().map(|it| it.at("resources.limits")) {
                limits.must(
                    limits.key(name).amount() <= it.amount(),
                    "must be less than or equal to the pod's limits",
                );
            }
        }
    }
}
