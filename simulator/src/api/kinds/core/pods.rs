//! Pods themselves, as opposed to the templates that they are made from.

use serde_json::{Value, json};

use super::{
    PACKAGE, is_one_per_family,
    placement::expand_label_keys,
    pod_spec::{self, containers, containers_mut},
    resources,
};
use crate::{
    api::{
        formats::{IP, QUALIFIED, SUBDOMAIN, UNPADDED},
        kinds::group::{Group, WITH_SPEC},
        resource::{Preparation, Strategy},
        schema::quantity,
        validation::metadata::warn_of_name,
        validation::{Place, Rule::*},
    },
    json::Json,
};

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[(
        "pods",
        Strategy {
            returns_deleted: true,
            selectable: &[
                "spec.hostNetwork",
                "spec.nodeName",
                "spec.restartPolicy",
                "spec.schedulerName",
                "spec.serviceAccountName",
                "status.nominatedNodeName",
                "status.phase",
                "status.podIP",
            ],
            template: Some(""),
            defaults,
            gated: &[
                "status.extendedResourceClaimStatus",
                "status.containerStatuses.allocatedResourcesStatus",
            ],
            default_status,
            prepare,
            prepare_status,
            check_update,
            ..WITH_SPEC
        },
    )],
    types: &[
        ("Pod", &[Also(pod), Also(warn_of_name)]),
        (
            "PodStatus",
            &[Is("nominatedNodeName", SUBDOMAIN), AtLeast("observedGeneration", 0), Also(status)],
        ),
    ],
};

fn defaults(pod: &mut Value) {
    let spec = pod.field("spec");
    spec.fill("enableServiceLinks", true);
    if spec["terminationGracePeriodSeconds"].int() < 0 {
        spec.set("terminationGracePeriodSeconds", 1);
    }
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
    default_own_requests(spec);
}

fn default_status(status: &mut Value) {
    status.fill("podIP", status["podIPs"][0]["ip"].clone());
    if status["podIP"] != status["podIPs"][0]["ip"] {
        status.set("podIPs", json!([{"ip": status["podIP"]}]));
    }
}

/// A pod with limits of its own requests what its containers do, or else those limits.
fn default_own_requests(spec: &mut Value) {
    let limits = spec["resources"]["limits"].clone();
    for name in ["cpu", "memory"].into_iter().filter(|_| limits.is_object()) {
        let example = containers(spec)
            .find_map(|it| it["resources"]["requests"][name].as_str())
            .unwrap_or_default();
        let needed = resources::of_containers(spec, "requests", name)
            .map(|it| quantity::spell_like(it, example));
        spec.within("resources.requests")
            .fill(name, needed.map_or(limits[name].clone(), Value::from));
    }
}

fn prepare(pod: &mut Value, with: &mut Preparation) {
    if with.old.is_some() {
        return;
    }
    expand_label_keys(pod);
    let mut status = json!({"phase": "Pending", "qosClass": quality_of_service(&pod["spec"])});
    if pod["spec"]["schedulingGates"].is_array() {
        status.set(
            "conditions",
            json!([{
                "type": "PodScheduled", "status": "False", "reason": "SchedulingGated",
                "message": "Scheduling is blocked due to non-empty scheduling gates",
                "lastProbeTime": null, "lastTransitionTime": crate::time::rfc3339(with.now),
            }]),
        );
    }
    pod.set("status", status);
}

/// A writer that does not know these fields cannot remove them.
fn prepare_status(pod: &mut Value, with: &Preparation) {
    for field in ["qosClass", "observedGeneration"] {
        pod.field("status").fill(field, with.old.map(|it| it["status"][field].clone()));
    }
}

fn quality_of_service(spec: &Value) -> &'static str {
    let has_own = spec["resources"].is_object();
    let owners: Vec<_> = if has_own { vec![spec] } else { containers(spec).collect() };
    let amount = |owner: &Value, side, name| {
        quantity::nanos(owner["resources"][side][name].text()).filter(|it| *it > 0)
    };
    let amounts: Vec<_> = (owners.iter())
        .flat_map(|it| {
            ["cpu", "memory"].map(|name| (amount(it, "requests", name), amount(it, "limits", name)))
        })
        .collect();
    if amounts.iter().all(|it| *it == (None, None)) {
        "BestEffort"
    } else if amounts.iter().all(|(request, limit)| limit.is_some() && request == limit) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

fn pod(it: &Place) {
    let spec = it.at("spec");
    pod_spec::annotations(&it.at("metadata.annotations"), &spec);
    if it.is_update && !spec.has_changed() {
        return;
    }
    for list in ["containers", "initContainers"] {
        spec.at(list).each().for_each(|it| it.at("image").is(UNPADDED));
    }
    for volume in spec.at("volumes").each().filter(|_| spec["serviceAccountName"].is_null()) {
        for source in volume.at("projected.sources").each() {
            source
                .at("serviceAccountToken")
                .ban("must not be specified when serviceAccountName is not set");
        }
    }
    if !it.is_update {
        spec.at("ephemeralContainers")
            .ban("cannot be set on create; use the ephemeralcontainers subresource");
        if spec["schedulingGates"].is_array() {
            spec.at("nodeName").ban("cannot be set until all schedulingGates have been cleared");
        }
    }
}

