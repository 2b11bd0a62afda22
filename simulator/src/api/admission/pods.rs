//! What every new pod is given: a token, a priority, tolerations, and what its RuntimeClass says.

use serde_json::{Value, json};

use super::request::{Request, Verdict};
use crate::{
    api::{kinds::core::pod_spec::containers_mut, names},
    json::Json,
};

const PRIORITIES: &str = "priorityclasses.scheduling.k8s.io";
const TOKEN_VOLUME: &str = "kube-api-access-";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// It is off in a namespace that no controller has given a `default` account, as in envtest.
pub(super) fn mount_account(request: &Request, pod: &mut Value) -> Verdict {
    let (namespace, metadata) = (request.target.namespace, &pod["metadata"]);
    if request.old.is_some()
        || request.get("serviceaccounts", namespace, "default").is_none()
        || metadata["annotations"]["kubernetes.io/config.mirror"].is_string()
    {
        return Ok(());
    }
    // The real one is random. This one is the same in every run, so that end states can be compared.
    let suffix = names::suffix(xxhash_rust::xxh3::xxh3_64(request.name(Some(pod)).as_bytes()), 5);
    let spec = pod.field("spec");
    ["serviceAccountName", "serviceAccount"].iter().for_each(|field| spec.fill(field, "default"));
    let name = spec["serviceAccountName"].text();
    let account = request.get("serviceaccounts", namespace, name).ok_or_else(|| {
        format!(
            "error looking up service account {namespace}/{name}: serviceaccount {name:?} not found"
        )
    })?;
    spec.fill("imagePullSecrets", account["imagePullSecrets"].clone());
    if spec.get("automountServiceAccountToken").unwrap_or(&account["automountServiceAccountToken"])
        == false
    {
        return Ok(());
    }
    let existing = spec["volumes"]
        .items()
        .iter()
        .map(|it| it["name"].text())
        .find(|it| it.starts_with(TOKEN_VOLUME));
    let (has_volume, volume) = (
        existing.is_some(),
        existing.map_or_else(|| format!("{TOKEN_VOLUME}{suffix}"), String::from),
    );
    let mut is_needed = false;
    for container in containers_mut(spec) {
        if !container["volumeMounts"].items().iter().any(|it| it["mountPath"] == TOKEN_PATH) {
            container
                .field("volumeMounts")
                .push(json!({"name": volume, "readOnly": true, "mountPath": TOKEN_PATH}));
            is_needed = true;
        }
    }
    if is_needed && !has_volume {
        let namespace = json!({"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}});
        spec.field("volumes").push(json!({"name": volume, "projected": {"defaultMode": 0o644, "sources": [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [namespace]}},
        ]}}));
    }
    Ok(())
}

pub(super) fn set_priority(request: &Request, pod: &mut Value) -> Verdict {
    let spec = pod.field("spec");
    if let Some(old) = request.old {
        ["priority", "preemptionPolicy"]
            .iter()
            .for_each(|field| spec.fill(field, old["spec"][field].clone()));
        return Ok(());
    }
    let class = match spec["priorityClassName"].as_str() {
        Some(name) => Some(
            request
                .get(PRIORITIES, "", name)
                .ok_or_else(|| format!("no PriorityClass with name {name} was found"))?,
        ),
        None => request.list(PRIORITIES, "").find(|it| it["globalDefault"] == true),
    };
    spec.set("priorityClassName", class.map(|it| it.name()));
    let (priority, policy) = class.map_or((0, "PreemptLowerPriority"), |it| {
        (it["value"].int(), it["preemptionPolicy"].text())
    });
    for (field, value) in [("priority", json!(priority)), ("preemptionPolicy", json!(policy))] {
        spec.fill(field, value.clone());
        if spec[field] != value {
            return Err(format!(
                "{field} must not be provided in the pod's spec; its PriorityClass makes it {value}"
            ));
        }
    }
    Ok(())
}

pub(super) fn tolerate_outages(_: &Request, pod: &mut Value) -> Verdict {
    let spec = pod.field("spec");
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers = |it: &Value| {
            (it["key"].is_null() || it["key"] == key)
                && matches!(it["effect"].text(), "" | "NoExecute")
        };
        if !spec["tolerations"].items().iter().any(covers) {
            spec.field("tolerations").push(json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}));
        }
    }
    Ok(())
}

pub(super) fn apply_runtime_class(request: &Request, pod: &mut Value) -> Verdict {
    let spec = pod.field("spec");
    let class = match spec["runtimeClassName"].as_str() {
        _ if request.old.is_some() => return Ok(()),
        None => &Value::Null,
        Some(name) => {
            let class = request.get("runtimeclasses.node.k8s.io", "", name);
            class.ok_or_else(|| format!("pod rejected: RuntimeClass {name:?} not found"))?.json()
        }
    };
    let overhead = &class["overhead"]["podFixed"];
    spec.fill("overhead", overhead.clone());
    if spec["overhead"] != *overhead {
        return Err(
            "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead".into()
        );
    }
    for (key, value) in class["scheduling"]["nodeSelector"].entries() {
        spec.field("nodeSelector").fill(key, value.clone());
        if spec["nodeSelector"][key] != *value {
            return Err(format!("conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}"));
        }
    }
    if let Some(added) = class["scheduling"]["tolerations"].as_array() {
        let all = [spec["tolerations"].items(), added].concat();
        let is_needless = |(index, it): &(usize, &Value)| {
            all[..*index].contains(it)
                || all.iter().any(|other| other != *it && takes_in(other, it))
        };
        spec.set(
            "tolerations",
            all.iter()
                .enumerate()
                .filter(|it| !is_needless(it))
                .map(|it| it.1.clone())
                .collect::<Value>(),
        );
    }
    Ok(())
}

/// Whether one toleration tolerates all that another does.
fn takes_in(wide: &Value, narrow: &Value) -> bool {
    let is_open = |field: &str| wide[field].is_null() || wide[field] == narrow[field];
    let seconds = |it: &Value| it["tolerationSeconds"].as_i64().unwrap_or(i64::MAX);
    let takes_value = wide["operator"] == "Exists"
        || (narrow["operator"] != "Exists" && wide["value"] == narrow["value"]);
    is_open("key") && is_open("effect") && takes_value && seconds(wide) >= seconds(narrow)
}
