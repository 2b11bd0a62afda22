//! A `ClusterNetwork` that describes a live cluster, so that applying it changes nothing.

use ipnet::IpNet;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use reconvoy::Result;
use serde_json::{Value, json};

use super::{
    adoption::{self, Adoption},
    found::{Found, pod_spec},
};
use crate::{
    ClusterNetwork, SYSTEM,
    cilium::{Helm, Release, live_config, paths::set},
    config, kube_proxy,
    observe::add_on_manager,
    proxy_env::source::openshift_resource,
    resource::NAME,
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

/// The Helm release that the cluster's Cilium belongs to; named `cilium` if it belongs to none.
///
/// # Errors
/// If the cluster cannot be read.
pub async fn cilium_release(client: &Client) -> Result<Option<Release>> {
    let named = ListParams::default().fields(&format!("metadata.name={}", live_config::NAME));
    let mut maps = Api::<ConfigMap>::all(client.clone()).list_metadata(&named).await?.items;
    // Anyone can make a ConfigMap of that name, so one that Helm made goes first.
    let name = |map: &_| ResourceExt::annotations(map).get("meta.helm.sh/release-name").cloned();
    maps.sort_by_key(|map| (name(map).is_none(), map.namespace().as_deref() != Some(SYSTEM)));
    Ok(maps.first().map(|map| {
        Release::new(&map.namespace().unwrap_or_default(), name(map).as_deref().unwrap_or("cilium"))
    }))
}

pub(super) async fn yaml(client: &Client, name: &str, key: &str) -> Result<Value> {
    let map = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM).get_opt(name).await?;
    Ok(map.and_then(|map| serde_saphyr::from_str(map.data?.get(key)?).ok()).unwrap_or_default())
}

/// Null if there are none.
pub(super) fn ranges(list: &str) -> Value {
    let all = list.split([',', ' ']).filter_map(|it| it.parse::<IpNet>().ok());
    json!(
        Some(all.map(|it| it.trunc().to_string()).collect::<Vec<_>>()).filter(|it| !it.is_empty())
    )
}

/// Sets a field, unless that would make the spec invalid. Returns whether it did.
pub(super) fn try_set(spec: &mut Value, path: &str, value: Value) -> bool {
    let mut tried = spec.clone();
    set(&mut tried, path, value);
    let network = serde_json::from_value(tried.clone()).map(|it| ClusterNetwork::new(NAME, it));
    let is_valid = network.is_ok_and(|it| config::check(&it).is_ok());
    if is_valid {
        *spec = tried;
    }
    is_valid
}

/// Describes a live cluster. `chart` says where Cilium's chart comes from, if not from its makers.
///
/// Cilium is rendered with that chart and compared with what runs. Where no spec would leave it
/// unchanged, it is left out, and a note says why.
///
/// # Errors
/// If the cluster or Cilium's release cannot be read.
pub async fn describe(
    client: &Client,
    helm: &dyn Helm,
    chart: Option<&str>,
) -> Result<Description> {
    let (mut spec, mut notes, found) = (json!({}), Vec::new(), Found::read(client).await?);
    let networking = &yaml(client, "kubeadm-config", "ClusterConfiguration").await?["networking"];
    let listed = |field: &str| ranges(networking[field].as_str().unwrap_or_default());
    try_set(&mut spec, "serviceCIDRs", listed("serviceSubnet"));
    try_set(&mut spec, "podCIDRs", listed("podSubnet"));
    try_set(&mut spec, "clusterDomain", networking["dnsDomain"].clone());

    let mut replaces = None;
    match cilium_release(client).await? {
        None => notes.push("No Cilium was found. Add spec.cilium to install one, or cilium.external for a CNI of your own.".into()),
        Some(release) => match adoption::attempt(client, helm, &found, (&release, chart), &spec).await? {
            Adoption::LeftOut(why) => notes.extend(why),
            Adoption::Kept { spec: whole, notes: more, replaces: it } => {
                (spec, replaces) = (whole, Some(it));
                notes.extend(more);
            }
        },
    }
    describe_kube_proxy(client, &found, replaces, &mut spec, &mut notes).await?;
    let openshift = Api::<DynamicObject>::all_with(client.clone(), &openshift_resource())
        .get_opt("cluster")
        .await;
    if openshift.is_ok_and(|it| it.is_some()) {
        notes.push("To inject OpenShift's proxy, add proxy: {from: OpenShift}. That restarts the workloads which have opted in.".into());
    }
    if found.network.is_some() {
        notes.push("This cluster has a ClusterNetwork. Its proxy, kubelet and rollout sections are not repeated here.".into());
    }
    let manifest = json!({"apiVersion": "reconvoy.dev/v1alpha1", "kind": "ClusterNetwork", "metadata": {"name": NAME}, "spec": spec});
    Ok(Description { manifest, notes })
}

/// `replaces` is whether the Cilium in the spec replaces it. Unset fields keep what the cluster does.
async fn describe_kube_proxy(
    client: &Client,
    found: &Found,
    replaces: Option<bool>,
    spec: &mut Value,
    notes: &mut Vec<String>,
) -> Result<()> {
    let goal = found.network.as_ref().and_then(|it| it.spec.kube_proxy.as_ref()?.enabled);
    let enabled = match (found.has_kube_proxy(), replaces) {
        _ if goal.is_some() => goal,
        (false, Some(true)) => Some(false),
        (true, Some(true)) => {
            notes.push("kube-proxy and Cilium's replacement both run, and contend for the health ports. Set kubeProxy.enabled to keep one.".into());
            None
        }
        _ => found.daemon_set.as_ref().map(|_| true),
    };
    try_set(spec, "kubeProxy.enabled", json!(enabled));
    if let Some(pod) = &found.other_proxy {
        notes.push(format!("The pod {pod} is a kube-proxy outside the DaemonSet {}. It cannot be handed over or configured from here.", kube_proxy::KEY));
    }
    let Some(set) = &found.daemon_set else { return Ok(()) };
    if let Some(manager) = add_on_manager(set.labels()) {
        notes.push(format!(
            "kube-proxy belongs to {manager}. It cannot be handed over or configured from here."
        ));
    } else if kube_proxy::reads_our_file(&pod_spec(set)) && replaces != Some(true) {
        let mode = yaml(client, "kube-proxy", "config.conf").await?["mode"]
            .as_str()
            .map(str::to_uppercase);
        try_set(spec, "kubeProxy.mode", json!(mode));
    }
    Ok(())
}
