//! Values that bear on the replacement.

use serde_json::json;

use super::{
    CiliumSettings, LiveConfig,
    paths::{at, is_on, set},
};

/// Something that works only where Cilium replaces kube-proxy.
pub(crate) struct Feature {
    pub(crate) value: &'static str,
    /// Its keys in `cilium-config`, across versions.
    keys: &'static [&'static str],
    /// Up to 1.18, `nodePort.enabled` is enough for it.
    needs_only_node_port: bool,
}

const fn feature(
    value: &'static str,
    keys: &'static [&'static str],
    needs_only_node_port: bool,
) -> Feature {
    Feature { value, keys, needs_only_node_port }
}

const MASQUERADE: &str = "bpf.masquerade";
static FEATURES: [Feature; 6] = [
    feature("gatewayAPI.enabled", &["enable-gateway-api"], true),
    feature("ingressController.enabled", &["enable-ingress-controller"], true),
    feature("l2announcements.enabled", &["enable-l2-announcements"], false),
    feature(
        "egressGateway.enabled",
        &["enable-ipv4-egress-gateway", "enable-egress-gateway"],
        false,
    ),
    feature("installNoConntrackIptablesRules", &["install-no-conntrack-iptables-rules"], false),
    feature(MASQUERADE, &["enable-bpf-masquerade"], true),
];

impl CiliumSettings {
    pub(crate) fn needing_replacement(&self) -> impl Iterator<Item = &'static Feature> + use<> {
        let is_old = self.version.minor <= 18;
        let has_node_port = is_old && is_on(at(&self.values, "nodePort.enabled"));
        let needs = |it: &&Feature| {
            let is_set = is_on(at(&self.values, it.value))
                || it.keys.iter().any(|key| is_on(&self.values["extraConfig"][key]));
            is_set
                && !(it.needs_only_node_port && has_node_port)
                && (is_old || it.value != MASQUERADE)
        };
        FEATURES.iter().filter(needs).collect::<Vec<_>>().into_iter()
    }

    /// Turns off the features that have to wait for the last node. One that is on stays on.
    pub(crate) fn hold_back_features(&mut self, live: Option<&LiveConfig>) {
        for feature in self.needing_replacement() {
            if !live.is_some_and(|live| feature.keys.iter().any(|key| live.is(key, "true"))) {
                set(&mut self.values, feature.value, json!(false));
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

    pub(crate) fn spares_sidecars(&self) -> bool {
        is_on(at(&self.values, "socketLB.hostNamespaceOnly"))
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
