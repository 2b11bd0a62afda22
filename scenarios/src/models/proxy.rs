//! Pods that need the outside world. They crash with a proxy that does not exist, or if the proxy is
//! in the way to the host that they name in `NEEDS_DIRECTLY`.

use base64::{Engine, prelude::BASE64_STANDARD};
use reconvoy_sim::{ApiError, Model, Object, PodStart, World};
use serde_json::{Value, json};

use super::items;

pub(crate) struct ProxyClients;

pub(crate) fn secret_text(world: &World, namespace: &str, name: &str, key: &str) -> Option<String> {
    let encoded = world.get("secrets", namespace, name)?["data"][key].as_str()?;
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

/// The value that a container's process sees.
pub(crate) fn variable(
    world: &World,
    namespace: &str,
    container: &Value,
    name: &str,
) -> Option<String> {
    let entry = items(&container["env"]).iter().rfind(|it| it["name"] == name)?;
    let reference = &entry["valueFrom"]["secretKeyRef"];
    match (reference["name"].as_str(), reference["key"].as_str()) {
        (Some(secret), Some(key)) => secret_text(world, namespace, secret, key),
        _ => Some(entry["value"].as_str().unwrap_or_default().replace("$$", "$")),
    }
}

/// A `NO_PROXY` up to the entry at which the names of Services and nodes begin.
pub(crate) fn without_local_names(list: &str) -> &str {
    list.rsplit_once(".invalid,").and_then(|it| it.0.rsplit_once(',')).map_or(list, |it| it.0)
}

impl Model for ProxyClients {
    fn start_pod(&self, world: &mut World, pod: &Object) -> Option<PodStart> {
        let fails = |container| {
            let get = |name| variable(world, pod.namespace(), container, name);
            let list = get("NO_PROXY").unwrap_or_default();
            let is_proxied = |host: String| !list.split(',').any(|it| host.ends_with(it));
            get("HTTPS_PROXY").is_some_and(|url| {
                url.contains("//typo.") || get("NEEDS_DIRECTLY").is_some_and(is_proxied)
            })
        };
        items(&pod["spec"]["containers"]).iter().any(fails).then_some(PodStart::Crashes)
    }
}

/// One last pass of cluster-capi-operator's injector. It forces an apply that names every container
/// of every workload, and gives the opted-in ones the status of the `Proxy` in upper case.
pub(crate) fn inject_as_capi(world: &mut World) -> Result<(), ApiError> {
    let status = world
        .get("proxies.config.openshift.io", "", "cluster")
        .map(|it| it["status"].clone())
        .unwrap_or_default();
    let names =
        [("HTTP_PROXY", "httpProxy"), ("HTTPS_PROXY", "httpsProxy"), ("NO_PROXY", "noProxy")];
    let set = names.iter().filter(|(_, field)| status[field].is_string());
    let env: Vec<_> =
        set.map(|(name, field)| json!({"name": name, "value": status[field]})).collect();
    let kinds = ["deployments.apps", "daemonsets.apps", "statefulsets.apps"];
    for workload in
        kinds.iter().flat_map(|kind| world.list(kind, "default")).cloned().collect::<Vec<_>>()
    {
        let template = &workload["spec"]["template"];
        let list = template["metadata"]["annotations"]["capi-operator.openshift.io/inject-proxy"]
            .as_str()
            .unwrap_or_default();
        let containers = items(&template["spec"]["containers"]).iter().map(|it| {
            let opted_in = list.split(',').any(|name| it["name"] == name.trim());
            json!({"name": it["name"], "env": if opted_in { &env[..] } else { &[] }})
        });
        world.write_as("capi-operator.openshift.io/proxy").apply(json!({
            "apiVersion": "apps/v1", "kind": workload["kind"],
            "metadata": {"name": workload.name(), "namespace": "default"},
            "spec": {"template": {"spec": {"containers": containers.collect::<Value>()}}},
        }))?;
    }
    Ok(())
}

/// `kubectl rollout undo deployment/web`, to the revision before the last.
pub(crate) fn undo_web(world: &mut World) -> Result<(), ApiError> {
    let Some(web) = world.get("deployments.apps", "default", "web").cloned() else { return Ok(()) };
    let revision = |set: &&std::sync::Arc<Object>| {
        set.annotation("deployment.kubernetes.io/revision").and_then(|it| it.parse::<u32>().ok())
    };
    let mut revisions: Vec<_> = world.owned_by(&web).collect();
    revisions.sort_by_key(revision);
    let Some(mut template) = revisions.iter().nth_back(1).map(|it| it["spec"]["template"].clone())
    else {
        return Ok(());
    };
    json_patch::merge(&mut template, &json!({"metadata": {"labels": {"pod-template-hash": null}}}));
    let mut undone = web.json().clone();
    undone["spec"]["template"] = template;
    world.write_as("kubectl-rollout").replace(undone).map(drop)
}
