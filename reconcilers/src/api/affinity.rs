//! The affinity by which kube-proxy's DaemonSet is kept off nodes.

use serde_json::{Value, json};

use super::names::KUBE_PROXY_LABEL;
use crate::{
    model::{Admission, Placement},
    support::paths::items,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn terms(pod_spec: &Value) -> Vec<Value> {
    let terms = pod_spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array();
    terms.cloned().unwrap_or_else(|| vec![json!({})])
}

/// A parked DaemonSet wants a label that a node has only when it has had to go back.
fn requirement(placement: Placement) -> Value {
    let (operator, value): (_, &str) = match placement {
        Placement::Parked => ("In", Admission::Wanted.into()),
        _ => ("NotIn", Admission::Excluded.into()),
    };
    json!({"key": KUBE_PROXY_LABEL, "operator": operator, "values": [value]})
}

pub(crate) fn placement_of(pod_spec: &Value) -> Placement {
    // Terms are alternatives, so a requirement counts only if every one of them has it.
    let holds = |placement: &Placement| {
        let wanted = requirement(*placement);
        terms(pod_spec).iter().all(|term| items(&term["matchExpressions"]).contains(&wanted))
    };
    [Placement::Parked, Placement::Steerable]
        .into_iter()
        .find(holds)
        .unwrap_or(Placement::Everywhere)
}

/// Gives a pod spec our requirement, and keeps its own.
pub(crate) fn place(pod_spec: &mut Value, placement: Placement) {
    let mut terms = terms(pod_spec);
    for term in &mut terms {
        let theirs =
            items(&term["matchExpressions"]).iter().filter(|it| it["key"] != KUBE_PROXY_LABEL);
        term["matchExpressions"] = theirs.cloned().chain([requirement(placement)]).collect();
    }
    let affinity = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}});
    json_patch::merge(pod_spec, &json!({"affinity": affinity}));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_existing_term_gets_the_requirement_and_keeps_its_own() {
        let own = |arch: &str| json!({"key": "arch", "operator": "In", "values": [arch]});
        let terms =
            json!([{"matchExpressions": [own("amd64")]}, {"matchExpressions": [own("arm64")]}]);
        let mut pod_spec =
            json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
        place(&mut pod_spec, Placement::Steerable);
        place(&mut pod_spec, Placement::Parked);
        let expected = ["amd64", "arm64"]
            .map(|arch| json!({"matchExpressions": [own(arch), requirement(Placement::Parked)]}));
        assert_eq!(super::terms(&pod_spec), expected);
    }
}
