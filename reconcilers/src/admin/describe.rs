//! A `ClusterNetwork` that describes a live cluster, so that applying it changes nothing.

use k8s_openapi::api::{apps::v1::DaemonSet, core::v1::ConfigMap};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use reconvoy::Result;
use serde_json::{Value, json};

use crate::{
    SYSTEM,
    cilium::{
        Helm, Release, STAMP, Version,
        values::{self, OWNED, POOLS, at, set, text},
    },
    kube_proxy,
    node_report::Placement,
    proxy_env::source::openshift_resource,
    resource::NAME,
    secrecy::masked,
};

/// What [`describe`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The `ClusterNetwork`. It holds no secret.
    pub manifest: Value,
    /// What an administrator should know or do before applying it.
    pub notes: Vec<String>,
}

/// The Helm release that the cluster's Cilium belongs to.
///
/// # Errors
/// If the cluster cannot be read.
pub async fn cilium_release(client: &Client) -> Result<Option<Release>> {
    let maps = Api::<ConfigMap>::all(client.clone())
        .list_metadata(&ListParams::default().fields("metadata.name=cilium-config"))
        .await?;
    Ok(maps.iter().find_map(|map| {
        Some(Release::new(&map.namespace()?, map.annotations().get("meta.helm.sh/release-name")?))
    }))
}

async fn yaml(client: &Client, namespace: &str, name: &str, key: &str) -> Result<Value> {
    let map = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name).await?;
    Ok(map.and_then(|map| serde_saphyr::from_str(map.data?.get(key)?).ok()).unwrap_or_default())
}

fn ranges(list: &Value) -> Value {
    list.as_str()
        .filter(|it| !it.is_empty())
        .map(|it| it.split(',').map(str::trim).collect())
        .unwrap_or_default()
}

/// Describes a live cluster. `chart` says where Cilium's chart comes from, if not from its makers.
///
/// # Errors
/// If the cluster or Cilium's release cannot be read.
pub async fn describe(
    client: &Client,
    helm: &dyn Helm,
    chart: Option<&str>,
) -> Result<Description> {
    let (mut spec, mut notes) = (json!({}), Vec::new());
    let networking =
        &yaml(client, SYSTEM, "kubeadm-config", "ClusterConfiguration").await?["networking"];
    set(&mut spec, "podCIDRs", ranges(&networking["podSubnet"]));
    set(&mut spec, "serviceCIDRs", ranges(&networking["serviceSubnet"]));
    set(&mut spec, "clusterDomain", networking["dnsDomain"].clone());

    let daemon_set = Api::<DaemonSet>::namespaced(client.clone(), SYSTEM)
        .get_opt("kube-proxy")
        .await?
        .map(|it| json!(it.spec));
    let has_kube_proxy = daemon_set
        .is_some_and(|it| kube_proxy::placement_of(&it["template"]["spec"]) != Placement::Parked);
    let configuration = yaml(client, SYSTEM, "kube-proxy", "config.conf").await?;
    if has_kube_proxy {
        set(&mut spec, "kubeProxy.enabled", json!(true));
        set(
            &mut spec,
            "kubeProxy.mode",
            json!(
                configuration["mode"].as_str().filter(|it| !it.is_empty()).map(str::to_uppercase)
            ),
        );
    }

    let release = cilium_release(client).await?;
    let revision = match &release {
        Some(release) => helm.latest(release).await?,
        None => None,
    };
    match release.zip(revision) {
        Some((_, revision)) if !Version::parse(&revision.version).is_some_and(|it| it.is_supported()) => {
            notes.push(format!("Cilium {} is left out: only 1.15 to 1.19 can be managed.", revision.version));
        }
        Some((release, revision)) => {
            let agents = Api::<DaemonSet>::namespaced(client.clone(), &release.namespace).get_opt("cilium").await?;
            spec["cilium"] = json!({"version": revision.version, "helm": {"release": release.name, "namespace": release.namespace}});
            set(&mut spec, "cilium.helm.chart", json!(chart));
            describe_cilium(&mut spec, revision.values, &json!(agents), has_kube_proxy, &mut notes);
        }
        None => notes.push("No Helm release of Cilium was found. Add spec.cilium to install one, or cilium.external for a CNI of your own.".into()),
    }
    let openshift = Api::<DynamicObject>::all_with(client.clone(), &openshift_resource())
        .get_opt("cluster")
        .await;
    if openshift.is_ok_and(|it| it.is_some()) {
        notes.push("To inject OpenShift's proxy, add proxy: {from: OpenShift}. That restarts the workloads which have opted in.".into());
    }
    let manifest = json!({"apiVersion": "reconvoy.dev/v1alpha1", "kind": "ClusterNetwork", "metadata": {"name": NAME}, "spec": spec});
    Ok(Description { manifest, notes })
}

