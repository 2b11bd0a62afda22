//! `spec.kubeProxy`, which takes an AKS `kubeProxyConfig` block as it is.

use serde_json::{Value, json};
use strum::{Display, EnumString, VariantNames};

use super::fields::{Checked, choice};
use crate::{
    api::resource::{IpvsConfig, KubeProxy},
    model::digest,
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

#[derive(Clone, Copy, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "UPPERCASE")]
pub(crate) enum Mode {
    Iptables,
    Ipvs,
    Nftables,
}

#[derive(PartialEq, EnumString, VariantNames)]
enum RunsAs {
    DaemonSet,
    HostService,
}

#[derive(PartialEq, EnumString, VariantNames)]
enum Scheduler {
    RoundRobin,
    LeastConnection,
}

impl KubeProxySettings {
    pub(super) fn from_spec(spec: &KubeProxy) -> Checked<Self> {
        let on_host = choice("kubeProxy.runsAs", &spec.runs_as)? == Some(RunsAs::HostService);
        let (mode, mut configuration) = (choice::<Mode>("kubeProxy.mode", &spec.mode)?, json!({}));
        if let Some(mode) = mode {
            let rule = "a host service takes its mode from its own arguments; remove it";
            require!(!on_host, "kubeProxy.mode", "{rule}");
            configuration["mode"] = mode.to_string().to_lowercase().into();
        }
        if let Some(config) = &spec.ipvs_config {
            let rule = "is allowed only with mode IPVS; set that, or remove it";
            require!(mode == Some(Mode::Ipvs), "kubeProxy.ipvsConfig", "{rule}");
            configuration["ipvs"] = ipvs(config)?;
        }
        Ok(Self { enabled: spec.enabled, on_host, mode, configuration })
    }

    pub(crate) fn stamp(&self) -> Option<String> {
        self.mode.map(|_| digest(&self.configuration.to_string()))
    }

    /// The whole `KubeProxyConfiguration`, as far as the resource sets it.
    pub(crate) fn document(&self) -> Value {
        let mut document = json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"});
        json_patch::merge(&mut document, &self.configuration);
        document
    }
}

fn ipvs(it: &IpvsConfig) -> Checked<Value> {
    const FIELDS: [(&str, &str); 3] = [
        ("kubeProxy.ipvsConfig.tcpTimeoutSeconds", "tcpTimeout"),
        ("kubeProxy.ipvsConfig.tcpFinTimeoutSeconds", "tcpFinTimeout"),
        ("kubeProxy.ipvsConfig.udpTimeoutSeconds", "udpTimeout"),
    ];
    let mut ipvs = json!({});
    if let Some(scheduler) = choice::<Scheduler>("kubeProxy.ipvsConfig.scheduler", &it.scheduler)? {
        ipvs["scheduler"] = json!(if scheduler == Scheduler::RoundRobin { "rr" } else { "lc" });
    }
    let spellings = [
        (it.tcp_timeout_seconds, it.tcp_timeout_in_capitals),
        (it.tcp_fin_timeout_seconds, it.tcp_fin_timeout_in_capitals),
        (it.udp_timeout_seconds, it.udp_timeout_in_capitals),
    ];
    for ((field, name), (first, second)) in FIELDS.into_iter().zip(spellings) {
        let Some(seconds) = first.or(second) else { continue };
        let agree = second.is_none_or(|it| it == seconds);
        require!(agree, field, "is given in both spellings, and they differ; keep one");
        require!(seconds > 0, field, "must be at least 1");
        ipvs[name] = format!("{seconds}s").into();
    }
    Ok(ipvs)
}
