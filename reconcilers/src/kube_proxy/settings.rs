//! `spec.kubeProxy`, which takes an AKS `kubeProxyConfig` block as it is.

use serde_json::{Value, json};

use crate::{
    fields::{Checked, Problem, choice},
    resource::{IpvsConfig, KubeProxy},
};

#[derive(Clone, PartialEq)]
pub(crate) struct KubeProxySettings {
    /// `None` keeps what the cluster does today.
    pub(crate) enabled: Option<bool>,
    pub(crate) on_host: bool,
    pub(crate) mode: Option<Mode>,
    /// A merge patch of the `KubeProxyConfiguration`.
    pub(crate) configuration: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Iptables,
    Ipvs,
    Nftables,
}

const MODES: [(&str, Mode); 3] =
    [("IPTABLES", Mode::Iptables), ("IPVS", Mode::Ipvs), ("NFTABLES", Mode::Nftables)];

impl KubeProxySettings {
    pub(crate) fn from_spec(spec: &KubeProxy, warnings: &mut Vec<String>) -> Checked<Self> {
        let on_host = choice(
            "kubeProxy.runsAs",
            spec.runs_as.as_deref(),
            &[("DaemonSet", false), ("HostService", true)],
        )? == Some(true);
        let mode = choice("kubeProxy.mode", spec.mode.as_deref(), &MODES)?;
        if on_host && mode.is_some() {
            return Err(Problem(
                "kubeProxy.mode",
                "a host service takes its mode from its own arguments; remove it".into(),
            ));
        }
        let mut configuration = json!({});
        if let Some((name, _)) = MODES.iter().find(|(_, it)| Some(*it) == mode) {
            configuration["mode"] = name.to_lowercase().into();
        }
        if let Some(config) = spec.ipvs_config.as_ref() {
            if mode != Some(Mode::Ipvs) {
                return Err(Problem(
                    "kubeProxy.ipvsConfig",
                    "is allowed only with mode IPVS; set that, or remove it".into(),
                ));
            }
            configuration["ipvs"] = ipvs(config)?;
        }
        if mode == Some(Mode::Ipvs) {
            warnings.push(
                "spec.kubeProxy.mode: IPVS is deprecated from Kubernetes 1.35; consider NFTABLES"
                    .into(),
            );
        }
        Ok(Self { enabled: spec.enabled, on_host, mode, configuration })
    }

    /// The whole `KubeProxyConfiguration`, as far as the resource sets it.
    pub(crate) fn document(&self) -> Value {
        let mut document = json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"});
        json_patch::merge(&mut document, &self.configuration);
        document
    }
}

fn ipvs(config: &IpvsConfig) -> Checked<Value> {
    let mut ipvs = json!({});
    if let Some(scheduler) = choice(
        "kubeProxy.ipvsConfig.scheduler",
        config.scheduler.as_deref(),
        &[("RoundRobin", "rr"), ("LeastConnection", "lc")],
    )? {
        ipvs["scheduler"] = scheduler.into();
    }
    let timeouts = [
        (
            "kubeProxy.ipvsConfig.tcpTimeoutSeconds",
            "tcpTimeout",
            config.tcp_timeout_seconds,
            config.tcp_timeout_in_capitals,
        ),
        (
            "kubeProxy.ipvsConfig.tcpFinTimeoutSeconds",
            "tcpFinTimeout",
            config.tcp_fin_timeout_seconds,
            config.tcp_fin_timeout_in_capitals,
        ),
        (
            "kubeProxy.ipvsConfig.udpTimeoutSeconds",
            "udpTimeout",
            config.udp_timeout_seconds,
            config.udp_timeout_in_capitals,
        ),
    ];
    for (field, name, first, second) in timeouts {
        match first.or(second) {
            _ if first.zip(second).is_some_and(|(a, b)| a != b) => {
                return Err(Problem(
                    field,
                    "is given in both spellings, and they differ; keep one".into(),
                ));
            }
            Some(..=0) => return Err(Problem(field, "must be at least 1".into())),
            Some(seconds) => ipvs[name] = format!("{seconds}s").into(),
            None => {}
        }
    }
    Ok(ipvs)
}
