//! Webhook configurations and admission policies.

use serde_json::{Value, json};

use super::group::{Group, WITH_SPEC};
use crate::{
    api::{
        cel::{Declared, Yields, untyped},
        formats::{
            Format, IDENTIFIER, LABEL_VALUE, LETTER_LABEL, NOT_BLANK, NOT_EMPTY, PATH_SEGMENT,
            QUALIFIED, SUBDOMAIN, SUBDOMAIN_OR_EMPTY,
        },
        resource::{Generation, Strategy},
        validation::{Place, Rule, Rule::*},
    },
    json::{Json, edit_each},
};

const WEBHOOK_NAME: Format = Format(
    |it| SUBDOMAIN.allows(it) && it.matches('.').count() >= 2,
    "should be a domain with at least three segments separated by dots",
);
const URL: Format = Format(
    |it| {
        url::Url::parse(it).is_ok_and(|url| {
            it.starts_with("https://")
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none_or(str::is_empty)
        })
    },
    "must be an https URL with a host, and with no user, query or fragment",
);
const SERVICE_PATH: Format = Format(
    |it| {
        matches!(it, "" | "/")
            || it.strip_prefix('/').is_some_and(|it| {
                it.strip_suffix('/').unwrap_or(it).split('/').all(|it| SUBDOMAIN.allows(it))
            })
    },
    "must be '/' before each of some lowercase words",
);
const ONE_LINE: Format = Format(
    |it| NOT_BLANK.allows(it) && !it.trim().contains('\n'),
    "must be one line, and not blank",
);
const RESERVED: &str = "true false null in as break const continue else for function if import let loop package namespace return var void while";
const OF_A_REQUEST: [&str; 3] = ["object", "oldObject", "request"];

/// Where a webhook is, here and in a CRD.
pub(super) const CLIENT: &[Rule] = &[
    ExactlyOne("url service"),
    Is("url", URL),
    Is("service.path", SERVICE_PATH),
    Port("service.port"),
];

const CONFIGURATION: Strategy = Strategy {
    updates_need_version: true,
    strict_finalizers: false,
    defaults: default_selectors,
    ..WITH_SPEC
};

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.admissionregistration.v1",
    kinds: &[
        (
            "mutatingwebhookconfigurations validatingwebhookconfigurations",
            Strategy { generation: Generation::Of(&["webhooks"]), ..CONFIGURATION },
        ),
        ("validatingadmissionpolicies validatingadmissionpolicybindings", CONFIGURATION),
    ],
    types: &[
        (
            "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
            &[Unique("webhooks", &["name"])],
        ),
        (
            "MutatingWebhook ValidatingWebhook",
            &[
                Is("name", WEBHOOK_NAME),
                Among("sideEffects", &["None", "NoneOnDryRun"]),
                Between("timeoutSeconds", 1, 30),
                Among("reinvocationPolicy", &["Never", "IfNeeded"]),
                Also(|it| review_versions(&it.at("admissionReviewVersions"))),
                Also(|it| conditions(it, &untyped(OF_A_REQUEST))),
            ],
        ),
        ("WebhookClientConfig", CLIENT),
        (
            "RuleWithOperations NamedRuleWithOperations",
            &[
                Needs("operations apiGroups apiVersions resources"),
                Is("apiVersions resources", NOT_EMPTY),
                Among("scope", &["*", "Cluster", "Namespaced"]),
                Is("resourceNames", PATH_SEGMENT),
                Unique("resourceNames", &[]),
                Also(wildcards),
            ],
        ),
        ("MatchCondition", &[Is("name", QUALIFIED)]),
        (
            "ValidatingAdmissionPolicySpec",
            &[
                Needs("matchConstraints.resourceRules"),
                Longest("auditAnnotations", 20),
                Unique("auditAnnotations", &["key"]),
                Also(expressions),
            ],
        ),
        ("ParamKind", &[Needs("apiVersion kind"), Also(parameter_kind)]),
        (
            "Validation",
            &[
                Is("message", ONE_LINE),
                Among("reason", &["Forbidden", "Invalid", "RequestEntityTooLarge"]),
            ],
        ),
        (
            "Variable",
            &[
                Is("name", IDENTIFIER),
                Also(|it| {
                    it.at("name").must(
                        !RESERVED.split(' ').any(|word| it["name"] == word),
                        "is a reserved word",
                    )
                }),
            ],
        ),
        ("AuditAnnotation", &[Is("key", LABEL_VALUE), Longest("valueExpression", 5 * 1024)]),
        (
            "ValidatingAdmissionPolicyBindingSpec",
            &[
                Needs("policyName validationActions"),
                Is("policyName", SUBDOMAIN),
                Unique("validationActions", &[]),
                Also(|it| {
                    it.at("validationActions").must(
                        !["Deny", "Warn"]
                            .iter()
                            .all(|action| it["validationActions"].lists(action)),
                        "must not contain both Deny and Warn",
                    )
                }),
            ],
        ),
        (
            "ParamRef",
            &[
                Needs("parameterNotFoundAction"),
                ExactlyOne("name selector"),
                Is("name", PATH_SEGMENT),
                Among("parameterNotFoundAction", &["Allow", "Deny"]),
            ],
        ),
    ],
};

