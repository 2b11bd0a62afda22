//! What the API server refuses by itself, in CEL. `check` and the status say the rest.

use serde_json::{Value, json};

fn rules<const N: usize>(rules: [(&str, &str); N]) -> Value {
    rules.iter().map(|(rule, message)| json!({"rule": rule, "message": message})).collect()
}

pub(super) fn spec() -> Value {
    let stays = "!has(self.kubeProxy) || !has(self.kubeProxy.enabled) || self.kubeProxy.enabled";
    rules([
        (
            &format!("{stays} || has(self.cilium)"),
            "kubeProxy.enabled: false needs a replacement; add cilium, or set cilium.external",
        ),
        (
            &format!(
                "{stays} || !has(self.cilium) || has(self.apiServer) || (has(self.cilium.external) && self.cilium.external)"
            ),
            "apiServer is needed without kube-proxy, or Cilium cannot start after a reboot",
        ),
    ])
}

pub(super) fn kube_proxy() -> Value {
    rules([
        (
            "!has(self.runsAs) || self.runsAs.lowerAscii() in ['daemonset', 'hostservice']",
            "runsAs must be DaemonSet or HostService",
        ),
        (
            "!has(self.mode) || self.mode.lowerAscii() in ['iptables', 'ipvs', 'nftables']",
            "mode must be IPTABLES, IPVS or NFTABLES",
        ),
        (
            "!has(self.ipvsConfig) || (has(self.mode) && self.mode.lowerAscii() == 'ipvs')",
            "ipvsConfig is allowed only with mode IPVS",
        ),
    ])
}

pub(super) fn ipvs() -> Value {
    rules([(
        "!has(self.scheduler) || self.scheduler.lowerAscii() in ['roundrobin', 'leastconnection']",
        "scheduler must be RoundRobin or LeastConnection",
    )])
}

pub(super) fn cilium() -> Value {
    rules([(
        "has(self.version) != (has(self.external) && self.external)",
        "give either a version, or external: true alone",
    )])
}
