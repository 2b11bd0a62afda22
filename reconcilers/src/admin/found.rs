//! What `init` and `plan` both need to know of a cluster: what routes its Services now, and what
//! the operator would know of Cilium's past.

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Secret},
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use reconvoy::{Error, Key, Result};
use serde_json::{Value, json};

use crate::{
    ClusterNetwork,
    api::{Custody, LiveConfig, affinity::placement_of, names::SYSTEM, resource::NAME},
    cilium::{Installation, Past, Release},
    model::{Placement, Profile},
    observe::kube_proxy::other_pod,
    spec::{CiliumSettings, NetworkSettings},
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
        let set = Api::namespaced(client.clone(), SYSTEM).get_opt("kube-proxy").await?;
        let daemon_set = set.filter(|it| placement_of(&pod_spec(it)) != Placement::Parked);
        Ok(Self { network, daemon_set, other_proxy: other_pod(client).await? })
    }

    pub(super) fn has_kube_proxy(&self) -> bool {
        self.daemon_set.is_some() || self.other_proxy.is_some()
    }

    pub(super) fn goal(&self) -> Option<bool> {
        self.network.as_ref()?.spec.kube_proxy.as_ref()?.enabled
    }

    /// Cilium's settings and default profile, as the operator has them before any node has switched.
    pub(super) fn at_present(
        &self,
        cilium: &CiliumSettings,
        live: &Installation,
    ) -> (CiliumSettings, Profile) {
        let (mut cilium, live) = (cilium.clone(), live.config.as_ref());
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
        let custody = self.network.as_ref().and_then(|network| {
            let text =
                network.annotations().get(&format!("reconvoy.dev/state.{}", Custody::RECORD))?;
            serde_json::from_value(text.parse::<Value>().ok()?["value"].take()).ok()
        });
        Past::read(client, cilium, custody.unwrap_or_default()).await
    }
}

/// The Helm release that the cluster's Cilium belongs to; named `cilium` if it belongs to none.
///
/// # Errors
/// If the cluster cannot be read.
pub async fn cilium_release(client: &Client) -> Result<Option<Release>> {
    let named = ListParams::default().fields(&format!("metadata.name={}", LiveConfig::NAME));
    let maps = Api::<ConfigMap>::all(client.clone()).list_metadata(&named).await?.items;
    let places =
        maps.iter().map(|it| (it.annotations().get("meta.helm.sh/release-name"), it.namespace()));
    // Anyone can make a ConfigMap of that name, so one that Helm made goes first.
    let first = places.min_by_key(|(name, home)| (name.is_none(), home.as_deref() != Some(SYSTEM)));
    Ok(first.map(|(name, home)| {
        Release::new(&home.unwrap_or_default(), name.map_or("cilium", |it| it))
    }))
}

/// The YAML under a key of a ConfigMap in `kube-system`; null if there is none.
pub(super) async fn yaml(client: &Client, name: &str, key: &str) -> Result<Value> {
    let map = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM).get_opt(name).await?;
    Ok(map.and_then(|map| serde_saphyr::from_str(map.data?.get(key)?).ok()).unwrap_or_default())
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
    let Some(bytes) = secret.data.as_ref().and_then(|it| it.get("values.yaml")) else {
        fail!(
            "spec.cilium.valuesSecretRef: there is no Secret {key} with the key values.yaml; create it"
        )
    };
    let (text, uid) = (String::from_utf8_lossy(&bytes.0), secret.uid().unwrap_or_default());
    settings.add_secret_values(&text, &uid).map_err(Error::other)
}
