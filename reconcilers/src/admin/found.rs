//! What `init` and `plan` both need to know of a cluster: what routes its Services now, and what
//! the operator would know of Cilium's past.

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Secret},
};
use kube::{Api, Client, ResourceExt};
use reconvoy::{Error, Key, Result};
use serde_json::{Value, json};

use crate::{
    ClusterNetwork, SYSTEM,
    cilium::{
        CiliumSettings, Installation, Past, Profile,
        custody::{self, Custody},
        flux,
    },
    handover::NetworkSettings,
    kube_proxy,
    node_report::Placement,
    resource::NAME,
};

pub(super) struct Found {
    /// The `ClusterNetwork` that is there already.
    pub(super) network: Option<ClusterNetwork>,
    /// kube-proxy's DaemonSet, unless it is parked.
    pub(super) daemon_set: Option<DaemonSet>,
    /// A pod of some other kube-proxy.
    pub(super) other_proxy: Option<Key>,
}

pub(super) fn pod_spec(set: &DaemonSet) -> Value {
    json!(set.spec.as_ref().map(|it| &it.template.spec))
}

impl Found {
    pub(super) async fn read(client: &Client) -> Result<Self> {
        let network = match Api::all(client.clone()).get(NAME).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            network => Some(network?),
        };
        let daemon_set = Api::namespaced(client.clone(), SYSTEM).get_opt("kube-proxy").await?;
        Ok(Self {
            network,
            daemon_set: daemon_set
                .filter(|it| kube_proxy::placement_of(&pod_spec(it)) != Placement::Parked),
            other_proxy: kube_proxy::other_pod(client).await?,
        })
    }

    pub(super) fn has_kube_proxy(&self) -> bool {
        self.daemon_set.is_some() || self.other_proxy.is_some()
    }

    /// Cilium's settings and default profile, as the operator has them before any node has switched.
    pub(super) fn at_present(
        &self,
        cilium: &CiliumSettings,
        installation: &Installation,
    ) -> (CiliumSettings, Profile) {
        let (mut cilium, live) = (cilium.clone(), installation.config.as_ref());
        let default = match (self.has_kube_proxy(), live.map(|it| it.replaces())) {
            (true, Some(true)) => Profile::Overlap,
            (false, Some(true) | None) => return (cilium, Profile::Full),
            _ => Profile::Off,
        };
        cilium.hold_back_features(live);
        cilium.keeps_listeners = default == Profile::Overlap;
        (cilium, default)
    }

    pub(super) async fn past(&self, client: &Client, cilium: &CiliumSettings) -> Result<Past> {
        let name = format!("reconvoy.dev/state.{}", custody::RECORD);
        let record =
            self.network.as_ref().and_then(|it| it.annotations().get(&name)?.parse::<Value>().ok());
        let custody: Custody = record
            .and_then(|mut it| serde_json::from_value(it["value"].take()).ok())
            .unwrap_or_default();
        let mut past = Past {
            was_ours: custody.is_ours,
            was_interrupted: custody.is_interrupted,
            handed: None,
        };
        if let Some(key) = &cilium.config_map {
            let maps =
                Api::<ConfigMap>::namespaced(client.clone(), key.namespace().unwrap_or(SYSTEM));
            let map = maps.get_opt(key.name()).await?.unwrap_or_default();
            past.handed = flux::handed(&map, key, &cilium.version.to_string())?;
        }
        Ok(past)
    }
}

/// Adds the values of `valuesSecretRef` to the settings, and returns them.
pub(super) async fn add_secret_values(
    client: &Client,
    settings: &mut NetworkSettings,
) -> Result<Value> {
    let Some(key) = settings.cilium.as_ref().and_then(|it| it.secret.clone()) else {
        return Ok(json!({}));
    };
    let secrets = Api::<Secret>::namespaced(client.clone(), key.namespace().unwrap_or(SYSTEM));
    let secret = secrets.get_opt(key.name()).await?.unwrap_or_default();
    let bytes = secret.data.as_ref().and_then(|it| it.get("values.yaml")).ok_or_else(|| {
        Error::msg(format!("spec.cilium.valuesSecretRef: there is no Secret {key} with the key values.yaml; create it"))
    })?;
    settings
        .add_secret_values(&String::from_utf8_lossy(&bytes.0), &secret.uid().unwrap_or_default())
        .map_err(Error::other)
}
