//! Spelling the RBAC rules that each reconciler lists.

use k8s_openapi::api::rbac::v1::PolicyRule;

pub(crate) const READ: &str = "get list watch";

/// Resources, verbs and names are separated by spaces.
pub(crate) fn rule(group: &str, resources: &str, verbs: &str) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(words(resources)),
        verbs: words(verbs),
        ..PolicyRule::default()
    }
}

pub(crate) fn named(rule: PolicyRule, names: &str) -> PolicyRule {
    PolicyRule { resource_names: Some(words(names)), ..rule }
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}
