//! The sections about nodes: `kubeProxy`, `cilium` and `rollout`. They only make sense together.

use std::{net::IpAddr, time::Duration};

use kube::core::Selector;
use reconvoy::Limit;
use serde_json::Value;

use super::{Checked, Problem, Ranges, budget, duration, unsupported};
use crate::{
    ClusterNetworkSpec,
    cilium::{self, Release, Version},
    resource::{ApiServer, Cilium},
};

const DEFAULT_CHART: &str = "oci://quay.io/cilium/charts/cilium";

#[derive(Clone, PartialEq)]
pub(crate) struct NetworkSettings {
    /// `None` keeps things as they are going.
    pub(crate) kube_proxy: Option<bool>,
    pub(crate) cilium: Option<CiliumSettings>,
    pub(crate) pace: Pace,
}

#[derive(Clone, PartialEq)]
pub(crate) struct CiliumSettings {
    pub(crate) release: Release,
    pub(crate) chart: String,
    pub(crate) version: Version,
    /// The user's values and ours, but for those of the profile.
    pub(crate) values: Value,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Pace {
    pub(crate) limit: Limit,
    pub(crate) timeout: Duration,
    pub(crate) soak: Duration,
    pub(crate) paused: bool,
    pub(crate) nodes: Selector,
}

impl NetworkSettings {
    pub(crate) fn from_spec(
        spec: &ClusterNetworkSpec,
        warnings: &mut Vec<String>,
    ) -> Checked<Self> {
        let (proxy, rollout) =
            (spec.kube_proxy.clone().unwrap_or_default(), spec.rollout.clone().unwrap_or_default());
        let runs_as = proxy.runs_as.as_deref().unwrap_or("DaemonSet");
        if !runs_as.eq_ignore_ascii_case("DaemonSet") {
            return Err(Problem(
                "kubeProxy.runsAs",
                format!("{runs_as:?} is not supported by this release; use DaemonSet"),
            ));
        }
        unsupported(&[
            ("kubeProxy.mode", proxy.mode.is_some()),
            ("kubeProxy.ipvsConfig", proxy.ipvs_config.is_some()),
            ("rollout.drain", rollout.drain == Some(true)),
        ])?;
        if spec.kubelet.is_some() {
            warnings
                .push("spec.kubelet: has no effect, since this release has no node agent".into());
        }
        let cilium = spec
            .cilium
            .as_ref()
            .map(|cilium| CiliumSettings::from_spec(cilium, spec))
            .transpose()?;
        match (proxy.enabled, &cilium) {
            (Some(false), None) => {
                return Err(Problem(
                    "kubeProxy.enabled",
                    "false needs a replacement; add spec.cilium".into(),
                ));
            }
            (Some(false), _) if spec.api_server.is_none() => {
                return Err(Problem("apiServer", "is needed without kube-proxy, or Cilium cannot start after a reboot; set its host".into()));
            }
            (Some(true), Some(cilium)) => {
                if let Some(key) = cilium::needs_replacement(&cilium.values) {
                    return Err(Problem(
                        "cilium.values",
                        format!(
                            "{key} needs kube-proxy replaced; set kubeProxy.enabled to false first"
                        ),
                    ));
                }
            }
            _ => {}
        }
        let nodes = Selector::try_from(rollout.node_selector.unwrap_or_default());
        let pace = Pace {
            limit: budget(
                "rollout.maxUnavailable",
                rollout.max_unavailable.as_ref(),
                Limit::Count(1),
            )?,
            timeout: duration("rollout.timeout", rollout.timeout.as_deref(), 600)?,
            soak: duration("rollout.soak", rollout.soak.as_deref(), 30)?,
            paused: rollout.paused == Some(true),
            nodes: nodes.map_err(|error| Problem("rollout.nodeSelector", error.to_string()))?,
        };
        Ok(Self { kube_proxy: proxy.enabled, cilium, pace })
    }
}

impl CiliumSettings {
    fn from_spec(cilium: &Cilium, spec: &ClusterNetworkSpec) -> Checked<Self> {
        unsupported(&[
            ("cilium.external", cilium.external == Some(true)),
            ("cilium.configMap", cilium.config_map.is_some()),
            ("cilium.valuesSecretRef", cilium.values_secret_ref.is_some()),
        ])?;
        let text = cilium.version.as_deref().unwrap_or_default();
        let version = Version::parse(text).filter(Version::is_supported).ok_or_else(|| {
            Problem(
                "cilium.version",
                format!("{text:?} is not a version from 1.15 to 1.19; write it as 1.19.4"),
            )
        })?;
        let helm = cilium.helm.clone().unwrap_or_default();
        let release = Release {
            name: dns_label("cilium.helm.release", helm.release, "cilium")?,
            namespace: dns_label("cilium.helm.namespace", helm.namespace, "kube-system")?,
        };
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
        let ranges = Ranges::from_spec(spec)?;
        let endpoint = spec.api_server.as_ref().map(|it| endpoint(it, &ranges)).transpose()?;
        let own = Value::Object(cilium.values.clone().unwrap_or_default());
        Ok(Self {
            release,
            chart,
            version,
            values: cilium::base_values(own, &ranges.pods, endpoint)?,
        })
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

fn endpoint(server: &ApiServer, ranges: &Ranges) -> Checked<(String, u16)> {
    let host = server.host.as_deref().unwrap_or_default().trim_matches(['[', ']']);
    let port = u16::try_from(server.port.unwrap_or(6443)).ok().filter(|port| *port > 0);
    let port = port.ok_or_else(|| Problem("apiServer.port", "must be from 1 to 65535".into()))?;
    let address = host.parse::<IpAddr>().ok();
    if address.is_none() && (host == "auto" || url::Host::parse(host).is_err()) {
        return Err(Problem(
            "apiServer.host",
            "must be a name or an IP address, without a scheme or port".into(),
        ));
    }
    let is_service = address
        .is_some_and(|it| ranges.services.iter().any(|range| range.contains(&it)))
        || host.split('.').any(|label| label == "svc")
        || matches!(host, "kubernetes" | "kubernetes.default");
    if is_service {
        return Err(Problem(
            "apiServer.host",
            format!(
                "{host} is a Service, which Cilium itself must route; give a node's or a load balancer's address"
            ),
        ));
    }
    Ok((host.into(), port))
}
