//! Where settings come from: a `ClusterNetwork`, the objects that it names, and OpenShift's `Proxy`.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    api::{ApiResource, GroupVersionKind},
    core::discovery::Scope,
};
use reconvoy::{Context, Input, Inputs, Key, Limit, Outcome, Output, Result, Source, Watched};
use serde::Deserialize;

use super::{ProxySettings, ProxySettingsBuilder, WriteMode};
use crate::{
    ClusterNetwork, ClusterNetworkSpec,
    fields::{Checked, Problem, budget, choice, reference, selector, timeout},
    stored::{References, current},
};

const CA_KEY: &str = "ca-bundle.crt";

/// `spec.proxy`, checked as far as that can be done without a cluster.
#[derive(Clone, PartialEq)]
pub(crate) struct Section {
    builder: ProxySettingsBuilder,
    pub(crate) from_openshift: bool,
    credentials: Option<Key>,
    trusted_ca: Option<Key>,
}

#[derive(PartialEq, Deserialize)]
pub(crate) struct OpenShiftProxy {
    #[serde(default)]
    status: BTreeMap<String, String>,
}

pub(crate) fn openshift_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("config.openshift.io", "v1", "Proxy"))
}

/// OpenShift's `Proxy`, for [`ProxySettingsBuilder::from_openshift`].
pub struct OpenShift(Watched<OpenShiftProxy>);

impl OpenShift {
    /// Declares it as an input. The kind need not be installed until it is read.
    pub fn declare() -> Input<Self> {
        Watched::on_demand(Source::dynamic(openshift_resource(), Scope::Cluster).decoded_as())
            .given_as(Self)
    }
}

impl ProxySettingsBuilder {
    /// Takes the three values from the status of OpenShift's `Proxy` named `cluster`, and leaves
    /// its list as it is. Without that object there is no proxy. The pass runs again on a change.
    ///
    /// # Errors
    /// If the object cannot be read, which is never taken to mean that there is none.
    pub async fn from_openshift(self, openshift: &OpenShift) -> Result<Self> {
        Ok(match current(&openshift.0, &"cluster".into()).await? {
            Some(proxy) => self.with_openshift(&proxy).salt(proxy.uid()),
            None => self,
        })
    }

    fn with_openshift(self, proxy: &OpenShiftProxy) -> Self {
        let value = |field: &str| proxy.status.get(field).map_or("", String::as_str);
        self.http_proxy(value("httpProxy"))
            .https_proxy(value("httpsProxy"))
            .finished_list(value("noProxy"), "OpenShift's Proxy")
    }
}

impl Section {
    pub(crate) fn from_spec(
        spec: &ClusterNetworkSpec,
        warnings: &mut Vec<String>,
    ) -> Checked<Self> {
        let proxy = spec.proxy.clone().unwrap_or_default();
        let from_openshift =
            choice("proxy.from", proxy.from.as_deref(), &[("OpenShift", ())])?.is_some();
        let [http, https] =
            [&proxy.http_proxy, &proxy.https_proxy].map(|it| it.as_deref().unwrap_or_default());
        let listed = proxy.no_proxy.unwrap_or_default().join(",");
        if from_openshift && [http, https, &listed].iter().any(|it| !it.is_empty()) {
            return Err(Problem(
                "proxy.from",
                "takes the place of httpProxy, httpsProxy and noProxy; remove them, or it".into(),
            ));
        }
        let (rollout, modes) = (
            proxy.rollout.unwrap_or_default(),
            [("Patch", WriteMode::Patch), ("Apply", WriteMode::Apply)],
        );
        let mut builder = ProxySettings::builder()
            .http_proxy(http)
            .https_proxy(https)
            .no_proxy(&listed)
            .omit(&proxy.no_proxy_omit.unwrap_or_default().join(","))
            .write(choice("proxy.write", proxy.write.as_deref(), &modes)?.unwrap_or_default())
            .rollout(
                budget(
                    "proxy.rollout.maxUnavailable",
                    rollout.max_unavailable.as_ref(),
                    Limit::Percent(25),
                )?,
                timeout("proxy.rollout.timeout", rollout.timeout.as_deref())?,
            );
        if !from_openshift && spec.proxy.is_some() {
            let [pods, services] =
                [&spec.pod_cidrs, &spec.service_cidrs].map(|it| it.as_deref().unwrap_or_default());
            let host =
                spec.api_server.as_ref().and_then(|it| it.host.as_deref()).unwrap_or_default();
            builder = builder
                .cluster(spec.cluster_domain.as_deref().unwrap_or("cluster.local"), pods, services)
                .api_host(host);
            if services.is_empty() && !(http.is_empty() && https.is_empty()) {
                warnings.push("spec.serviceCIDRs: is unset, so pods would reach the API server's Service address through the proxy".into());
            }
        }
        if proxy.upper_case_only == Some(true) {
            builder = builder.upper_case_only();
        }
        if let Some(given) = proxy.credential_namespaces {
            builder = builder.credential_namespaces(selector("proxy.credentialNamespaces", given)?);
        }
        let section = Self {
            builder,
            from_openshift,
            credentials: reference(
                "proxy.credentialsSecretRef",
                proxy.credentials_secret_ref.as_ref(),
            )?,
            trusted_ca: reference("proxy.trustedCA", proxy.trusted_ca.as_ref())?,
        };
        warnings.extend_from_slice(section.preview(None)?.warnings());
        Ok(section)
    }

