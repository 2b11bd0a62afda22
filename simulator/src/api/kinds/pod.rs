//! Pods themselves, as opposed to the templates that they are made from.

use serde_json::{Value, json};

use super::pod_spec::{self, CONTAINER_LISTS, containers_mut};
use crate::{
    api::{
        error::{At, Problems},
        store::Store,
    },
    json::Json,
};

pub(super) fn defaults(pod: &mut Value) {
    let spec = pod.field("spec");
    pod_spec::defaults(spec);
    spec.fill("enableServiceLinks", true);
    let host_network = spec["hostNetwork"] == true;
    for container in containers_mut(spec) {
        for (name, limit) in container["resources"]["limits"].clone().entries() {
            container.field("resources").field("requests").fill(name, limit.clone());
        }
        for port in container
            .get_mut("ports")
            .filter(|_| host_network)
            .into_iter()
            .flat_map(Json::items_mut)
        {
            port.fill("hostPort", port["containerPort"].clone());
        }
    }
}

/// What the default admission plug-ins and the registry add.
pub(super) fn prepare(pod: &mut Value, old: Option<&Value>, _: &Store) {
    let spec = pod.field("spec");
    let priority = match spec["priorityClassName"].text() {
        "system-node-critical" => 2_000_001_000,
        "system-cluster-critical" => 2_000_000_000,
        _ => 0,
    };
    spec.fill("priority", priority);
    spec.fill("preemptionPolicy", "PreemptLowerPriority");
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covered = spec["tolerations"].items().iter().any(|it| {
            (it["key"].is_null() || it["key"] == key)
                && matches!(it["effect"].text(), "" | "NoExecute")
        });
        if !covered {
            spec.field("tolerations").push(
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}),
            );
        }
    }
    if old.is_none() {
        let class = quality_of_service(spec);
        pod.set("status", json!({"phase": "Pending", "qosClass": class}));
    }
}

fn quality_of_service(spec: &Value) -> &'static str {
    let containers = CONTAINER_LISTS.iter().flat_map(|list| spec[list].items());
    let amounts: Vec<_> = containers
        .flat_map(|it| {
            ["cpu", "memory"]
                .map(|name| (&it["resources"]["requests"][name], &it["resources"]["limits"][name]))
        })
        .collect();
    if amounts.iter().all(|(request, _)| request.is_null()) {
        "BestEffort"
    } else if amounts.iter().all(|(request, limit)| !limit.is_null() && request == limit) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

pub(super) fn validate(pod: &Value, old: Option<&Value>, out: &mut Problems) {
    if old.is_some_and(|old| old["spec"] == pod["spec"]) {
        return;
    }
    pod_spec::validate(&pod["spec"], &At::Root.field("spec"), out);
    out.one_of(
        "spec.restartPolicy",
        &pod["spec"]["restartPolicy"],
        &["Always", "OnFailure", "Never"],
    );
    let Some(old) = old else { return };
    let tolerations = pod["spec"]["tolerations"].items();
    if fixed_part(&pod["spec"]) != fixed_part(&old["spec"])
        || !old["spec"]["tolerations"].items().iter().all(|it| tolerations.contains(it))
    {
        let why = "pod updates may not change fields other than `spec.containers[*].image`, \
                   `spec.initContainers[*].image`, `spec.activeDeadlineSeconds`, \
                   `spec.tolerations` (only additions to existing tolerations)";
        out.forbidden("spec", why);
    }
}

fn fixed_part(spec: &Value) -> Value {
    let mut spec = spec.clone();
    for field in ["activeDeadlineSeconds", "tolerations", "schedulingGates"] {
        spec.unset(field);
    }
    containers_mut(&mut spec).for_each(|container| drop(container.unset("image")));
    spec
}
