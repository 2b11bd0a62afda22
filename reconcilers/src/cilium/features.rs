//! Values that bear on the replacement.

use serde_json::{Value, json};

use super::{
    CiliumSettings, LiveConfig,
    paths::{at, is_on, set},
};

/// Something that works only where Cilium replaces kube-proxy.
pub(crate) struct Feature {
    pub(crate) value: &'static str,
    /// Its keys in `cilium-config`, across versions.
    keys: &'static [&'static str],
    needs: Need,
}

#[derive(Clone, Copy)]
enum Need {
    /// The replacement itself, or BPF host routing, which needs that.
    Replacement,
    /// Up to 1.18, `nodePort.enabled` is enough.
    NodePort,
    /// The same, and from 1.19 nothing.
    Masquerade,
}

const fn feature(value: &'static str, keys: &'static [&'static str], needs: Need) -> Feature {
    Feature { value, keys, needs }
}

const DATAPATH: &str = "bpf.datapathMode";
static FEATURES: [Feature; 11] = [
    feature("gatewayAPI.enabled", &["enable-gateway-api"], Need::NodePort),
    feature("ingressController.enabled", &["enable-ingress-controller"], Need::NodePort),
    feature("l2announcements.enabled", &["enable-l2-announcements"], Need::Replacement),
    feature(
        "egressGateway.enabled",
        &["enable-ipv4-egress-gateway", "enable-egress-gateway"],
        Need::Replacement,
    ),
    feature(
        "installNoConntrackIptablesRules",
        &["install-no-conntrack-iptables-rules"],
        Need::Replacement,
    ),
    feature("bpf.masquerade", &["enable-bpf-masquerade"], Need::Masquerade),
    feature("ipMasqAgent.enabled", &["enable-ip-masq-agent"], Need::Masquerade),
    feature("bandwidthManager.bbr", &["enable-bbr"], Need::Replacement),
    feature("enableIPv4BIGTCP", &["enable-ipv4-big-tcp"], Need::Replacement),
    feature("enableIPv6BIGTCP", &["enable-ipv6-big-tcp"], Need::Replacement),
    feature(DATAPATH, &["datapath-mode"], Need::Replacement),
];

impl Feature {
    fn is_on(&self, value: &Value) -> bool {
        if self.value == DATAPATH {
            value.as_str().is_some_and(|it| it.starts_with("netkit"))
        } else {
            is_on(value)
        }
    }

    fn off(&self) -> Value {
        if self.value == DATAPATH { json!("veth") } else { json!(false) }
    }
}

impl CiliumSettings {
    pub(crate) fn needing_replacement(&self) -> impl Iterator<Item = &'static Feature> + use<> {
        let is_old = self.version.minor <= 18;
        let has_node_port = is_old && is_on(at(&self.values, "nodePort.enabled"));
        let needs = |it: &&Feature| {
            let is_set = it.is_on(at(&self.values, it.value))
                || it.keys.iter().any(|key| it.is_on(&self.values["extraConfig"][key]));
            is_set
                && match it.needs {
                    Need::Replacement => true,
                    Need::NodePort => !has_node_port,
                    Need::Masquerade => is_old && !has_node_port,
                }
        };
        FEATURES.iter().filter(needs).collect::<Vec<_>>().into_iter()
    }

    /// Turns off the features that have to wait for the last node. One that is on stays on.
    pub(crate) fn hold_back_features(&mut self, live: Option<&LiveConfig>) {
        for feature in self.needing_replacement() {
            if !live.is_some_and(|live| {
                feature.keys.iter().any(|key| feature.is_on(&live.get(key).into()))
            }) {
                set(&mut self.values, feature.value, feature.off());
                let extra = self.values.get_mut("extraConfig").and_then(|it| it.as_object_mut());
                extra
                    .into_iter()
                    .for_each(|extra| extra.retain(|key, _| !feature.keys.contains(&key.as_str())));
            }
        }
        if self
            .direct_return()
            .is_some_and(|mode| !live.is_some_and(|it| it.is("bpf-lb-mode", mode)))
        {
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

    /// What these values risk once kube-proxy is gone.
    pub(crate) fn caveats(&self) -> impl Iterator<Item = String> {
        let has_ipsec = is_on(at(&self.values, "encryption.enabled"))
            && *at(&self.values, "encryption.type") != "wireguard";
        let caveats = [
            (
                has_ipsec,
                "spec.cilium.values: older agents refuse IPsec together with the replacement; try a canary node first",
            ),
            (
                self.healthz.is_empty(),
                "spec.cilium.healthzBindAddress: is empty, so load balancers that probe port 10256 get no answer",
            ),
        ];
        caveats.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into())
    }
}
