//! What an administrator asks of a live cluster. Nothing here writes.

mod adoption;
mod describe;
mod found;
mod helm_input;
mod manifests;
mod preview;
mod routes;
mod status;

use kube::{Api, Client};
use reconvoy::{Error, Result};

pub use self::{
    describe::{Description, cilium_release, describe},
    helm_input::HelmInput,
    manifests::Manifests,
    preview::{Change, Present, Preview, preview},
    routes::{container_variables, proxy_settings},
    status::{Status, operator_is_running},
};
use crate::{
    ClusterNetwork,
    handover::{NetworkSettings, drain, losses},
    resource::NAME,
};

/// The cluster's `ClusterNetwork`.
///
/// # Errors
/// If there is none, or it cannot be read.
pub async fn network(client: &Client) -> Result<ClusterNetwork> {
    let found = Api::<ClusterNetwork>::all(client.clone()).get_opt(NAME).await?;
    found.ok_or_else(|| {
        Error::msg("this cluster has no ClusterNetwork; `reconvoy init` prints one to start from")
    })
}

/// What stands in the way of a change of Service routing, and what may surprise.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hazards {
    /// What would stop working, and the pods that could not be evicted. The operator refuses these.
    pub refusals: Vec<String>,
    /// What no object shows.
    pub warnings: Vec<String>,
}

/// The hazards of this `ClusterNetwork` in this cluster, beyond those that it accepts.
///
/// # Errors
/// If the resource is invalid, or the cluster cannot be read.
pub async fn hazards(client: &Client, network: &ClusterNetwork) -> Result<Hazards> {
    let mut settings =
        NetworkSettings::from_spec(&network.spec, &mut Vec::new()).map_err(Error::other)?;
    // If that fails, the preview says so.
    found::add_secret_values(client, &mut settings).await.ok();
    let (found, mut hazards) = (found::Found::read(client).await?, Hazards::default());
    let goal = settings.kube_proxy.enabled;
    let has_kube_proxy = found.has_kube_proxy()
        || found.network.as_ref().is_some_and(|it| {
            it.status.as_ref().is_some_and(|it| it.kube_proxy_enabled == Some(true))
        });
    if let Some(cilium) = settings.cilium.as_ref().filter(|_| goal == Some(false) && has_kube_proxy)
    {
        hazards.refusals = losses::of_replacing(client, cilium, &settings.pace).await?;
        hazards.warnings.push(losses::UNSEEN.into());
    }
    let live_mode = describe::yaml(client, "kube-proxy", "config.conf").await?["mode"].take();
    let live_mode = live_mode.as_str().filter(|it| !it.is_empty()).unwrap_or("iptables");
    let changes_mode = has_kube_proxy
        && settings.kube_proxy.configuration["mode"].as_str().is_some_and(|it| it != live_mode);
    let is_managed = settings.cilium.is_some() || settings.external;
    if settings.pace.drain
        && (changes_mode || (is_managed && goal.is_some_and(|it| it != has_kube_proxy)))
    {
        hazards.refusals.extend(drain::obstacles(client, None, &settings.pace).await?);
    }
    Ok(hazards)
}
