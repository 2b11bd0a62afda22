//! Where a pod may run.

use serde_json::{Value, json};

use crate::{Object, Selector, World, json::Json};

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn terms(spec: &Value) -> Option<&Vec<Value>> {
    spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array()
}

pub(super) fn selects(spec: &Value, node: &Value) -> bool {
    let labels = &node["metadata"]["labels"];
    let matches = |term: &Value| {
        term.entries().next().is_some()
            && Selector::from_expressions(&term["matchExpressions"]).matches(labels)
            && Selector::from_expressions(&term["matchFields"])
                .matches(&json!({"metadata.name": node["metadata"]["name"].text()}))
    };
    spec["nodeName"].as_str().is_none_or(|name| name == node["metadata"]["name"].text())
        && Selector::from_labels(&spec["nodeSelector"]).matches(labels)
        && terms(spec).is_none_or(|terms| terms.iter().any(matches))
}

/// Whether a node has a pod that this one may not share a host with.
pub(super) fn shuns(world: &World, pod: &Object, node: &str) -> bool {
    let terms = pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED].items().iter();
    terms.filter(|term| term["topologyKey"] == "kubernetes.io/hostname").any(|term| {
        let selector = Selector::from_json(&term["labelSelector"]);
        world.pods_on(node).any(|it| {
            it.namespace() == pod.namespace()
                && !super::pods::is_finished(it)
                && selector.matches(&it["metadata"]["labels"])
        })
    })
}

pub(super) fn toleration<'a>(tolerations: &'a [Value], taint: &Value) -> Option<&'a Value> {
    tolerations.iter().find(|it| {
        ["key", "effect"].iter().all(|field| it[field].is_null() || it[field] == taint[field])
            && (it["operator"] == "Exists" || it["value"] == taint["value"])
    })
}

pub(super) fn tolerates(tolerations: &[Value], node: &Value, effects: &[&str]) -> bool {
    let mut taints = node["spec"]["taints"].items().iter();
    taints.all(|taint| {
        !effects.contains(&taint["effect"].text()) || toleration(tolerations, taint).is_some()
    })
}

/// The node that a pod is bound to, or that a DaemonSet made it for.
pub(super) fn target_node(pod: &Object) -> Option<&str> {
    let pinned = || terms(&pod["spec"])?.first()?["matchFields"][0]["values"][0].as_str();
    pod["spec"]["nodeName"].as_str().or_else(pinned)
}

impl World {
    /// Whether a DaemonSet, as it is now, would put a pod on a node. The node need not exist yet.
    pub fn would_place(daemon_set: &Object, node: &Value) -> bool {
        let spec = &daemon_set["spec"]["template"]["spec"];
        selects(spec, node) && daemon_tolerates(spec, node, &["NoSchedule", "NoExecute"])
    }
}

pub(super) fn daemon_tolerates(spec: &Value, node: &Value, effects: &[&str]) -> bool {
    tolerates(spec["tolerations"].items(), node, effects)
        || tolerates(&daemon_tolerations(spec), node, effects)
}

/// A daemon's tolerations, with those that its controller adds.
pub(super) fn daemon_tolerations(spec: &Value) -> Vec<Value> {
    let added = [
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    let network = (spec["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
    let added = added.into_iter().chain(network).map(|(key, effect)| {
        json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": effect})
    });
    spec["tolerations"].items().iter().cloned().chain(added).collect()
}