fn default_selectors(object: &mut Value) {
    for path in ["webhooks", "spec.matchConstraints", "spec.matchResources"] {
        edit_each(object, path, &mut |it| {
            ["namespaceSelector", "objectSelector"]
                .iter()
                .for_each(|field| it.fill(field, json!({})))
        });
    }
}

pub(super) fn review_versions(list: &Place) {
    list.is(LETTER_LABEL);
    list.unique(&[]);
    list.must(
        list.lists("v1") || list.lists("v1beta1"),
        "must include at least one of v1, v1beta1",
    );
}

pub(super) fn wildcard_stands_alone(list: &Place) {
    list.must(
        !list.lists("*") || list.items().len() == 1,
        "if '*' is present, must not specify other values",
    );
}

fn wildcards(rule: &Place) {
    ["operations", "apiGroups", "apiVersions"]
        .iter()
        .for_each(|list| wildcard_stands_alone(&rule.at(list)));
    let list = rule.at("resources");
    for (index, it) in list.each().enumerate() {
        let is_covered = match it.text().split_once('/') {
            Some((resource, part)) => list.items()[..index]
                .iter()
                .any(|it| *it == format!("{resource}/*") || *it == format!("*/{part}")),
            None => *it != "*" && list.items()[..index].iter().any(|it| it == "*"),
        };
        it.must(
            !is_covered && (list.items().len() == 1 || !list.lists("*/*")),
            "is already covered by a wildcard",
        );
    }
}

fn conditions(owner: &Place, names: &[Declared]) {
    let list = owner.at("matchConditions");
    list.longest(64);
    list.unique(&["name"]);
    list.each().for_each(|it| _ = it.at("expression").is_cel(names, Yields::Bool));
}

fn parameter_kind(it: &Place) {
    let (version, kind) = (it.at("apiVersion"), it.at("kind"));
    let (group, name) = version.text().split_once('/').unwrap_or(("", version.text()));
    version.must(
        SUBDOMAIN_OR_EMPTY.allows(group) && LETTER_LABEL.allows(name),
        "must be a group and a version",
    );
    kind.must(
        LETTER_LABEL.allows(&kind.text().to_lowercase()),
        "may have mixed case, but should otherwise be a DNS-1035 label",
    );
}

fn expressions(spec: &Place) {
    if spec["auditAnnotations"].is_null() {
        spec.at("validations").need();
    }
    let variables: Vec<_> = spec["variables"]
        .items()
        .iter()
        .map(|it| format!("variables.{}", it["name"].text()))
        .collect();
    let parameters = spec["paramKind"].is_object().then_some("params");
    let mut names = untyped(OF_A_REQUEST.into_iter().chain(["namespaceObject"]).chain(parameters));
    conditions(spec, &names);
    // Each can read only those before it.
    for (variable, name) in spec.at("variables").each().zip(&variables) {
        variable.at("expression").is_cel(&names, Yields::Anything);
        names.extend(untyped([name.as_str()]));
    }
    for it in spec.at("validations").each() {
        it.at("expression").is_cel(&names, Yields::Bool);
        it.at("messageExpression").is_cel(&names, Yields::Text);
    }
    spec.at("auditAnnotations")
        .each()
        .for_each(|it| _ = it.at("valueExpression").is_cel(&names, Yields::Text));
}
