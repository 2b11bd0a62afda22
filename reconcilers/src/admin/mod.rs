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
    status::Status,
};
use crate::{
    ClusterNetwork,
    handover::{NetworkSettings, preflight},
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

/// What in this cluster may stop working if this `ClusterNetwork` replaces kube-proxy.
///
/// # Errors
/// If the resource is invalid, or the cluster cannot be read.
pub async fn losses(client: &Client, network: &ClusterNetwork) -> Result<Vec<String>> {
    let settings =
        NetworkSettings::from_spec(&network.spec, &mut Vec::new()).map_err(Error::other)?;
    match settings.cilium.filter(|_| settings.kube_proxy.enabled == Some(false)) {
        Some(cilium) => preflight::losses(client, &cilium).await,
        None => Ok(Vec::new()),
    }
}
