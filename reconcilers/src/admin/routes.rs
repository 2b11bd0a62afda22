//! The proxy variables in force, for a whole cluster or in one container.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{ConfigMap, Pod, PodSpec, Secret},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
    core::Selector,
};
use reconvoy::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    ClusterNetwork,
    api::names::PROXY_ENV,
    proxy_env::{OpenShiftProxy, ProxyEnv, ProxySettings, Section},
    support::secrecy::redact,
};

/// A `ClusterNetwork`'s proxy settings, with made-up credentials. The client is needed only for
/// `from: OpenShift`.
///
/// # Errors
/// If the section is invalid, or OpenShift's `Proxy` cannot be read.
pub async fn proxy_settings(
    network: &ClusterNetwork,
    client: Option<&Client>,
) -> Result<ProxySettings> {
    let section = Section::from_spec(&network.spec).map_err(Error::other)?;
    let openshift = match client
        .map(|it| Api::<DynamicObject>::all_with(it.clone(), &OpenShiftProxy::resource()))
    {
        _ if !section.from_openshift => None,
        Some(proxies) => proxies.get_opt("cluster").await?,
        None => fail!("spec.proxy.from: the values are in the cluster, so ask without a file"),
    };
    let openshift = openshift.map(|it| serde_json::from_value(it.data)).transpose()?;
    section.preview(openshift.as_ref()).map_err(Error::other)
}

/// The proxy variables of one container, whoever set them, with credentials masked. `workload` is
/// `KIND/NAME`, and `container` may be left out if there is only one.
///
/// # Errors
/// If there is no such container, or something that it refers to cannot be read.
pub async fn container_variables(
    client: &Client,
    namespace: &str,
    workload: &str,
    container: Option<&str>,
) -> Result<BTreeMap<String, String>> {
    let spec = pod_spec(client, namespace, workload).await?;
    let all: Vec<_> = spec.containers.iter().chain(spec.init_containers.iter().flatten()).collect();
    let is_chosen = |name: &str| container.map_or(spec.containers.len() == 1, |it| it == name);
    let Some(chosen) = all.iter().find(|it| is_chosen(&it.name)) else {
        let names: Vec<_> = all.iter().map(|it| it.name.as_str()).collect();
        fail!("{workload}: choose a container from {}", names.join(", "))
    };
    let (maps, secrets) =
        (Api::namespaced(client.clone(), namespace), Api::namespaced(client.clone(), namespace));
    let config_map = async |name: &str| -> Result<_> {
        Ok(maps.get_opt(name).await?.and_then(|it: ConfigMap| it.data).unwrap_or_default())
    };
    let secret = async |name: &str| -> Result<BTreeMap<_, _>> {
        let data = secrets.get_opt(name).await?.and_then(|it: Secret| it.data).unwrap_or_default();
        Ok(data.into_iter().map(|(key, it)| (key, String::from_utf8_lossy(&it.0).into())).collect())
    };
    let is_proxy = |name: &str| name.to_lowercase().ends_with("_proxy");
    let mut variables = BTreeMap::new();
    for import in chosen.env_from.iter().flatten() {
        let data = match (&import.config_map_ref, &import.secret_ref) {
            (Some(reference), _) => config_map(&reference.name).await?,
            (_, Some(reference)) => secret(&reference.name).await?,
            _ => continue,
        };
        let prefix = import.prefix.as_deref().unwrap_or_default();
        variables.extend(data.into_iter().map(|(key, value)| (format!("{prefix}{key}"), value)));
    }
    for entry in chosen.env.iter().flatten().filter(|it| is_proxy(&it.name)) {
        let from = entry.value_from.clone().unwrap_or_default();
        let value = match (from.config_map_key_ref, from.secret_key_ref) {
            (Some(reference), _) => config_map(&reference.name).await?.remove(&reference.key),
            (_, Some(reference)) => secret(&reference.name).await?.remove(&reference.key),
            _ => entry.value.clone(),
        };
        variables.insert(entry.name.clone(), value.unwrap_or_default());
    }
    variables.retain(|name, _| is_proxy(name));
    Ok(variables.into_iter().map(|(name, value)| (name, redact(&value))).collect())
}

async fn pod_spec(client: &Client, namespace: &str, workload: &str) -> Result<PodSpec> {
    const KINDS: [(&str, &str, &str, &str); 6] = [
        ("apps", "Deployment", "deploy", "/spec/template/spec"),
        ("apps", "DaemonSet", "ds", "/spec/template/spec"),
        ("apps", "StatefulSet", "sts", "/spec/template/spec"),
        ("batch", "CronJob", "cj", "/spec/jobTemplate/spec/template/spec"),
        ("batch", "Job", "job", "/spec/template/spec"),
        ("", "Pod", "po", "/spec"),
    ];
    let (given, name) = workload.split_once('/').unwrap_or_default();
    let known = KINDS.iter().find(|(_, kind, short, _)| {
        given == *short || kind.eq_ignore_ascii_case(given.trim_end_matches('s'))
    });
    let Some((group, kind, _, pointer)) = known else {
        fail!("{workload:?} is not a workload; write it as deployment/NAME")
    };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    let objects = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let mut object = serde_json::to_value(objects.get(name).await?)?;
    // Under admission only a pod has it all.
    if let Some(pod) = oldest_pod(client, namespace, &object["spec"]["selector"]).await? {
        return Ok(pod);
    }
    ProxyEnv::new(PROXY_ENV).expand(&mut object)?;
    Ok(serde_json::from_value(object.pointer(pointer).cloned().unwrap_or_default())?)
}

/// It knows of the fewest Services.
async fn oldest_pod(client: &Client, namespace: &str, selector: &Value) -> Result<Option<PodSpec>> {
    let selector =
        LabelSelector::deserialize(selector).ok().and_then(|it| Selector::try_from(it).ok());
    let Some(selector) = selector else { return Ok(None) };
    let running = ListParams::default().labels_from(&selector).fields("status.phase=Running");
    let pods = Api::<Pod>::namespaced(client.clone(), namespace).list(&running).await?;
    let staying = pods.into_iter().filter(|it| it.metadata.deletion_timestamp.is_none());
    Ok(staying.min_by_key(|it| it.metadata.creation_timestamp.clone()).and_then(|it| it.spec))
}
