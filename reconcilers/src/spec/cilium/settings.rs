//! Checking `spec.cilium`.

use std::net::SocketAddr;

use reconvoy::Key;
use serde_json::Value;

use super::{values, version::Version};
use crate::{
    api::{names::SYSTEM, resource::Cilium},
    spec::fields::{Checked, Endpoint, Ranges, is_name, reference},
    support::paths,
};

/// Where Cilium's makers publish the chart. The first is the default.
pub(crate) const OWN_CHARTS: [&str; 2] =
    ["oci://quay.io/cilium/charts/cilium", "https://helm.cilium.io"];
pub(crate) const SECRET_FIELD: &str = "cilium.valuesSecretRef";
/// Where kube-proxy answers load balancers, and so where its replacement must.
const HEALTHZ: &str = "0.0.0.0:10256";

/// Names a Helm release.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Release {
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
}

impl Release {
    /// The release of this name in this namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { name: name.into(), namespace: namespace.into() }
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct CiliumSettings {
    pub(crate) release: Release,
    pub(crate) chart: String,
    pub(crate) version: Version,
    /// Where the values go for Flux, in place of running Helm.
    pub(crate) config_map: Option<Key>,
    /// The user's values and ours, but for those of the profile.
    pub(crate) values: Value,
    pub(crate) healthz: String,
    pub(crate) node_port_checks: bool,
    /// Whether the default's health listeners stay as they were found, beside kube-proxy.
    pub(crate) keeps_listeners: bool,
    /// Whether `apiServer` gives the endpoint, and for each family whether `podCIDRs` gives the pool.
    pub(crate) has_endpoint: bool,
    pub(crate) has_pools: [bool; 2],
    pub(crate) secret: Option<Key>,
    /// Goes into the digest of the values, so that it gives no way to guess a secret.
    pub(crate) salt: String,
}

impl CiliumSettings {
    /// `None` for someone else's CNI.
    pub(crate) fn from_spec(
        cilium: &Cilium,
        ranges: &Ranges,
        endpoint: Option<&Endpoint>,
    ) -> Checked<Option<Self>> {
        if cilium.external == Some(true) {
            let is_alone = *cilium == Cilium { external: Some(true), ..Cilium::default() };
            let rule = "means that the CNI is never touched; remove the other fields of cilium";
            require!(is_alone, "cilium.external", "{rule}");
            return Ok(None);
        }
        let (text, known) = (cilium.version.as_deref().unwrap_or_default(), Version::KNOWN);
        let Some(version) = Version::parse(text).filter(|it| !it.is_too_old()) else {
            invalid!("cilium.version", "{text:?} is not a version from {known}; write it as 1.19.4")
        };
        let config_map = reference("cilium.configMap", &cilium.config_map)?;
        let secret = reference(SECRET_FIELD, &cilium.values_secret_ref)?;
        let rule = "would put secrets into a ConfigMap; add the Secret to the HelmRelease's valuesFrom instead";
        require!(config_map.is_none() || secret.is_none(), SECRET_FIELD, "{rule}");
        let helm = cilium.helm.clone().unwrap_or_default();
        let chart = helm.chart.unwrap_or_else(|| OWN_CHARTS[0].into());
        let has_login = |url: url::Url| url.password().is_some() || !url.username().is_empty();
        let is_chart = !chart.is_empty() && !url::Url::parse(&chart).is_ok_and(has_login);
        let rule = "must be a reference, URL or path without credentials";
        require!(is_chart, "cilium.helm.chart", "{rule}");
        let healthz = cilium.healthz_bind_address.as_deref().unwrap_or(HEALTHZ);
        let is_address = healthz.is_empty() || healthz.parse::<SocketAddr>().is_ok();
        let field = "cilium.healthzBindAddress";
        require!(is_address, field, "must be an address such as {HEALTHZ}, or empty");
        let own = own_values(cilium)?;
        values::check_own("cilium.values", &own, ranges, endpoint)?;
        Ok(Some(Self {
            release: Release {
                name: dns_label("cilium.helm.release", helm.release, "cilium")?,
                namespace: dns_label("cilium.helm.namespace", helm.namespace, SYSTEM)?,
            },
            has_endpoint: endpoint.is_some(),
            has_pools: values::FAMILIES.each_ref().map(|it| it.is_computed(&own, ranges)),
            keeps_listeners: false,
            values: values::with_ours(own, ranges, endpoint),
            healthz: healthz.into(),
            node_port_checks: cilium.node_port_health_check != Some(false),
            salt: String::new(),
            chart,
            version,
            config_map,
            secret,
        }))
    }

    /// The key of one of the release's objects.
    pub(crate) fn key(&self, name: &str) -> Key {
        Key::new(&self.release.namespace, name)
    }
}

fn own_values(cilium: &Cilium) -> Checked<Value> {
    let mut own = Value::Object(cilium.values.clone().unwrap_or_default());
    for path in cilium.null_values.iter().flatten() {
        let is_free = paths::at(&own, path).is_null() && !path.split('.').any(str::is_empty);
        let rule = "must be a path such as hubble.relay.affinity, which cilium.values does not set";
        require!(is_free, "cilium.nullValues", "{path:?} {rule}");
        paths::put(&mut own, path, Value::Null);
    }
    Ok(own)
}

fn dns_label(field: &'static str, text: Option<String>, default: &str) -> Checked<String> {
    let text = text.unwrap_or_else(|| default.into());
    let is_label = is_name(&text, "-") && text.len() <= 53 && text.trim_matches('-') == text;
    require!(is_label, field, "{text:?} is not a name; use lower-case letters, digits and '-'");
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    impl CiliumSettings {
        pub(crate) fn sample(own: Value) -> Self {
            let spec = serde_json::json!({"version": "1.19.4", "values": own});
            let ranges = Ranges::parse(&["10.244.0.0/16".into()], &[]).unwrap();
            Self::from_spec(&serde_json::from_value(spec).unwrap(), &ranges, None).unwrap().unwrap()
        }
    }
}