    pub(crate) fn has_inline_credentials(&self) -> bool {
        self.builder.urls.iter().any(|url| url.contains('@'))
    }

    /// The settings as far as they can be shown: without the CA, and with made-up credentials.
    pub(crate) fn preview(&self, openshift: Option<&OpenShiftProxy>) -> Checked<ProxySettings> {
        let builder =
            openshift.into_iter().fold(self.builder.clone(), ProxySettingsBuilder::with_openshift);
        self.credentials.iter().fold(builder, |builder, _| builder.credentials("", "")).checked()
    }
}

/// Makes settings of the section and of what that names. While it cannot, nothing changes.
pub(crate) struct Resolve {
    section: Arc<Section>,
    openshift: OpenShift,
    secrets: References,
    config_maps: References,
}

impl Resolve {
    pub(crate) fn declare(section: Output<Section>) -> Input<Self> {
        let references = (
            References::declare(Source::<Secret>::all()),
            References::declare(Source::<ConfigMap>::all()),
        );
        (section, OpenShift::declare(), references).given_as(
            |(section, openshift, (secrets, config_maps))| Self {
                section,
                openshift,
                secrets,
                config_maps,
            },
        )
    }

    pub(crate) async fn reconcile(
        self,
        network: Arc<ClusterNetwork>,
        _: Context,
    ) -> Result<(Outcome, ProxySettings)> {
        let section = &self.section;
        let mut builder =
            section.builder.clone().salt(network.metadata.uid.as_deref().unwrap_or_default());
        if section.from_openshift {
            builder = builder.from_openshift(&self.openshift).await?;
        }
        if let Some(key) = &section.credentials {
            let secret = self.secrets.required("proxy.credentialsSecretRef", key).await?;
            let line =
                |name| secret.text(name).map(|it| it.trim_end_matches(['\r', '\n']).to_owned());
            builder =
                builder.credentials(&line("username")?, &line("password")?).salt(secret.uid());
        }
        if let Some(key) = &section.trusted_ca {
            builder = builder.trusted_ca(
                &self.config_maps.required("proxy.trustedCA", key).await?.text(CA_KEY)?,
            );
        }
        let invalid =
            |problem: Problem| match section.from_openshift && problem.0 != "proxy.trustedCA" {
                true => Outcome::blocked(
                    "Invalid",
                    format!("the status of OpenShift's Proxy: {}", super::InvalidProxy(problem)),
                ),
                false => Outcome::blocked("Invalid", problem.to_string()),
            };
        Ok((Outcome::ready(), builder.checked().map_err(invalid)?))
    }
}
