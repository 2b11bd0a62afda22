//! Flow schemas and priority levels. They are stored, and slow no request.

use serde_json::Value;

use super::{
    admissionregistration::wildcard_stands_alone,
    group::{Group, WITH_SPEC},
};
use crate::{
    api::{
        formats::{Format, LABEL, SUBDOMAIN},
        resource::Strategy,
        validation::{Place, Rule::*},
    },
    json::{Json, edit_each},
};

const VERBS: &[&str] = &[
    "*",
    "get",
    "list",
    "create",
    "update",
    "delete",
    "deletecollection",
    "patch",
    "watch",
    "proxy",
];
const URL: Format = Format(
    |it| {
        it == "*"
            || (it.starts_with('/')
                && !it.contains(' ')
                && !it.contains("//")
                && !it.strip_suffix("/*").unwrap_or(it).contains('*'))
    },
    "must be '*', or a path that may end in '/*'",
);
const NAMESPACE: Format = Format(|it| it == "*" || LABEL.allows(it), LABEL.1);
const ACCOUNT: Format = Format(|it| it == "*" || SUBDOMAIN.allows(it), SUBDOMAIN.1);

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.flowcontrol.v1",
    kinds: &[
        ("flowschemas", WITH_SPEC),
        ("prioritylevelconfigurations", Strategy { defaults: default_level, ..WITH_SPEC }),
    ],
    types: &[
        (
            "FlowSchema",
            &[Also(|it| {
                it.at("spec.matchingPrecedence")
                    .between(if it["metadata"]["name"] == "exempt" { 1 } else { 2 }, 10000)
            })],
        ),
        ("FlowDistinguisherMethod", &[Among("type", &["ByNamespace", "ByUser"])]),
        ("PriorityLevelConfigurationReference", &[Is("name", SUBDOMAIN)]),
        (
            "PolicyRulesWithSubjects",
            &[Also(|it| {
                if it["resourceRules"].is_null() && it["nonResourceRules"].is_null() {
                    it.missing()
                }
            })],
        ),
        (
            "Subject",
            &[
                Among("kind", &["ServiceAccount", "User", "Group"]),
                Iff("serviceAccount", "kind", "ServiceAccount"),
                Iff("user", "kind", "User"),
                Iff("group", "kind", "Group"),
            ],
        ),
        ("ServiceAccountSubject", &[Is("name", ACCOUNT), Is("namespace", LABEL)]),
        (
            "ResourcePolicyRule NonResourcePolicyRule",
            &[
                Among("verbs", VERBS),
                Is("nonResourceURLs", URL),
                Is("namespaces", NAMESPACE),
                Also(|it| it.entries().for_each(|(list, _)| wildcard_stands_alone(&it.at(list)))),
            ],
        ),
        (
            "ResourcePolicyRule",
            &[Also(|it| {
                if it["clusterScope"] != true {
                    it.at("namespaces").need()
                }
            })],
        ),
        (
            "PriorityLevelConfiguration",
            &[Also(|it| {
                it.at("spec.type").among(&[if it["metadata"]["name"] == "exempt" {
                    "Exempt"
                } else {
                    "Limited"
                }])
            })],
        ),
        (
            "PriorityLevelConfigurationSpec",
            &[Iff("limited", "type", "Limited"), OnlyIf("exempt", "type", "Exempt")],
        ),
        (
            "LimitedPriorityLevelConfiguration ExemptPriorityLevelConfiguration",
            &[
                AtLeast("nominalConcurrencyShares borrowingLimitPercent", 0),
                Between("lendablePercent", 0, 100),
            ],
        ),
        ("LimitResponse", &[Among("type", &["Queue", "Reject"]), Iff("queuing", "type", "Queue")]),
        (
            "QueuingConfiguration",
            &[
                AtLeast("queueLengthLimit handSize", 1),
                Between("queues", 1, 10_000_000),
                Also(hand),
            ],
        ),
        (
            "FlowSchemaStatus PriorityLevelConfigurationStatus",
            &[
                Unique("conditions", &["type"]),
                Also(|it| it.at("conditions").each().for_each(|it| it.at("type").need())),
            ],
        ),
    ],
};

fn default_level(level: &mut Value) {
    edit_each(level, "spec.limited", &mut |it| it.fill("lendablePercent", 0));
}

fn hand(it: &Place) {
    let (size, queues) = (it.at("handSize"), it["queues"].int());
    size.must(size.int() <= queues, "should not be greater than queues");
    size.must(
        (queues as f64).log2() * size.int() as f64 <= 60.0,
        "needs more than 60 bits to deal",
    );
}
