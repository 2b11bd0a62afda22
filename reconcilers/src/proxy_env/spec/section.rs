//! `spec.proxy`, checked as far as that can be done without a cluster.

use std::collections::BTreeMap;

use kube::api::{ApiResource, GroupVersionKind};
use reconvoy::{Key, Limit};
use strum::{EnumString, VariantNames};

use super::settings::{ProxySettings, ProxySettingsBuilder};
use crate::{
    ClusterNetworkSpec,
    spec::{Checked, fields::*},
};

#[derive(Clone, PartialEq)]
pub(crate) struct Section {
    pub(crate) builder: ProxySettingsBuilder,
    pub(crate) from_openshift: bool,
    pub(crate) credentials: Option<Key>,
    pub(crate) trusted_ca: Option<Key>,
    pub(crate) warnings: Vec<String>,
}

#[derive(EnumString, VariantNames)]
enum Origin {
    OpenShift,
}

shapes! {
    #[derive(PartialEq)]
    pub(crate) struct OpenShiftProxy { status: BTreeMap<String, String> }
}

impl OpenShiftProxy {
    pub(crate) fn resource() -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk("config.openshift.io", "v1", "Proxy"))
    }

    pub(crate) fn fill(&self, builder: ProxySettingsBuilder) -> ProxySettingsBuilder {
        let value = |field: &str| self.status.get(field).map_or("", String::as_str);
        let builder = builder.http_proxy(value("httpProxy")).https_proxy(value("httpsProxy"));
        builder.finished_list(value("noProxy"), "OpenShift's Proxy")
    }
}

impl Section {
    pub(crate) fn from_spec(spec: &ClusterNetworkSpec) -> Checked<Self> {
        let (proxy, mut warnings) = (spec.proxy.clone().unwrap_or_default(), Vec::new());
        let from_openshift = choice::<Origin>("proxy.from", &proxy.from)?.is_some();
        let [http, https] = [proxy.http_proxy, proxy.https_proxy].map(Option::unwrap_or_default);
        let (has_url, rollout) =
            (!http.is_empty() || !https.is_empty(), proxy.rollout.unwrap_or_default());
        let [listed, omitted] =
            [proxy.no_proxy, proxy.no_proxy_omit].map(|it| it.unwrap_or_default().join(","));
        let rule = "takes the place of httpProxy, httpsProxy and noProxy; remove them, or it";
        require!(!from_openshift || (!has_url && listed.is_empty()), "proxy.from", "{rule}");
        let builder =
            ProxySettings::builder().http_proxy(&http).https_proxy(&https).no_proxy(&listed);
        let mode = choice("proxy.write", &proxy.write)?;
        let builder = mode.into_iter().fold(builder.omit(&omitted), ProxySettingsBuilder::write);
        let limit = budget("proxy.rollout.maxUnavailable", rollout.max_unavailable)?;
        let timeout = timeout("proxy.rollout.timeout", &rollout.timeout)?;
        let mut builder = builder.rollout(limit.unwrap_or(Limit::Percent(25)), timeout);
        if !from_openshift && spec.proxy.is_some() {
            let [pods, services] =
                [&spec.pod_cidrs, &spec.service_cidrs].map(|it| it.as_deref().unwrap_or_default());
            let host = spec.api_server.as_ref().and_then(|it| it.host.as_deref());
            let domain = spec.cluster_domain.as_deref().unwrap_or("cluster.local");
            builder = builder.cluster(domain, pods, services).api_host(host.unwrap_or_default());
            if services.is_empty() && has_url {
                warnings.push("spec.serviceCIDRs: is unset, so pods would reach the API server's Service address through the proxy".into());
            }
        }
        if proxy.upper_case_only == Some(true) {
            builder = builder.upper_case_only();
        }
        if let Some(given) = proxy.credential_namespaces {
            builder = builder.credential_namespaces(selector("proxy.credentialNamespaces", given)?);
        }
        let credentials = reference("proxy.credentialsSecretRef", &proxy.credentials_secret_ref)?;
        let trusted_ca = reference("proxy.trustedCA", &proxy.trusted_ca)?;
        let mut section = Self { builder, from_openshift, credentials, trusted_ca, warnings };
        section.warnings.extend_from_slice(section.preview(None)?.warnings());
        Ok(section)
    }

    pub(crate) fn has_inline_credentials(&self) -> bool {
        self.builder.urls.iter().any(|url| url.contains('@'))
    }

    /// The settings as far as they can be shown: without the CA, and with made-up credentials.
    pub(crate) fn preview(&self, openshift: Option<&OpenShiftProxy>) -> Checked<ProxySettings> {
        let builder = openshift.iter().fold(self.builder.clone(), |builder, it| it.fill(builder));
        self.credentials.iter().fold(builder, |builder, _| builder.credentials("", "")).checked()
    }
}
