//! Reading workloads, and the proxy that they should have.

use std::sync::Arc;

use reconvoy_sim::{Object, Selector, World};
use serde_json::Value;

use crate::models::{items, proxy::secret_text, spec};

pub(super) const WORKLOADS: [&str; 4] =
    ["deployments.apps", "daemonsets.apps", "statefulsets.apps", "cronjobs.batch"];

pub(super) fn label(workload: &Object) -> String {
    let kind = workload["kind"].as_str().unwrap_or_default();
    format!("{kind} {}/{}", workload.namespace(), workload.name())
}

pub(super) fn template(workload: &Object) -> &Value {
    let spec = &workload["spec"];
    spec.get("jobTemplate").map_or(spec, |job| &job["spec"]).get("template").unwrap_or(&Value::Null)
}

/// All in its template that bears on what its pods get.
pub(super) fn for_pods(workload: &Object) -> [&Value; 2] {
    [
        &template(workload)["spec"],
        &template(workload)["metadata"]["annotations"]["reconvoy.dev/proxy-env.pods"],
    ]
}

pub(super) fn containers(pod_spec: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers"].into_iter().flat_map(|list| items(&pod_spec[list]))
}

pub(super) fn entries(workload: &Object) -> Vec<(Value, Value)> {
    let all = containers(&template(workload)["spec"]);
    all.flat_map(|it| items(&it["env"]).iter().map(|entry| (it["name"].clone(), entry.clone())))
        .collect()
}

pub(super) fn opted_in(workload: &Object) -> Vec<&str> {
    let annotations = [&workload["metadata"], &template(workload)["metadata"]]
        .into_iter()
        .filter_map(|it| it["annotations"].as_object());
    let lists = annotations.flatten().filter(|(key, _)| key.ends_with("/inject-proxy"));
    lists
        .filter_map(|(_, list)| list.as_str())
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .collect()
}

pub(super) fn is_healthy(workload: &Object) -> bool {
    let count = |name: &str| workload["status"][name].as_i64().unwrap_or(0);
    let counts = match workload["spec"]["replicas"].as_i64() {
        Some(wanted) => {
            [wanted, count("replicas"), count("updatedReplicas"), count("availableReplicas")]
        }
        None => [
            "desiredNumberScheduled",
            "desiredNumberScheduled",
            "updatedNumberScheduled",
            "numberAvailable",
        ]
        .map(count),
    };
    workload["metadata"]["generation"] == count("observedGeneration") && counts == [counts[0]; 4]
}

pub(super) fn may_have_credentials(world: &World, namespace: &str) -> bool {
    let selector = &spec(world)["proxy"]["credentialNamespaces"];
    let labels = world.get("namespaces", "", namespace).map(|it| &it["metadata"]["labels"]);
    !selector.is_null()
        && labels.is_some_and(|labels| Selector::from_json(selector).matches(labels))
}

/// What `HTTPS_PROXY` should be in a namespace.
pub(super) fn wanted(world: &World, namespace: &str) -> Option<String> {
    let section = &spec(world)["proxy"];
    let openshift = world
        .get("proxies.config.openshift.io", "", "cluster")
        .filter(|_| section["from"].is_string());
    let url = openshift.map_or(section, |it| &it["status"])["httpsProxy"].as_str()?;
    let secret = section["credentialsSecretRef"]["name"]
        .as_str()
        .filter(|_| may_have_credentials(world, namespace));
    let login = secret.and_then(|name| {
        secret_text(world, "kube-system", name, "username").zip(secret_text(
            world,
            "kube-system",
            name,
            "password",
        ))
    });
    Some(login.map_or(url.into(), |(user, password)| {
        url.replace("://", &format!("://{user}:{password}@"))
    }))
}

pub(super) fn workload_of<'a>(world: &'a World, pod: &'a Object) -> Option<&'a Arc<Object>> {
    let selects = |it: &&Arc<Object>| {
        let selector = &it["spec"]["selector"];
        selector.is_object() && Selector::from_json(selector).matches(&pod["metadata"]["labels"])
    };
    WORKLOADS.iter().flat_map(|kind| world.list(kind, pod.namespace())).find(selects)
}

pub(super) fn is_admitting(world: &World) -> bool {
    let has_webhook = || {
        world
            .get("mutatingwebhookconfigurations.admissionregistration.k8s.io", "", "reconvoy")
            .is_some()
    };
    spec(world)["proxy"]["write"].as_str().map_or_else(has_webhook, |it| it == "Admission")
}
