//! `spec.cilium`.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::Secret;
use reconvoy::{Context, Key, Outcome, Result, SubReconciler, async_trait};
use serde_json::Value;

use super::{Release, Version, values};
use crate::{
    ClusterNetwork, SYSTEM,
    fields::{Checked, Problem, Ranges, reference},
    handover::{Endpoint, NetworkSettings},
    resource::Cilium,
    stored, yaml,
};

pub(crate) const DEFAULT_CHART: &str = "oci://quay.io/cilium/charts/cilium";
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
    secret: Option<Key>,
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
        let version = Version::parse(text).filter(Version::is_supported);
        let version = version.ok_or_else(|| {
            Problem(
                "cilium.version",
                format!("{text:?} is not a version from 1.15 to 1.19; write it as 1.19.4"),
            )
        })?;
        let (helm, config_map) = (
            cilium.helm.clone().unwrap_or_default(),
            reference("cilium.configMap", cilium.config_map.as_ref())?,
        );
        let secret = reference("cilium.valuesSecretRef", cilium.values_secret_ref.as_ref())?;
        match (&config_map, &helm.chart, &secret) {
            (Some(_), Some(_), _) => return Err(Problem("cilium.configMap", "takes the place of helm.chart; remove one of them".into())),
            (Some(_), _, Some(_)) => return Err(Problem("cilium.valuesSecretRef", "would put secrets into a ConfigMap; add the Secret to the HelmRelease's valuesFrom instead".into())),
            _ => {}
        }
        let chart = helm.chart.unwrap_or_else(|| DEFAULT_CHART.into());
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
        let own = Value::Object(cilium.values.clone().unwrap_or_default());
        values::check_own("cilium.values", &own, ranges)?;
        Ok(Some(Self {
            release: Release {
                name: dns_label("cilium.helm.release", helm.release, "cilium")?,
                namespace: dns_label("cilium.helm.namespace", helm.namespace, SYSTEM)?,
            },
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

/// Publishes the settings again, with the values of `valuesSecretRef` in them.
pub(crate) struct SecretValues;

#[async_trait]
impl SubReconciler<ClusterNetwork> for SecretValues {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        const FIELD: &str = "cilium.valuesSecretRef";
        let mut settings = NetworkSettings::clone(&*context.input()?);
        let invalid = |problem: Problem| Outcome::blocked("Invalid", problem.to_string());
        if let Some(cilium) = settings.cilium.as_mut().filter(|_| !settings.frozen)
            && let Some(key) = &cilium.secret
        {
            let secret = stored::required::<Secret>(FIELD, key, context).await?;
            // The parser's message could quote a secret.
            let documents = yaml::documents(&secret.text("values.yaml")?).unwrap_or_default();
            let parsed =
                <[Value; 1]>::try_from(documents).ok().map(|[it]| it).filter(Value::is_object);
            let more = parsed.ok_or_else(|| {
                invalid(Problem(FIELD, "its values.yaml is not a YAML map; correct it".into()))
            })?;
            values::check_own(FIELD, &more, &settings.ranges).map_err(invalid)?;
            values::overlay(&mut cilium.values, &more);
            cilium.salt = secret.uid().into();
            settings.check().map_err(invalid)?;
        }
        context.publish(settings);
        Ok(Outcome::ready())
    }
}
