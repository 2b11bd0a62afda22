//! What node agents are told, and when new kubelet settings count as settled.

use serde::{Deserialize, Serialize};

use super::{digest::digest, routing::Placement};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edition {
    pub(crate) id: String,
    pub(crate) kubelet: KubeletSettings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Payload {
    pub(crate) version: u32,
    /// The UID of the namespace `kube-system`.
    pub(crate) cluster: String,
    pub(crate) counter: u64,
    /// The keys to trust from now on, in base64.
    pub(crate) keys: Vec<String>,
    /// Absent where kube-proxy is not a host service.
    pub(crate) kube_proxy: Option<Placement>,
    /// What any node takes at once, and what only a node with its label takes.
    pub(crate) settled: Edition,
    pub(crate) next: Option<Edition>,
}

impl KubeletSettings {
    pub(crate) const FLAGS: [&str; 3] = ["cloud-provider", "cluster-dns", "cluster-domain"];

    /// Those that are set, in the order of their names.
    pub(crate) fn flags(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let values = [&self.cloud_provider, &self.cluster_dns, &self.cluster_domain];
        Self::FLAGS.into_iter().zip(values).filter_map(|(name, it)| Some((name, it.as_deref()?)))
    }
}

impl From<KubeletSettings> for Edition {
    fn from(kubelet: KubeletSettings) -> Self {
        Self { id: digest(&serde_json::to_string(&kubelet).unwrap_or_default()), kubelet }
    }
}

impl Payload {
    /// It rises only for a change that an older agent must not act on, and not for a new field.
    pub(crate) const VERSION: u32 = 1;

    /// The payload that follows the last, with its counter. `in_effect` has the ids that node
    /// agents report.
    pub(crate) fn after(
        last: Option<&Self>,
        keys: Vec<String>,
        kube_proxy: Option<Placement>,
        mut next: Option<Edition>,
        in_effect: &[Option<String>],
    ) -> Self {
        let (cluster, counter, settled) = match last {
            Some(last) => (last.cluster.clone(), last.counter, last.settled.clone()),
            None => (String::new(), 0, KubeletSettings::default().into()),
        };
        let is_settled = |next: &mut Edition| {
            *next == settled || in_effect.iter().all(|id| id.as_ref() == Some(&next.id))
        };
        let settled = next.take_if(is_settled).unwrap_or(settled);
        Self { version: Self::VERSION, cluster, counter, keys, kube_proxy, settled, next }
    }
}

/// Whether `k8sd-config` turns kube-proxy off, in the shape that k8sd before 1.36 cannot read. Going
/// back for an old node that has joined would start kube-proxy on the newer ones.
pub(crate) fn k8sd_turns_kube_proxy_off(is_parked: bool, was_off: bool, has_old: bool) -> bool {
    is_parked && (was_off || !has_old)
}
