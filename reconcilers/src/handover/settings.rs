//! The sections about nodes: `kubeProxy`, `cilium`, `kubelet` and `rollout`. They only make sense together.

use std::{collections::BTreeSet, fmt, net::IpAddr, time::Duration};

use kube::core::Selector;
use reconvoy::Limit;

use super::Risk;
use crate::{
    ClusterNetworkSpec,
    cilium::{CiliumSettings, Version},
    fields::{Checked, Problem, Ranges, budget, duration, selector, timeout},
    kube_proxy::{KubeProxySettings, Mode},
    node_config::KubeletSection,
    resource::ApiServer,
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
    /// `cilium` is no longer in the spec, or the spec is being deleted: nodes come to rest, and that is all.
    pub(crate) frozen: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Pace {
    pub(crate) limit: Limit,
    pub(crate) timeout: Duration,
    pub(crate) soak: Duration,
    pub(crate) drain: bool,
    /// Whether `drain: true` is spelt out, as it must be to empty a cluster's only node.
    pub(crate) insists_on_drain: bool,
    pub(crate) accepted: BTreeSet<Risk>,
    pub(crate) paused: bool,
    pub(crate) nodes: Selector,
}

/// An address of the API server that needs no Service.
#[derive(Clone, PartialEq)]
pub(crate) struct Endpoint {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl NetworkSettings {
    pub(crate) fn from_spec(
        spec: &ClusterNetworkSpec,
        warnings: &mut Vec<String>,
    ) -> Checked<Self> {
        let ranges = Ranges::from_spec(spec)?;
        let endpoint = spec.api_server.as_ref().map(|it| Endpoint::new(it, &ranges)).transpose()?;
        let external = spec.cilium.as_ref().is_some_and(|it| it.external == Some(true));
        let cilium = spec
            .cilium
            .as_ref()
            .map(|it| CiliumSettings::from_spec(it, &ranges, endpoint.as_ref()))
            .transpose()?
            .flatten();
        let settings = Self {
            too_new: cilium.as_ref().map(|it| it.version.clone()).filter(Version::is_too_new),
            kube_proxy: KubeProxySettings::from_spec(
                &spec.kube_proxy.clone().unwrap_or_default(),
                warnings,
            )?,
            kubelet: spec.kubelet.as_ref().map(KubeletSection::from_spec).transpose()?,
            pace: Pace::from_spec(spec)?,
            cilium,
            external,
            endpoint,
            ranges,
            frozen: false,
        };
        settings.check()?;
        settings.warn(warnings);
        Ok(settings)
    }

    pub(crate) fn check(&self) -> Checked<()> {
        match (self.kube_proxy.enabled, &self.cilium) {
            (Some(false), None) if !self.external => {
                Err(Problem("kubeProxy.enabled", "false needs a replacement; add spec.cilium, or set cilium.external for a CNI of your own".into()))
            }
            (Some(false), Some(_)) if self.endpoint.is_none() => {
                Err(Problem("apiServer", "is needed without kube-proxy, or Cilium cannot start after a reboot; set its host".into()))
            }
            (Some(true), Some(cilium)) => cilium.needing_replacement().next().map_or(Ok(()), |feature| {
                Err(Problem("cilium.values", format!("{} needs kube-proxy replaced; set kubeProxy.enabled to false, or turn that off", feature.value)))
            }),
            _ => Ok(()),
        }
    }

    fn warn(&self, warnings: &mut Vec<String>) {
        warnings.extend(self.too_new.iter().map(|version| {
            format!("spec.cilium.version: {version} is newer than {}, so Cilium is left as it is, and no handover begins", Version::known())
        }));
        let mode = self.kube_proxy.mode.filter(|_| self.kube_proxy.enabled != Some(false));
        if mode == Some(Mode::Nftables) {
            warnings.push("spec.kubeProxy.mode: NFTABLES serves no NodePort on localhost".into());
        }
        if mode == Some(Mode::Ipvs) && self.cilium.as_ref().is_some_and(|it| it.version.minor == 19)
        {
            warnings.push("spec.cilium.version: agents of 1.19 are known to hang at their start beside kube-proxy in the mode IPVS; try a canary node first".into());
        }
        if let (Some(false), Some(cilium)) = (self.kube_proxy.enabled, &self.cilium) {
            warnings.extend(cilium.caveats());
        } else if let Some(mode) = self.cilium.as_ref().and_then(CiliumSettings::direct_return) {
            warnings.push(format!("spec.cilium.values: loadBalancer.mode {mode} is held back for as long as kube-proxy runs"));
        }
    }

    /// Whether Cilium can route a node's Services while its kube-proxy changes mode.
    pub(crate) fn can_bridge(&self) -> bool {
        self.cilium.as_ref().is_some_and(|it| it.ignores_profiles().is_none())
            && self.endpoint.is_some()
    }
}

impl Pace {
    fn from_spec(spec: &ClusterNetworkSpec) -> Checked<Self> {
        let rollout = spec.rollout.clone().unwrap_or_default();
        Ok(Self {
            limit: budget(
                "rollout.maxUnavailable",
                rollout.max_unavailable.as_ref(),
                Limit::Count(1),
            )?,
            timeout: timeout("rollout.timeout", rollout.timeout.as_deref())?,
            soak: duration("rollout.soak", rollout.soak.as_deref(), 30)?,
            drain: rollout.drain != Some(false),
            insists_on_drain: rollout.drain == Some(true),
            accepted: Risk::all_of(rollout.accept.as_deref().unwrap_or_default())?,
            paused: rollout.paused == Some(true),
            nodes: selector("rollout.nodeSelector", rollout.node_selector.unwrap_or_default())?,
        })
    }
}

impl Endpoint {
    pub(crate) fn new(server: &ApiServer, ranges: &Ranges) -> Checked<Self> {
        let host = server
            .host
            .as_deref()
            .unwrap_or_default()
            .trim()
            .trim_matches(['[', ']'])
            .to_ascii_lowercase();
        let port = u16::try_from(server.port.unwrap_or(6443)).ok().filter(|port| *port > 0);
        let port =
            port.ok_or_else(|| Problem("apiServer.port", "must be from 1 to 65535".into()))?;
        let address = host.parse::<IpAddr>().ok();
        if address.is_none() && (host == "auto" || url::Host::parse(&host).is_err()) {
            return Err(Problem(
                "apiServer.host",
                "must be a name or an IP address, without a scheme or port".into(),
            ));
        }
        let is_service = address
            .is_some_and(|it| ranges.services.iter().any(|range| range.contains(&it)))
            || host.split('.').any(|label| label == "svc")
            || matches!(&*host, "kubernetes" | "kubernetes.default");
        if is_service {
            let remedy = "is a Service, which Cilium itself must route; give a node's or a load balancer's address";
            return Err(Problem("apiServer.host", format!("{host} {remedy}")));
        }
        Ok(Self { host, port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "https://[{}]:{}", self.host, self.port),
            false => write!(f, "https://{}:{}", self.host, self.port),
        }
    }
}
