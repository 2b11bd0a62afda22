//! The objects that `spec.proxy` names, and OpenShift's `Proxy`.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{ResourceExt, core::discovery::Scope};
use reconvoy::{Context, Input, Inputs, Outcome, Output, Result, Source, Watched};

use crate::{
    ClusterNetwork,
    proxy_env::{model::offer::CA_FILE, spec::*},
    support::references::References,
};

/// OpenShift's `Proxy`, for [`ProxySettingsBuilder::from_openshift`].
pub struct OpenShift(Watched<OpenShiftProxy>);

impl OpenShift {
    /// Declares it as an input. The kind need not be installed until it is read.
    pub fn declare() -> Input<Self> {
        let source = Source::dynamic(OpenShiftProxy::resource(), Scope::Cluster);
        Watched::on_demand(source.decoded_as()).given_as(Self)
    }
}

impl ProxySettingsBuilder {
    /// Takes the three values from the status of OpenShift's `Proxy` named `cluster`, and leaves
    /// its list as it is. Without that object there is no proxy. The pass runs again on a change.
    ///
    /// # Errors
    /// If the object cannot be read, which is never taken to mean that there is none.
    pub async fn from_openshift(self, openshift: &OpenShift) -> Result<Self> {
        let proxy = openshift.0.get("cluster").await?;
        Ok(proxy.iter().fold(self, |builder, proxy| proxy.fill(builder).salt(proxy.uid())))
    }
}

inputs! {
    /// Makes settings of the section and of what that names. While it cannot, nothing changes.
    pub(crate) struct Resolve(section: Output<Section>) {
        section: Arc<Section> = section,
        openshift: OpenShift = OpenShift::declare(),
        secrets: References = References::declare(Source::<Secret>::all()),
        config_maps: References = References::declare(Source::<ConfigMap>::all()),
    }
}

impl Resolve {
    pub(crate) async fn reconcile(
        self,
        network: Arc<ClusterNetwork>,
        _: Context,
    ) -> Result<(Outcome, ProxySettings)> {
        let Section { builder, from_openshift, credentials, trusted_ca, .. } = &*self.section;
        let mut builder = builder.clone().salt(&network.uid().unwrap_or_default());
        if *from_openshift {
            builder = builder.from_openshift(&self.openshift).await?;
        }
        if let Some(key) = credentials {
            let secret = self.secrets.required("proxy.credentialsSecretRef", key).await?;
            let line =
                |name| secret.text(name).map(|it| it.trim_end_matches(['\r', '\n']).to_owned());
            builder = builder.credentials(&line("username")?, &line("password")?);
            builder = builder.salt(secret.found.uid());
        }
        if let Some(key) = trusted_ca {
            let map = self.config_maps.required("proxy.trustedCA", key).await?;
            builder = builder.trusted_ca(&map.text(CA_FILE)?);
        }
        match builder.checked() {
            Ok(settings) => Ok((Outcome::ready(), settings)),
            Err(it) if *from_openshift && it.0 != "proxy.trustedCA" => {
                block!("Invalid", "the status of OpenShift's Proxy: {}", InvalidProxy(it))
            }
            Err(problem) => block!("Invalid", "{problem}"),
        }
    }
}
