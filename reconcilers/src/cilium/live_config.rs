//! `cilium-config`: what an agent without a profile of its own would start with.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Context, Found, Key, Result, Source};
use serde::Deserialize;

use super::{CiliumSettings, Profile};

#[derive(PartialEq, Deserialize)]
pub(crate) struct LiveConfig {
    #[serde(default)]
    data: BTreeMap<String, String>,
    metadata: Metadata,
}

#[derive(PartialEq, Deserialize)]
struct Metadata {
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

fn source(cilium: &CiliumSettings) -> (Source<LiveConfig>, Key) {
    let key = Key::new(&cilium.release.namespace, "cilium-config");
    (Source::<ConfigMap>::all().only(&key).decoded_as(), key)
}

impl LiveConfig {
    pub(crate) async fn cached(
        cilium: &CiliumSettings,
        context: &Context,
    ) -> Result<Option<Found<Self>>> {
        let (source, key) = source(cilium);
        context.read(&source).await?.get(key)
    }

    pub(crate) async fn fetch(
        cilium: &CiliumSettings,
        context: &Context,
    ) -> Result<Option<Found<Self>>> {
        let (source, key) = source(cilium);
        context.fetch(&source, key).await
    }

    pub(super) fn get(&self, key: &str) -> &str {
        self.data.get(key).map_or("", String::as_str)
    }

    pub(super) fn is(&self, key: &str, value: &str) -> bool {
        self.get(key) == value
    }

    /// The Helm release that it belongs to.
    pub(crate) fn release(&self) -> Option<&str> {
        self.metadata.annotations.get("meta.helm.sh/release-name").map(String::as_str)
    }

    pub(crate) fn replaces(&self) -> bool {
        matches!(self.get("kube-proxy-replacement"), "true" | "strict")
    }

    pub(crate) fn has_default(&self, cilium: &CiliumSettings, profile: Profile) -> bool {
        let (replaces, healthz, node_port_checks) = cilium.switches(profile);
        self.replaces() == replaces
            && (!replaces
                || (self.is("kube-proxy-replacement-healthz-bind-address", healthz)
                    && self.is("enable-health-check-nodeport", "false") != node_port_checks))
    }
}
