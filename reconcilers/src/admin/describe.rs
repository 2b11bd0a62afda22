//! A `ClusterNetwork` that describes a live cluster, so that applying it changes nothing.

use kube::{Api, Client, ResourceExt, api::DynamicObject};
use reconvoy::Result;
use serde_json::{Value, json};

use super::{
    adoption,
    draft::Draft,
    found::{Found, cilium_release, pod_spec, yaml},
};
use crate::{
    api::{names::KUBE_PROXY, proxy_config, resource::NAME},
    cilium::Helm,
    observe::add_on_manager,
    proxy_env::OpenShiftProxy,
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
    let (mut draft, found) = (Draft::default(), Found::read(client).await?);
    let networking = &yaml(client, "kubeadm-config", "ClusterConfiguration").await?["networking"];
    draft.try_ranges("serviceCIDRs", networking["serviceSubnet"].as_str().unwrap_or_default());
    draft.try_ranges("podCIDRs", networking["podSubnet"].as_str().unwrap_or_default());
    draft.try_set("clusterDomain", networking["dnsDomain"].clone());
    match cilium_release(client).await? {
None => draft.note("No Cilium was found. Add spec.cilium to install one, or cilium.external for a CNI of your own."),
Some(release) => match adoption::attempt(client, helm, &found, (&release, chart), draft.clone()).await? {
Ok(with_cilium) => draft = with_cilium,
Err(why) => draft.notes.extend(why),
},
}
    describe_kube_proxy(client, &found, &mut draft).await?;
    let openshift = Api::<DynamicObject>::all_with(client.clone(), &OpenShiftProxy::resource());
    if let Ok(Some(_)) = openshift.get_opt("cluster").await {
        draft.note("To inject OpenShift's proxy, add proxy: {from: OpenShift}. That restarts the workloads which have opted in.");
    }
    if found.network.is_some() {
        draft.note("This cluster has a ClusterNetwork. Its proxy, kubelet and rollout sections are not repeated here.");
    }
    let manifest = json!({"apiVersion": "reconvoy.dev/v1alpha1", "kind": "ClusterNetwork", "metadata": {"name": NAME}, "spec": draft.spec});
    Ok(Description { manifest, notes: draft.notes })
}

/// Unset fields keep what the cluster does.
async fn describe_kube_proxy(client: &Client, found: &Found, draft: &mut Draft) -> Result<()> {
    let enabled = match (found.goal(), draft.replaces, found.has_kube_proxy()) {
        (Some(goal), ..) => Some(goal),
        (_, true, false) => Some(false),
        (_, true, true) => {
            draft.note("kube-proxy and Cilium's replacement both run, and contend for the health ports. Set kubeProxy.enabled to keep one.");
            None
        }
        _ => found.daemon_set.as_ref().map(|_| true),
    };
    draft.try_set("kubeProxy.enabled", json!(enabled));
    let limit = "It cannot be handed over or configured from here.";
    if let Some(pod) = &found.other_proxy {
        draft.note(format!(
            "The pod {pod} is a kube-proxy outside the DaemonSet {KUBE_PROXY}. {limit}"
        ));
    }
    let Some(set) = &found.daemon_set else { return Ok(()) };
    if let Some(manager) = add_on_manager(set.labels()) {
        draft.note(format!("kube-proxy belongs to {manager}. {limit}"));
    } else if proxy_config::is_read(&pod_spec(set)) && !draft.replaces {
        let live = yaml(client, "kube-proxy", proxy_config::FILE).await?;
        draft.try_set("kubeProxy.mode", json!(live["mode"].as_str().map(str::to_uppercase)));
    }
    Ok(())
}
