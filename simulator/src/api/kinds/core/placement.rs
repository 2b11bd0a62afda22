//! Affinities, tolerations and spread constraints.

use serde_json::{Value, json};

use super::PACKAGE;
use crate::{
    api::{
        formats::{LABEL, LABEL_VALUE, QUALIFIED, SUBDOMAIN},
        kinds::group::Group,
        validation::{Place, Rule::*, metadata},
    },
    json::{Json, edit_each},
};

const RETIRED_LABELS: [(&str, &str); 5] = [
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
];

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[],
    types: &[
        ("NodeSelector", &[Also(required_terms)]),
        ("NodeSelectorTerm", &[Also(field_requirements)]),
        (
            "NodeSelectorRequirement",
            &[
                Is("key", QUALIFIED),
                Also(metadata::requirement_values),
                Also(|it| warn_if_retired(it["key"].text(), &it.at("key"))),
            ],
        ),
        ("PreferredSchedulingTerm WeightedPodAffinityTerm", &[Between("weight", 1, 100)]),
        (
            "PodAffinityTerm",
            &[
                Is("namespaces", LABEL),
                Is("topologyKey matchLabelKeys mismatchLabelKeys", QUALIFIED),
                Also(label_keys),
            ],
        ),
        ("Toleration", &[Is("key", QUALIFIED), Is("value", LABEL_VALUE), Also(toleration)]),
        (
            "TopologySpreadConstraint",
            &[
                AtLeast("maxSkew minDomains", 1),
                OnlyIf("minDomains", "whenUnsatisfiable", "DoNotSchedule"),
                Is("matchLabelKeys", QUALIFIED),
                Also(label_keys),
            ],
        ),
    ],
};

pub(super) fn warn_if_retired(label: &str, it: &Place) {
    if let Some((_, successor)) = RETIRED_LABELS.iter().find(|it| it.0 == label) {
        it.warn(&format!("{label} is deprecated; use {successor:?} instead"));
    }
}

/// A term that is only preferred may have values that no label can have.
fn required_terms(it: &Place) {
    for term in it.at("nodeSelectorTerms").each() {
        term.at("matchExpressions").each().for_each(|it| it.at("values").is(LABEL_VALUE));
    }
}

fn field_requirements(term: &Place) {
    for it in term.at("matchFields").each() {
        it.at("key").among(&["metadata.name"]);
        it.at("operator").among(&["In", "NotIn"]);
        it.at("values").must(it["values"].items().len() == 1, "must be exactly one value");
        it.at("values").is(SUBDOMAIN);
    }
}

fn label_keys(it: &Place) {
    let selector = &it["labelSelector"];
    if selector.is_null() {
        it.at("labelSelector").warn("a null labelSelector results in matching no pod");
        ["matchLabelKeys", "mismatchLabelKeys"]
            .iter()
            .for_each(|list| it.at(list).ban("needs a labelSelector"));
    }
    for key in it.at("matchLabelKeys").each() {
        key.must(!it["mismatchLabelKeys"].lists(key.text()), "is also among the mismatchLabelKeys");
        // A pod has by now been given one requirement for each key.
        let required = selector["matchExpressions"]
            .items()
            .iter()
            .filter(|it| it["key"] == *key.value)
            .count();
        let uses = required + usize::from(selector["matchLabels"][key.text()].is_string());
        key.must(uses < 2, "exists in both matchLabelKeys and labelSelector");
    }
}

fn toleration(it: &Place) {
    let (operator, exists) = (it.at("operator"), it["operator"] == "Exists");
    operator.must(exists || it["key"].is_string(), "must be Exists when `key` is empty");
    operator
        .must(!exists || it["value"].is_null(), "value must be empty when `operator` is 'Exists'");
    let is_timeless = it["tolerationSeconds"].is_null();
    it.at("effect").must(
        is_timeless || it["effect"] == "NoExecute",
        "must be 'NoExecute' when `tolerationSeconds` is set",
    );
}

/// Turns a new pod's `matchLabelKeys` into requirements on the values that its own labels have.
pub(super) fn expand_label_keys(pod: &mut Value) {
    const TERMS: [&str; 5] = [
        "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        "spec.affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm",
        "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        "spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm",
        "spec.topologySpreadConstraints",
    ];
    if pod["spec"]["affinity"].is_null() && pod["spec"]["topologySpreadConstraints"].is_null() {
        return;
    }
    let labels = pod["metadata"]["labels"].clone();
    let mut expand = |term: &mut Value| {
        for (list, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            for key in term[list].clone().items() {
                if let (Some(value), true) =
                    (labels.get(key.text()), term["labelSelector"].is_object())
                {
                    let requirement = json!({"key": key, "operator": operator, "values": [value]});
                    term.within("labelSelector.matchExpressions").push(requirement);
                }
            }
        }
    };
    TERMS.iter().for_each(|path| edit_each(pod, path, &mut expand));
}
