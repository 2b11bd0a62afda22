//! Roles and their bindings.

use serde_json::Value;

use super::group::{Group, PLAIN};
use crate::{
    api::{
        formats::{PATH_SEGMENT, SUBDOMAIN},
        resource::Strategy,
        validation::{Place, Rule::*},
    },
    json::Json,
};

const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.rbac.v1",
    kinds: &[
        ("roles clusterroles", Strategy { name: PATH_SEGMENT, created_by_update: true, ..PLAIN }),
        (
            "rolebindings clusterrolebindings",
            Strategy {
                name: PATH_SEGMENT,
                created_by_update: true,
                defaults: default_subjects,
                ..PLAIN
            },
        ),
    ],
    types: &[
        ("PolicyRule", &[Also(rule)]),
        ("AggregationRule", &[Needs("clusterRoleSelectors")]),
        ("RoleBinding ClusterRoleBinding", &[Fixed("roleRef")]),
        ("ClusterRoleBinding", &[Among("roleRef.kind", &["ClusterRole"])]),
        (
            "RoleRef",
            &[
                Among("apiGroup", &[RBAC]),
                Among("kind", &["Role", "ClusterRole"]),
                Is("name", PATH_SEGMENT),
            ],
        ),
        ("Subject", &[Among("kind", &["ServiceAccount", "User", "Group"]), Also(subject)]),
    ],
};

fn default_subjects(binding: &mut Value) {
    for subject in binding.get_mut("subjects").into_iter().flat_map(Json::items_mut) {
        if subject["kind"] != "ServiceAccount" {
            subject.fill("apiGroup", RBAC);
        }
    }
}

fn rule(it: &Place) {
    let urls = it.at("nonResourceURLs");
    if urls.is_null() {
        return ["apiGroups", "resources"].iter().for_each(|field| it.at(field).need());
    }
    urls.must(
        it.object["kind"] == "ClusterRole",
        "namespaced rules cannot apply to non-resource URLs",
    );
    let is_alone =
        ["apiGroups", "resources", "resourceNames"].iter().all(|field| it[field].is_null());
    urls.must(is_alone, "rules cannot apply to both regular resources and non-resource URLs");
}

fn subject(it: &Place) {
    if it["kind"] != "ServiceAccount" {
        return it.at("apiGroup").among(&[RBAC]);
    }
    it.at("name").is(SUBDOMAIN);
    it.at("apiGroup").among(&[""]);
    if it.object["kind"] == "ClusterRoleBinding" {
        it.at("namespace").need();
    }
}
