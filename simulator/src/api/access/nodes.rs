//! The node authorizer: a kubelet reads its own Node, and what its pods refer to.

use serde_json::Value;

use super::rules::{Ask, CLUSTER_ROLES};
use crate::{api::store::Store, json::Json};

pub(super) fn allows(store: &Store, node: &str, ask: &Ask) -> bool {
    let reads = matches!(ask.verb, "get" | "list" | "watch");
    let fields: &[&str] = match (ask.group, ask.resource) {
        ("", "nodes") if reads => return ask.name == node,
        ("coordination.k8s.io", "leases") => {
            return ask.namespace == "kube-node-lease"
                && (ask.verb == "create" || ask.name == node);
        }
        ("", "secrets") => &["secret", "secretRef", "secretKeyRef", "imagePullSecrets"],
        ("", "configmaps") => &["configMap", "configMapRef", "configMapKeyRef"],
        _ => {
            let role = store.get(CLUSTER_ROLES, "", "system:node");
            return role
                .is_some_and(|it| it["rules"].items().iter().any(|rule| ask.is_allowed_by(rule)));
        }
    };
    reads
        && store
            .pods_on(node)
            .any(|pod| pod.namespace() == ask.namespace && refers(&pod["spec"], fields, ask.name))
}

fn refers(value: &Value, fields: &[&str], name: &str) -> bool {
    let names = |it: &Value| it["name"] == name || it["secretName"] == name;
    value.items().iter().any(|it| refers(it, fields, name))
        || value.entries().any(|(field, it)| {
            (fields.contains(&field.as_str()) && (names(it) || it.items().iter().any(names)))
                || refers(it, fields, name)
        })
}
