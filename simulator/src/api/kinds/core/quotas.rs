//! ResourceQuotas and LimitRanges.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    PACKAGE,
    resources::{self, ANY_RESOURCE, CONTAINER_RESOURCE, QUOTA_RESOURCE},
};
use crate::{
    api::{
        formats::QUALIFIED,
        kinds::group::{Group, PLAIN},
        resource::Strategy,
        schema::quantity,
        validation::{Place, Rule::*, metadata},
    },
    json::{Json, edit_each},
};

const OPPOSITES: [[&str; 2]; 2] =
    [["BestEffort", "NotBestEffort"], ["Terminating", "NotTerminating"]];
const BOUNDS: [&str; 4] = ["min", "defaultRequest", "default", "max"];

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[
        ("resourcequotas", Strategy { returns_deleted: true, ..PLAIN }),
        (
            "limitranges",
            Strategy {
                created_by_update: true,
                defaults: default_limits,
                prepare: |it, _| {
                    let uid = it["metadata"]["uid"].clone();
                    it.field("metadata").fill("name", uid)
                },
                ..PLAIN
            },
        ),
    ],
    types: &[
        ("ResourceQuotaSpec", &[Also(|it| amounts(&it.at("hard"))), Also(scopes)]),
        (
            "ResourceQuotaStatus",
            &[Also(|it| ["hard", "used"].iter().for_each(|list| amounts(&it.at(list))))],
        ),
        (
            "ScopedResourceSelectorRequirement",
            &[Also(metadata::requirement_values), Also(scope_operator)],
        ),
        ("LimitRangeSpec", &[Lax("limits"), Unique("limits", &["type"])]),
        ("LimitRangeItem", &[Is("type", QUALIFIED), Also(limit)]),
    ],
};

fn amounts(list: &Place) {
    for (name, it) in list.keyed() {
        it.holding(&json!(name)).is(QUOTA_RESOURCE);
        resources::amount(name, &it);
    }
}

fn scopes(spec: &Place) {
    let (plain, selector) = (spec.at("scopes"), spec.at("scopeSelector.matchExpressions"));
    let selected: Vec<_> = selector.items().iter().map(|it| it["scopeName"].text()).collect();
    for (list, names) in
        [(plain, plain.items().iter().map(Json::text).collect()), (selector, selected)]
    {
        list.must(
            !OPPOSITES.iter().any(|pair| pair.iter().all(|it| names.contains(it))),
            "conflicting scopes",
        );
        let fits = |scope: &str, name: &str| match scope {
            _ if name.contains('/') => true,
            "BestEffort" => name == "pods",
            "VolumeAttributesClass" => {
                name == "persistentvolumeclaims" || name == "requests.storage"
            }
            _ => name == "pods" || name.ends_with("cpu") || name.ends_with("memory"),
        };
        let all_fit =
            names.iter().all(|scope| spec["hard"].entries().all(|(name, _)| fits(scope, name)));
        list.must(all_fit, "unsupported scope applied to resource");
    }
    let [new, old] = [plain.value, plain.old]
        .map(|it| it.items().iter().map(Json::text).collect::<BTreeSet<_>>());
    plain.must(!spec.is_update || new == old, "field is immutable");
}

fn scope_operator(it: &Place) {
    if !matches!(it["scopeName"].text(), "PriorityClass" | "VolumeAttributesClass") {
        it.at("operator").among(&["Exists"]);
    }
}

fn default_limits(range: &mut Value) {
    edit_each(range, "spec.limits", &mut |limit| {
        let copies = [("max", "default"), ("default", "defaultRequest"), ("min", "defaultRequest")];
        for (from, to) in
            copies.into_iter().filter(|_| limit["type"] == "Container").collect::<Vec<_>>()
        {
            for (name, amount) in limit[from].clone().entries() {
                limit.field(to).fill(name, amount.clone());
            }
        }
    });
}

fn limit(it: &Place) {
    let kind = it["type"].text();
    let is_known =
        matches!(kind, "Pod" | "Container" | "PersistentVolumeClaim") || kind.contains('/');
    it.at("type").must(is_known, "must be a standard limit type or fully qualified");
    let format =
        if matches!(kind, "Pod" | "Container") { CONTAINER_RESOURCE } else { ANY_RESOURCE };
    BOUNDS.iter().chain(&["maxLimitRequestRatio"]).for_each(|list| it.at(list).keys_are(format));
    if kind == "Pod" {
        ["default", "defaultRequest"]
            .iter()
            .for_each(|list| it.at(list).ban("may not be specified when `type` is 'Pod'"));
    }
    if kind == "PersistentVolumeClaim"
        && it["min"]["storage"].is_null()
        && it["max"]["storage"].is_null()
    {
        it.at("limits").missing();
    }
    let amount = |list: &str, name: &str| quantity::nanos(it[list][name].text());
    for (index, lower) in BOUNDS.iter().enumerate() {
        for (name, own) in it.at(lower).keyed() {
            for higher in BOUNDS[index + 1..].iter().filter(|list| amount(list, name).is_some()) {
                own.must(
                    own.amount() <= amount(higher, name),
                    &format!("is greater than {higher}"),
                );
            }
        }
    }
    for (name, request) in
        it.at("defaultRequest").keyed().filter(|(name, _)| !resources::can_overcommit(name))
    {
        request.must(
            amount("default", name).is_none_or(|it| Some(it) == request.amount()),
            "must equal the default limit",
        );
    }
    for (name, ratio) in it.at("maxLimitRequestRatio").keyed() {
        ratio.at_least(1);
        let widest = amount("max", name)
            .zip(amount("min", name))
            .map(|(most, least)| most as f64 / least as f64);
        let wanted = ratio.amount().unwrap_or_default() as f64 / quantity::NANOS as f64;
        ratio.must(widest.is_none_or(|it| wanted <= it || it.is_nan()), "is greater than max/min");
    }
}
