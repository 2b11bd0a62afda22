//! The state of one node's kernel, and of the programs that set it.

use std::collections::BTreeMap;

use reconvoy_sim::World;

use crate::models::SYSTEM;

#[derive(Clone, Default)]
pub(crate) struct Hosts(pub(crate) BTreeMap<String, Host>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Host {
    pub(crate) kube_proxy: bool,
    pub(crate) rules: Table,
    pub(crate) mode: Mode,
    /// Whether rules of another mode are left beside them.
    pub(crate) other_rules: bool,
    /// Whether a clean-up has left a copy of the rules for ClusterIPs.
    pub(crate) stopgap: bool,
    /// Whether kube-proxy has made its rules since the last clean-up. A reboot keeps this.
    pub(crate) has_had_kube_proxy: bool,
    /// The minor version of the running agent.
    pub(crate) agent: Option<u32>,
    pub(crate) bpf: Table,
    /// Whether the last agent to start had the replacement. A reboot keeps this.
    pub(crate) had_replacement: bool,
    /// Whether the replacement has also come to route, since an agent last ran without it. A reboot keeps this.
    pub(crate) has_loaded: bool,
    /// Whether the running agent replies to clients directly, for another node.
    pub(crate) direct_return: bool,
    /// Whether the agent holds the health ports. Otherwise kube-proxy does, if it runs.
    pub(crate) agent_has_ports: bool,
    pub(crate) other_cni: bool,
    pub(crate) cleaning: bool,
    /// Whether anything has routed there since it was switched on.
    pub(crate) has_routed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Table {
    #[default]
    Empty,
    Live,
    /// Still forwarding, but no longer updated.
    Stale,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Mode {
    #[default]
    Iptables,
    Ipvs,
    Nftables,
}

impl Mode {
    pub(crate) fn named(name: &str) -> Self {
        match name.to_lowercase().as_str() {
            "ipvs" => Self::Ipvs,
            "nftables" => Self::Nftables,
            _ => Self::Iptables,
        }
    }

    pub(crate) fn configured(world: &World) -> Self {
        let text = world
            .get("configmaps", SYSTEM, "kube-proxy")
            .and_then(|it| it["data"]["config.conf"].as_str());
        let line = text
            .into_iter()
            .flat_map(str::lines)
            .find_map(|line| line.trim().trim_start_matches('"').strip_prefix("mode"));
        Self::named(line.unwrap_or_default().trim_matches(|it: char| !it.is_ascii_alphabetic()))
    }
}

impl Host {
    /// Whether a router follows the cluster's Services. Leftover rules do not.
    pub(crate) fn routes(self) -> bool {
        self.rules == Table::Live || self.bpf == Table::Live
    }

    /// Whether a ClusterIP leads anywhere, if only by leftover rules.
    pub(crate) fn forwards(self) -> bool {
        self.rules != Table::Empty || self.bpf != Table::Empty || self.stopgap
    }

    /// kube-proxy has started, and has yet to make its rules.
    pub(crate) fn with_kube_proxy(self, mode: Mode) -> Self {
        let has_other_rules = self.rules != Table::Empty && mode != self.mode;
        // It clears another mode's rules by itself only on the way to or from nftables.
        let leaves_rules = has_other_rules && ![mode, self.mode].contains(&Mode::Nftables);
        let rules = if has_other_rules { Table::Empty } else { self.rules.frozen() };
        Self {
            kube_proxy: true,
            rules,
            mode,
            other_rules: self.other_rules || leaves_rules,
            ..self
        }
    }

    pub(super) fn without_kube_proxy(self) -> Self {
        Self { kube_proxy: false, rules: self.rules.frozen(), ..self }
    }

    pub(crate) fn cleaned(self) -> Self {
        Self {
            rules: Table::Empty,
            other_rules: false,
            stopgap: false,
            has_had_kube_proxy: self.rules == Table::Live,
            ..self
        }
    }
}

impl Table {
    pub(super) fn frozen(self) -> Self {
        if self == Self::Live { Self::Stale } else { self }
    }
}