/// The pod as it was, with only those changes that a subresource takes.
pub(in crate::api::kinds) fn confined(subresource: &str, wanted: &Value, old: &Value) -> Value {
    let mut pod = old.clone();
    if subresource == "ephemeralcontainers" {
        pod.field("spec").set("ephemeralContainers", wanted["spec"]["ephemeralContainers"].clone());
        return pod;
    }
    for container in containers_mut(pod.field("spec")) {
        if let Some(new) = containers(&wanted["spec"]).find(|it| it["name"] == container["name"]) {
            ["resources", "resizePolicy"]
                .iter()
                .for_each(|field| container.set(field, new[field].clone()));
        }
    }
    pod
}

fn check_update(pod: &Place, subresource: &str) {
    let spec = pod.at("spec");
    match subresource {
        _ if !spec.has_changed() => {}
        "ephemeralcontainers" => {
            let list = spec.at("ephemeralContainers");
            if !list.old.items().iter().all(|it| list.items().contains(it)) {
                list.forbidden("existing ephemeral containers may not be changed or removed");
            }
        }
        "resize" => check_resize(&spec),
        _ => check_spec_update(&spec),
    }
}

fn check_resize(spec: &Place) {
    spec.must(
        quality_of_service(spec) == quality_of_service(spec.old),
        "Pod QOS Class may not change as a result of resizing",
    );
    for (new, old) in containers(spec).zip(containers(spec.old)) {
        for side in ["requests", "limits"] {
            let [new, old] = [new, old].map(|it| &it["resources"][side]);
            for (name, _) in
                new.entries().chain(old.entries()).filter(|(name, _)| new[name] != old[name])
            {
                if new[name].is_null() || !matches!(name.as_str(), "cpu" | "memory") {
                    spec.forbidden(
                        "only cpu and memory resources are mutable, and none can be removed",
                    );
                }
            }
        }
    }
}

fn check_spec_update(spec: &Place) {
    let deadline = spec.at("activeDeadlineSeconds");
    let is_sooner =
        deadline.old.as_i64().is_none_or(|old| deadline.as_i64().is_some_and(|new| new <= old));
    deadline.must(is_sooner, "must be less than or equal to previous value");
    let (tolerations, gates) = (spec.at("tolerations"), spec.at("schedulingGates"));
    let is_kept = |old: &Value| {
        tolerations
            .items()
            .iter()
            .any(|new| ["key", "operator", "value", "effect"].iter().all(|it| new[it] == old[it]))
    };
    if !tolerations.old.items().iter().all(is_kept) {
        tolerations
            .forbidden("existing toleration can not be modified except its tolerationSeconds");
    }
    for gate in gates.each().filter(|it| !gates.old.items().contains(it)) {
        gate.at("name").forbidden("only deletion is allowed, but found a new scheduling gate");
    }
    let is_gated = gates.old.is_array();
    if is_gated {
        check_narrowing(spec);
    }
    let [new, old] = [spec.value, spec.old].map(|spec| {
        let mut spec = spec.clone();
        let free = ["activeDeadlineSeconds", "tolerations", "schedulingGates"];
        spec.make_map().retain(|field, _| !free.contains(&field.as_str()));
        containers_mut(&mut spec).for_each(|container| drop(container.unset("image")));
        if is_gated {
            spec.unset("nodeSelector");
            spec.field("affinity").make_map().remove("nodeAffinity");
        }
        spec
    });
    if new != old {
        spec.forbidden(
            "pod updates may not change fields other than `spec.containers[*].image`, \
             `spec.initContainers[*].image`, `spec.activeDeadlineSeconds`, \
             `spec.tolerations` (only additions to existing tolerations)",
        );
    }
}

/// While a pod is gated, the nodes that it may run on can become fewer.
fn check_narrowing(spec: &Place) {
    let selector = spec.at("nodeSelector");
    selector.must(
        selector.old.entries().all(|(key, it)| selector[key] == *it),
        "only additions are allowed",
    );
    let terms = spec.at(
        "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms",
    );
    let only_adds = |term: Place| {
        ["matchExpressions", "matchFields"]
            .iter()
            .all(|list| term[list].items().starts_with(term.old[list].items()))
    };
    let is_narrower = terms.items().len() == terms.old.items().len() && terms.each().all(only_adds);
    terms.must(terms.old.is_null() || is_narrower, "only additions to existing terms are allowed");
}

fn status(it: &Place) {
    for condition in it.at("conditions").each() {
        condition.at("type").is(QUALIFIED);
        condition.at("observedGeneration").at_least(0);
    }
    for list in [it.at("podIPs"), it.at("hostIPs")].iter().filter(|it| it.has_changed()) {
        list.each().for_each(|it| it.at("ip").is(IP));
        list.must(is_one_per_family(list), "may specify no more than one IP for each IP family");
    }
    for claim in it.at("resourceClaimStatuses").each() {
        claim.at("name").names_one_of(it.object["spec"]["resourceClaims"].items());
        claim.at("resourceClaimName").is(SUBDOMAIN);
    }
    let first = it.at("hostIPs");
    first.must(first.is_null() || first[0]["ip"] == it["hostIP"], "must start with `hostIP`");
    if it["qosClass"].is_string() {
        it.at("qosClass").fixed();
    }
}
