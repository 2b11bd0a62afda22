//! `spec.kubelet`: the flags that a cluster sets for its nodes.

use std::net::IpAddr;

use reconvoy::Key;

use super::fields::{Checked, is_name, reference};
use crate::{
    api::resource::Kubelet,
    model::{Edition, KubeletSettings},
};

pub(crate) const K8SD_KEY_FIELD: &str = "kubelet.k8sd.signingKeySecretRef";

#[derive(Clone, PartialEq)]
pub(crate) struct KubeletSection {
    pub(crate) edition: Edition,
    pub(crate) k8sd_key: Option<Key>,
}

fn name(field: &'static str, given: &Option<String>) -> Checked<Option<String>> {
    let text = given.as_deref().map(str::trim);
    let is_valid = text.is_none_or(|it| it.is_empty() || is_name(&it.to_ascii_lowercase(), "-._"));
    require!(is_valid, field, "must be a name of letters, digits, '-' and '.', or empty");
    Ok(text.map(String::from))
}

impl KubeletSection {
    pub(super) fn from_spec(spec: &Kubelet) -> Checked<Self> {
        let cluster_dns = spec.cluster_dns.as_ref().map(|it| it.trim().replace(' ', ""));
        let mut addresses =
            cluster_dns.iter().filter(|it| !it.is_empty()).flat_map(|it| it.split(','));
        let rule = "must be IP addresses separated by commas, or empty";
        require!(addresses.all(|it| it.parse::<IpAddr>().is_ok()), "kubelet.clusterDNS", "{rule}");
        let cluster_domain = name("kubelet.clusterDomain", &spec.cluster_domain)?;
        let cloud_provider = name("kubelet.cloudProvider", &spec.cloud_provider)?;
        let given = spec.k8sd.as_ref().and_then(|it| it.signing_key_secret_ref.clone());
        let rule = "is needed to publish k8sd-config; name the Secret with k8sd's key";
        require!(given.is_some() || spec.k8sd.is_none(), K8SD_KEY_FIELD, "{rule}");
        let settings = KubeletSettings { cloud_provider, cluster_dns, cluster_domain };
        Ok(Self { edition: settings.into(), k8sd_key: reference(K8SD_KEY_FIELD, &given)? })
    }
}
