//! The sections about nodes: `kubeProxy`, `cilium`, `kubelet` and `rollout`. They only make sense together.

use serde_json::Value;

use super::{
    cilium::{CiliumSettings, SECRET_FIELD, Version, values},
    fields::{Checked, Endpoint, Ranges},
    kube_proxy::{KubeProxySettings, Mode},
    kubelet::KubeletSection,
    pace::Pace,
};
use crate::{
    ClusterNetworkSpec,
    support::{paths, yaml},
};

#[derive(Clone, PartialEq)]
pub(crate) struct NetworkSettings {
    pub(crate) kube_proxy: KubeProxySettings,
    pub(crate) cilium: Option<CiliumSettings>,
    /// The version in the spec, if it is newer than any that we know. Cilium is then left alone.
    pub(crate) too_new: Option<Version>,
    /// Someone else's CNI replaces kube-proxy.
    pub(crate) external: bool,
    pub(crate) kubelet: Option<KubeletSection>,
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) ranges: Ranges,
    pub(crate) pace: Pace,
    /// `cilium` is no longer in the spec, or the spec is being deleted.
    pub(crate) frozen: bool,
}

impl NetworkSettings {
    pub(crate) fn from_spec(spec: &ClusterNetworkSpec) -> Checked<Self> {
        let [pods, services] = [&spec.pod_cidrs, &spec.service_cidrs].map(Option::as_deref);
        let ranges = Ranges::parse(pods.unwrap_or_default(), services.unwrap_or_default())?;
        let endpoint = spec.api_server.as_ref().map(|it| Endpoint::new(it, &ranges)).transpose()?;
        let cilium = match &spec.cilium {
            Some(cilium) => CiliumSettings::from_spec(cilium, &ranges, endpoint.as_ref())?,
            None => None,
        };
        let settings = Self {
            too_new: cilium.as_ref().map(|it| it.version.clone()).filter(Version::is_too_new),
            kube_proxy: KubeProxySettings::from_spec(&spec.kube_proxy.clone().unwrap_or_default())?,
            kubelet: spec.kubelet.as_ref().map(KubeletSection::from_spec).transpose()?,
            pace: Pace::from_spec(spec.rollout.clone().unwrap_or_default())?,
            external: spec.cilium.as_ref().is_some_and(|it| it.external == Some(true)),
            cilium,
            endpoint,
            ranges,
            frozen: false,
        };
        settings.check().map(|()| settings)
    }

    pub(crate) fn check(&self) -> Checked<()> {
        let feature = self.cilium.as_ref().and_then(CiliumSettings::first_feature);
        match (self.kube_proxy.enabled, &self.cilium, feature) {
            (Some(false), None, _) if !self.external => {
                let remedy = "add spec.cilium, or set cilium.external for a CNI of your own";
                invalid!("kubeProxy.enabled", "false needs a replacement; {remedy}")
            }
            (Some(false), Some(_), _) if self.endpoint.is_none() => {
                let reason = "or Cilium cannot start after a reboot";
                invalid!("apiServer", "is needed without kube-proxy, {reason}; set its host")
            }
            (Some(true), _, Some(feature)) => {
                let remedy = "set kubeProxy.enabled to false, or turn that off";
                invalid!("cilium.values", "{feature} needs kube-proxy replaced; {remedy}")
            }
            _ => Ok(()),
        }
    }

    /// What is valid but may surprise.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let (is_off, cilium) = (self.kube_proxy.enabled == Some(false), self.cilium.as_ref());
        let runs_in = |mode| self.kube_proxy.mode == Some(mode) && !is_off;
        let hangs = runs_in(Mode::Ipvs) && cilium.is_some_and(|it| it.version.minor() == 19);
        let fixed = [
            (
                self.kube_proxy.mode == Some(Mode::Ipvs),
                "spec.kubeProxy.mode: IPVS is deprecated from Kubernetes 1.35; consider NFTABLES",
            ),
            (
                runs_in(Mode::Nftables),
                "spec.kubeProxy.mode: NFTABLES serves no NodePort on localhost",
            ),
            (
                hangs,
                "spec.cilium.version: agents of 1.19 are known to hang at their start beside kube-proxy in the mode IPVS; try a canary node first",
            ),
            (
                is_off && cilium.is_some_and(CiliumSettings::has_ipsec),
                "spec.cilium.values: older agents refuse IPsec together with the replacement; try a canary node first",
            ),
            (
                is_off && cilium.is_some_and(|it| it.healthz.is_empty()),
                "spec.cilium.healthzBindAddress: is empty, so load balancers that probe port 10256 get no answer",
            ),
        ];
        let too_new = self.too_new.as_ref().map(|version| {
            format!("spec.cilium.version: {version} is newer than {}, so Cilium is left as it is, and no handover begins", Version::KNOWN)
        });
        let held = cilium.filter(|_| !is_off).and_then(CiliumSettings::direct_return).map(|mode| {
            format!("spec.cilium.values: loadBalancer.mode {mode} is held back for as long as kube-proxy runs")
        });
        let fixed = fixed.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into());
        too_new.into_iter().chain(fixed).chain(held).collect()
    }

    /// Adds the text of `valuesSecretRef` to Cilium's values, and returns what it holds.
    pub(crate) fn add_secret_values(&mut self, text: &str, uid: &str) -> Checked<Value> {
        // The parser's message could quote a secret.
        let Ok([more @ Value::Object(_)]) =
            <[_; 1]>::try_from(yaml::documents(text).unwrap_or_default())
        else {
            invalid!(SECRET_FIELD, "its values.yaml is not a YAML map; correct it")
        };
        values::check_own(SECRET_FIELD, &more, &self.ranges, self.endpoint.as_ref())?;
        if let Some(cilium) = &mut self.cilium {
            paths::overlay(&mut cilium.values, &more);
            cilium.salt = uid.into();
        }
        self.check().map(|()| more)
    }
}
