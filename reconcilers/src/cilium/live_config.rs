//! `cilium-config`: what an agent without a profile of its own would start with.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Editable, Found, Key, Result, Source};
use serde::{Deserialize, Serialize};

use super::{CiliumSettings, Profile};
use crate::{observe::Sources, stored::Data};

pub(crate) const NAME: &str = "cilium-config";
/// The keys by which a profile steers Service routing.
pub(super) const ROUTING: [&str; 3] = [
    "kube-proxy-replacement",
    "kube-proxy-replacement-healthz-bind-address",
    "enable-health-check-nodeport",
];

#[derive(Clone, PartialEq, Deserialize)]
pub(crate) struct LiveConfig {
    #[serde(default)]
    pub(super) data: BTreeMap<String, String>,
    metadata: Metadata,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Metadata {
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

impl Editable for LiveConfig {
    fn fields(&self) -> impl Serialize {
        Data { data: self.data.clone() }
    }
}

impl LiveConfig {
    /// In whatever namespace.
    pub(crate) fn source() -> Source<Self> {
        Source::<ConfigMap>::all().only(NAME).decoded_as()
    }

    pub(crate) async fn cached(
        sources: &Sources,
        cilium: &CiliumSettings,
    ) -> Result<Option<Found<Self>>> {
        let namespace = &cilium.release.namespace;
        sources.cilium_config.namespace(namespace).get(Key::new(namespace, NAME)).await
    }

    pub(crate) async fn fetch(
        sources: &Sources,
        cilium: &CiliumSettings,
    ) -> Result<Option<Found<Self>>> {
        sources.cilium_config.fetch(Key::new(&cilium.release.namespace, NAME)).await
    }

    #[cfg(test)]
    pub(super) fn sample(data: serde_json::Value) -> Self {
        serde_json::from_value(serde_json::json!({"metadata": {}, "data": data})).unwrap()
    }

    pub(crate) fn value(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(String::as_str)
    }

    pub(crate) fn get(&self, key: &str) -> &str {
        self.value(key).unwrap_or_default()
    }

    pub(super) fn is(&self, key: &str, value: &str) -> bool {
        self.get(key) == value
    }

    /// The namespace of the Helm release that it belongs to.
    pub(crate) fn release_namespace(&self) -> Option<&str> {
        self.metadata.annotations.get("meta.helm.sh/release-namespace").map(String::as_str)
    }

    /// The Helm release that it belongs to.
    pub(crate) fn release(&self) -> Option<&str> {
        self.metadata.annotations.get("meta.helm.sh/release-name").map(String::as_str)
    }

    /// The word for the replacement, where it answers load balancers, and whether it serves
    /// each Service's health check.
    pub(crate) fn routing(&self) -> (&str, &str, bool) {
        let [word, healthz, checks] = ROUTING.map(|key| self.get(key));
        (word, healthz, checks != "false")
    }

    pub(crate) fn replaces(&self) -> bool {
        matches!(self.routing().0, "true" | "strict")
    }

    pub(crate) fn has_default(&self, cilium: &CiliumSettings, profile: Profile) -> bool {
        let ((replaces, healthz, checks), live) = (cilium.switches(profile), self.routing());
        self.replaces() == replaces
            && (!replaces || cilium.keeps_listeners || (live.1, live.2) == (healthz, checks))
    }
}
