//! The kubelet flags that a cluster sets for its nodes.

use std::net::IpAddr;

use reconvoy::Key;
use serde::{Deserialize, Serialize};

use crate::{
    fields::{Checked, Problem, reference},
    resource::Kubelet,
};

/// Unset leaves a flag alone, and an empty text removes it. The names are the flags' and k8sd's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct KubeletSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cloud_provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster_dns: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster_domain: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct KubeletSection {
    pub(crate) settings: KubeletSettings,
    pub(crate) k8sd_key: Option<Key>,
}

impl KubeletSettings {
    /// Those that are set, in the order of their names.
    pub(crate) fn flags(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            ("cloud-provider", &self.cloud_provider),
            ("cluster-dns", &self.cluster_dns),
            ("cluster-domain", &self.cluster_domain),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }

    pub(crate) fn id(&self) -> String {
        crate::digest(&serde_json::to_string(self).unwrap_or_default())
    }
}

impl KubeletSection {
    pub(crate) fn from_spec(spec: &Kubelet) -> Checked<Self> {
        let text = |value: &Option<String>| value.as_deref().map(|it| it.trim().to_owned());
        let dns = text(&spec.cluster_dns).map(|it| it.replace(' ', ""));
        if dns.as_ref().is_some_and(|it| {
            !it.is_empty() && it.split(',').any(|it| it.parse::<IpAddr>().is_err())
        }) {
            return Err(Problem(
                "kubelet.clusterDNS",
                "must be IP addresses separated by commas, or empty".into(),
            ));
        }
        for (field, value) in [
            ("kubelet.clusterDomain", &spec.cluster_domain),
            ("kubelet.cloudProvider", &spec.cloud_provider),
        ] {
            if text(value).is_some_and(|it| {
                !it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
            }) {
                return Err(Problem(
                    field,
                    "must be a name of letters, digits, '-' and '.', or empty".into(),
                ));
            }
        }
        const KEY: &str = "kubelet.k8sd.signingKeySecretRef";
        let missing = || {
            Problem(KEY, "is needed to publish k8sd-config; name the Secret with k8sd's key".into())
        };
        let k8sd_key = spec
            .k8sd
            .as_ref()
            .map(|it| reference(KEY, it.signing_key_secret_ref.as_ref())?.ok_or_else(missing))
            .transpose()?;
        let settings = KubeletSettings {
            cloud_provider: text(&spec.cloud_provider),
            cluster_dns: dns,
            cluster_domain: text(&spec.cluster_domain),
        };
        Ok(Self { settings, k8sd_key })
    }
}