fn describe_cilium(
    spec: &mut Value,
    mut installed: Value,
    agents: &Value,
    has_kube_proxy: bool,
    notes: &mut Vec<String>,
) {
    // The pods have the endpoint that a value such as `auto` stood for.
    let env =
        agents["spec"]["template"]["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    let variable =
        |name: &str| env.clone().find(|it| it["name"] == name).and_then(|it| it["value"].as_str());
    match variable("KUBERNETES_SERVICE_HOST") {
        Some(host) => spec["apiServer"] = json!({"host": host, "port": variable("KUBERNETES_SERVICE_PORT").and_then(|it| it.parse().ok()).unwrap_or(6443)}),
        None => notes.push("Cilium reaches the API server through a Service. A handover needs spec.apiServer, which restarts each agent once.".into()),
    }
    if at(&installed, "ipam.mode").as_str().is_none_or(|mode| mode == "cluster-pool") {
        let pools: Vec<_> =
            POOLS.iter().flat_map(|pool| values::pool_ranges(at(&installed, pool))).collect();
        set(spec, "podCIDRs", json!(Some(pools).filter(|it| !it.is_empty())));
    }
    let replaces = matches!(text(&installed["kubeProxyReplacement"]).as_str(), "true" | "strict");
    if replaces {
        // With both running, setting it either way would start a handover.
        set(spec, "kubeProxy", json!((!has_kube_proxy).then(|| json!({"enabled": false}))));
    }
    let (healthz, is_ours) = (
        text(&installed["kubeProxyReplacementHealthzBindAddr"]),
        !installed["annotations"][STAMP].is_null(),
    );
    if (replaces && !has_kube_proxy) || !healthz.is_empty() {
        spec["cilium"]["healthzBindAddress"] = healthz.into();
    }
    if *at(&installed, "nodePort.enableHealthCheck") == false
        && !(is_ours && has_kube_proxy && replaces)
    {
        spec["cilium"]["nodePortHealthCheck"] = json!(false);
    }
    for key in
        ["rollOutCiliumPods", "waitForKubeProxy"].into_iter().filter(|key| installed[key] == true)
    {
        notes.push(format!("{key} has to be turned off, which restarts each agent once."));
    }
    OWNED.iter().for_each(|(key, _)| set(&mut installed, key, Value::Null));
    let (shown, mut secrets) = (masked(installed.clone()), Vec::new());
    let values = without_ours(&installed, &shown, "", &mut secrets);
    if !secrets.is_empty() {
        spec["cilium"]["valuesSecretRef"] =
            json!({"namespace": SYSTEM, "name": "cilium-secret-values"});
        notes.push(format!("These values are secret, and left out. Put them under the key values.yaml of the Secret in valuesSecretRef first: {}", secrets.join(", ")));
    }
    values.into_iter().for_each(|values| spec["cilium"]["values"] = values);
}

/// The values without our stamps, the secrets, and the maps that are empty without those.
fn without_ours(
    values: &Value,
    shown: &Value,
    path: &str,
    secrets: &mut Vec<String>,
) -> Option<Value> {
    let Some(fields) = values.as_object() else {
        secrets.extend((values != shown).then(|| path.trim_start_matches('.').to_owned()));
        return (values == shown && !path.is_empty()).then(|| values.clone());
    };
    let kept = fields.iter().filter(|(name, _)| *name != STAMP).filter_map(|(name, it)| {
        Some((name.clone(), without_ours(it, &shown[name], &format!("{path}.{name}"), secrets)?))
    });
    Some(kept.collect::<Value>()).filter(|it| *it != json!({}))
}
