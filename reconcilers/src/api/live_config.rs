//! `cilium-config`: what an agent without a profile of its own would start with.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Editable, Source};
use serde::{Deserialize, Serialize};

use crate::support::references::Content;

#[derive(Clone, PartialEq, Deserialize)]
pub(crate) struct LiveConfig {
    #[serde(default)]
    pub(crate) data: BTreeMap<String, String>,
    metadata: Metadata,
}

shapes! {
    #[derive(Clone, PartialEq)]
    struct Metadata { annotations: BTreeMap<String, String> }
}

impl Editable for LiveConfig {
    fn fields(&self) -> impl Serialize {
        Content { data: self.data.clone() }
    }
}

impl LiveConfig {
    pub(crate) const NAME: &str = "cilium-config";
    /// The keys by which a profile steers Service routing.
    pub(crate) const ROUTING: [&str; 3] = [
        "kube-proxy-replacement",
        "kube-proxy-replacement-healthz-bind-address",
        "enable-health-check-nodeport",
    ];

    /// In whatever namespace.
    pub(crate) fn source() -> Source<Self> {
        Source::<ConfigMap>::all().only(Self::NAME).decoded_as()
    }

    pub(crate) fn value(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(String::as_str)
    }

    pub(crate) fn get(&self, key: &str) -> &str {
        self.value(key).unwrap_or_default()
    }

    /// The `name` or `namespace` of the Helm release that it belongs to.
    pub(crate) fn release(&self, part: &str) -> Option<&str> {
        self.metadata.annotations.get(&format!("meta.helm.sh/release-{part}")).map(String::as_str)
    }

    /// The word for the replacement, where it answers load balancers, and whether it serves
    /// each Service's health check.
    pub(crate) fn routing(&self) -> (&str, &str, bool) {
        let [word, healthz, checks] = Self::ROUTING.map(|key| self.get(key));
        (word, healthz, checks != "false")
    }

    pub(crate) fn replaces(&self) -> bool {
        matches!(self.routing().0, "true" | "strict")
    }
}
