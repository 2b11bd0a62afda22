//! `spec.cilium`.

use std::{net::SocketAddr, sync::Arc};

use reconvoy::{Context, Key, Outcome, Result};
use serde_json::Value;

use super::{Release, Upgrade, Version, paths, values};
use crate::{
    ClusterNetwork, SYSTEM,
    fields::{Checked, Problem, Ranges, reference},
    handover::{Endpoint, NetworkSettings},
    resource::Cilium,
    stored::References,
    yaml,
};

/// Where Cilium's makers publish the chart. The first is the default.
pub(crate) const OWN_CHARTS: [&str; 2] =
    ["oci://quay.io/cilium/charts/cilium", "https://helm.cilium.io"];
const SECRET_FIELD: &str = "cilium.valuesSecretRef";
/// Where kube-proxy answers load balancers, and so where its replacement must.
pub(crate) const DEFAULT_HEALTHZ: &str = "0.0.0.0:10256";

#[derive(Clone, PartialEq)]
pub(crate) struct CiliumSettings {
    pub(crate) release: Release,
    pub(crate) chart: String,
    pub(crate) version: Version,
    /// Where the values go for Flux, in place of running Helm.
    pub(crate) config_map: Option<Key>,
    /// The user's values and ours, but for those of the profile.
    pub(crate) values: Value,
    pub(super) healthz: String,
    pub(super) node_port_checks: bool,
    /// Whether the default's health listeners stay as they were found, beside kube-proxy.
    pub(crate) keeps_listeners: bool,
    /// Whether `apiServer` gives the endpoint, and for each address family whether `podCIDRs` gives the pool.
    pub(super) has_endpoint: bool,
    pub(super) has_pools: [bool; 2],
    pub(crate) secret: Option<Key>,
    /// Goes into the digest of the values, so that it gives no way to guess a secret.
    pub(super) salt: String,
}

impl CiliumSettings {
    /// `None` for someone else's CNI.
    pub(crate) fn from_spec(
        cilium: &Cilium,
        ranges: &Ranges,
        endpoint: Option<&Endpoint>,
    ) -> Checked<Option<Self>> {
        if cilium.external == Some(true) {
            return match *cilium == (Cilium { external: Some(true), ..Cilium::default() }) {
                true => Ok(None),
                false => Err(Problem(
                    "cilium.external",
                    "means that the CNI is never touched; remove the other fields of cilium".into(),
                )),
            };
        }
        let text = cilium.version.as_deref().unwrap_or_default();
        let version = Version::parse(text).filter(|it| !it.is_too_old());
        let version = version.ok_or_else(|| {
            Problem(
                "cilium.version",
                format!("{text:?} is not a version from {}; write it as 1.19.4", Version::known()),
            )
        })?;
        let (helm, config_map) = (
            cilium.helm.clone().unwrap_or_default(),
            reference("cilium.configMap", cilium.config_map.as_ref())?,
        );
        let secret = reference(SECRET_FIELD, cilium.values_secret_ref.as_ref())?;
        if config_map.is_some() && secret.is_some() {
            return Err(Problem(SECRET_FIELD, "would put secrets into a ConfigMap; add the Secret to the HelmRelease's valuesFrom instead".into()));
        }
        let chart = helm.chart.unwrap_or_else(|| OWN_CHARTS[0].into());
        if chart.is_empty()
            || url::Url::parse(&chart)
                .is_ok_and(|it| it.password().is_some() || !it.username().is_empty())
        {
            return Err(Problem(
                "cilium.helm.chart",
                "must be a reference, URL or path without credentials".into(),
            ));
        }
        let healthz = cilium.healthz_bind_address.as_deref().unwrap_or(DEFAULT_HEALTHZ);
        if !healthz.is_empty() && healthz.parse::<SocketAddr>().is_err() {
            return Err(Problem(
                "cilium.healthzBindAddress",
                format!("must be an address such as {DEFAULT_HEALTHZ}, or empty"),
            ));
        }
        let mut own = Value::Object(cilium.values.clone().unwrap_or_default());
        for path in cilium.null_values.iter().flatten() {
            if !paths::at(&own, path).is_null() || path.split('.').any(str::is_empty) {
                let message = format!(
                    "{path:?} must be a path such as hubble.relay.affinity, which cilium.values does not set"
                );
                return Err(Problem("cilium.nullValues", message));
            }
            paths::put(&mut own, path, Value::Null);
        }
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

    /// A revision of this release, from this source of charts.
    pub(super) fn upgrade(&self, version: &str, values: &Value) -> Upgrade {
        let (release, chart) = (self.release.clone(), self.chart.clone());
        Upgrade {
            release,
            chart,
            version: version.into(),
            values: values.clone(),
            takes_ownership: false,
        }
    }

    #[cfg(test)]
    pub(super) fn sample(own: Value) -> Self {
        let spec = serde_json::json!({"version": "1.19.4", "values": own});
        let ranges = Ranges::parse(&["10.244.0.0/16".into()], &[]).unwrap();
        Self::from_spec(&serde_json::from_value(spec).unwrap(), &ranges, None).unwrap().unwrap()
    }
}

fn dns_label(field: &'static str, text: Option<String>, default: &str) -> Checked<String> {
    let text = text.unwrap_or_else(|| default.into());
    let spelt = text.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
    match spelt && (1..=53).contains(&text.len()) && text.trim_matches('-') == text {
        true => Ok(text),
        false => Err(Problem(
            field,
            format!("{text:?} is not a name; use lower-case letters, digits and '-'"),
        )),
    }
}

impl NetworkSettings {
    /// Adds the text of `valuesSecretRef` to Cilium's values, and returns what it holds.
    pub(crate) fn add_secret_values(&mut self, text: &str, uid: &str) -> Checked<Value> {
        // The parser's message could quote a secret.
        let documents = yaml::documents(text).unwrap_or_default();
        let parsed = <[Value; 1]>::try_from(documents).ok().map(|[it]| it).filter(Value::is_object);
        let more = parsed.ok_or_else(|| {
            Problem(SECRET_FIELD, "its values.yaml is not a YAML map; correct it".into())
        })?;
        values::check_own(SECRET_FIELD, &more, &self.ranges, self.endpoint.as_ref())?;
        if let Some(cilium) = &mut self.cilium {
            paths::overlay(&mut cilium.values, &more);
            cilium.salt = uid.into();
        }
        self.check().map(|()| more)
    }
}

/// The settings again, with the values of `valuesSecretRef` in them.
pub(crate) async fn add_secret_values(
    (settings, secrets): (Arc<NetworkSettings>, References),
    _: Arc<ClusterNetwork>,
    _: Context,
) -> Result<(Outcome, NetworkSettings)> {
    let mut settings = Arc::unwrap_or_clone(settings);
    let key = settings.cilium.as_ref().and_then(|it| it.secret.clone());
    if let Some(key) = key.filter(|_| !settings.frozen) {
        let secret = secrets.required(SECRET_FIELD, &key).await?;
        settings
            .add_secret_values(&secret.text("values.yaml")?, secret.uid())
            .map_err(|problem| Outcome::blocked("Invalid", problem.to_string()))?;
    }
    Ok((Outcome::ready(), settings))
}
