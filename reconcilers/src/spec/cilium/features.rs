//! Values that bear on the replacement.

use serde_json::{Value, json};

use self::Need::*;
use super::settings::CiliumSettings;
use crate::{
    api::LiveConfig,
    support::paths::{at, is_on, remove, set},
};

/// Something that works only where Cilium replaces kube-proxy: its value, its keys in
/// `cilium-config` across versions, and what it needs.
struct Feature(&'static str, &'static [&'static str], Need);

enum Need {
    /// The replacement itself, or BPF host routing, which needs that.
    Replacement,
    /// Up to 1.18, `nodePort.enabled` is enough.
    NodePort,
    /// The same, and from 1.19 nothing.
    Masquerade,
}

const DATAPATH: &str = "bpf.datapathMode";
const EGRESS: &[&str] = &["enable-ipv4-egress-gateway", "enable-egress-gateway"];
const NO_CONNTRACK: &[&str] = &["install-no-conntrack-iptables-rules"];
static FEATURES: [Feature; 11] = [
    Feature("gatewayAPI.enabled", &["enable-gateway-api"], NodePort),
    Feature("ingressController.enabled", &["enable-ingress-controller"], NodePort),
    Feature("l2announcements.enabled", &["enable-l2-announcements"], Replacement),
    Feature("egressGateway.enabled", EGRESS, Replacement),
    Feature("installNoConntrackIptablesRules", NO_CONNTRACK, Replacement),
    Feature("bpf.masquerade", &["enable-bpf-masquerade"], Masquerade),
    Feature("ipMasqAgent.enabled", &["enable-ip-masq-agent"], Masquerade),
    Feature("bandwidthManager.bbr", &["enable-bbr"], Replacement),
    Feature("enableIPv4BIGTCP", &["enable-ipv4-big-tcp"], Replacement),
    Feature("enableIPv6BIGTCP", &["enable-ipv6-big-tcp"], Replacement),
    Feature(DATAPATH, &["datapath-mode"], Replacement),
];

impl Feature {
    fn is_on(&self, value: &Value) -> bool {
        match self.0 {
            DATAPATH => value.as_str().is_some_and(|it| it.starts_with("netkit")),
            _ => is_on(value),
        }
    }
}

impl CiliumSettings {
    fn needs_replacement_for(&self, feature @ Feature(path, keys, need): &Feature) -> bool {
        let is_old = self.version.minor() <= 18;
        let has_node_port = is_old && is_on(at(&self.values, "nodePort.enabled"));
        let is_set = feature.is_on(at(&self.values, path))
            || keys.iter().any(|key| feature.is_on(&self.values["extraConfig"][key]));
        match need {
            Replacement => is_set,
            NodePort => is_set && !has_node_port,
            Masquerade => is_set && is_old && !has_node_port,
        }
    }

    /// The values that are on, and need the replacement.
    pub(crate) fn features(&self) -> impl Iterator<Item = &'static str> {
        FEATURES.iter().filter(|it| self.needs_replacement_for(it)).map(|it| it.0)
    }

    pub(crate) fn first_feature(&self) -> Option<&'static str> {
        self.features().next()
    }

    /// Turns off the features that have to wait for the last node. One that is on stays on.
    pub(crate) fn hold_back_features(&mut self, live: Option<&LiveConfig>) {
        let running = |key: &str| live.map_or("", |it| it.get(key));
        for feature @ Feature(path, keys, _) in &FEATURES {
            let is_live = keys.iter().any(|key| feature.is_on(&running(key).into()));
            if !is_live && self.needs_replacement_for(feature) {
                let off = if *path == DATAPATH { json!("veth") } else { json!(false) };
                set(&mut self.values, path, off);
                let extra = self.values.get_mut("extraConfig");
                extra.into_iter().for_each(|extra| keys.iter().for_each(|key| remove(extra, key)));
            }
        }
        if self.direct_return() != Some(running("bpf-lb-mode")) {
            self.hold_back_direct_return();
        }
    }

    /// Every node must have given it up before the first gives up the replacement.
    pub(crate) fn hold_back_direct_return(&mut self) {
        if self.direct_return().is_some() {
            set(&mut self.values, "loadBalancer.mode", json!("snat"));
        }
    }

    /// A mode with direct server return, which needs the replacement at both ends.
    pub(crate) fn direct_return(&self) -> Option<&str> {
        at(&self.values, "loadBalancer.mode").as_str().filter(|mode| *mode != "snat")
    }

    pub(crate) fn is_chained(&self) -> bool {
        at(&self.values, "cni.chainingMode").as_str().is_some_and(|it| !matches!(it, "" | "none"))
    }

    pub(crate) fn has_ipsec(&self) -> bool {
        is_on(at(&self.values, "encryption.enabled"))
            && *at(&self.values, "encryption.type") != "wireguard"
    }
}
