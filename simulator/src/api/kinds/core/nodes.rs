//! Nodes.

use serde_json::Value;

use super::{PACKAGE, is_one_per_family, resources};
use crate::{
    api::{
        formats::{CIDR, LABEL_VALUE, QUALIFIED},
        kinds::group::{Group, PLAIN},
        resource::Strategy,
        validation::{Place, Rule::*},
    },
    json::Json,
};

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[(
        "nodes",
        Strategy {
            created_with_status: true,
            selectable: &["spec.unschedulable"],
            gated: &["spec.configSource", "status.config"],
            renamed: |_| &[("spec.taints", "metadata.taints")],
            defaults,
            default_status: |it| it.fill("allocatable", it["capacity"].clone()),
            ..PLAIN
        },
    )],
    types: &[
        (
            "NodeSpec",
            &[
                Is("podCIDRs", CIDR),
                Unique("taints", &["key", "effect"]),
                Fixed("externalID"),
                Deprecated("externalID", "this field is deprecated, and is unused by Kubernetes"),
                Also(assignments),
            ],
        ),
        ("Taint", &[Is("key", QUALIFIED), Is("value", LABEL_VALUE)]),
        ("NodeStatus", &[Also(status)]),
    ],
};

fn defaults(node: &mut Value) {
    // Where the field and the list that took its place differ, the field wins.
    let spec = node.field("spec");
    spec.fill("podCIDR", spec["podCIDRs"][0].clone());
    if spec["podCIDR"] != spec["podCIDRs"][0] {
        spec.set("podCIDRs", vec![spec["podCIDR"].clone()]);
    }
}

fn assignments(spec: &Place) {
    let ranges = spec.at("podCIDRs");
    ranges.must(is_one_per_family(&ranges), "may specify no more than one CIDR for each IP family");
    for field in [ranges, spec.at("providerID")] {
        if !field.old.is_null() && field.has_changed() {
            field.forbidden("node updates may only set this where it is empty");
        }
    }
}

fn status(it: &Place) {
    for list in ["capacity", "allocatable"] {
        it.at(list).keyed().for_each(|(name, amount)| resources::amount(name, &amount));
    }
    if it.is_update {
        it.at("addresses").unique(&[]);
    }
}
