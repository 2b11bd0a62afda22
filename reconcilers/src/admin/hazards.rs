//! What a change of Service routing would break.

use kube::Client;
use reconvoy::{Error, Result};

use super::found::{self, Found};
use crate::{
    ClusterNetwork,
    api::proxy_config::{FILE, mode},
    observe::{losses, occupants},
    spec::NetworkSettings,
};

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
    let mut settings = NetworkSettings::from_spec(&network.spec).map_err(Error::other)?;
    // If that fails, the preview says so.
    found::add_secret_values(client, &mut settings).await.ok();
    let NetworkSettings { kube_proxy, cilium, external, pace, .. } = &settings;
    let (found, mut hazards) = (Found::read(client).await?, Hazards::default());
    let reported = found.network.as_ref().and_then(|it| it.status.as_ref()?.kube_proxy_enabled);
    let runs = found.has_kube_proxy() || reported == Some(true);
    let switches = (cilium.is_some() || *external) && kube_proxy.enabled == Some(!runs);
    if let Some(cilium) = cilium.as_ref().filter(|_| switches && runs) {
        hazards.refusals = losses::of_replacing(client, cilium, pace).await?;
        hazards.warnings.push(losses::UNSEEN.into());
    }
    let live = found::yaml(client, "kube-proxy", FILE).await?;
    let changes_mode =
        runs && kube_proxy.mode.is_some() && mode(&kube_proxy.configuration) != mode(&live);
    if pace.drain && (changes_mode || switches) {
        hazards.refusals.extend(occupants::obstacles(client, None, pace).await?);
    }
    Ok(hazards)
}
