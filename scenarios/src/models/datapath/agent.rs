//! Cilium's agent: what it reads as it starts, what it dies of, and how long it takes to route.

use std::{collections::BTreeMap, time::Duration};

use reconvoy_sim::{Object, Selector, World};
use serde_json::Value;

use super::{Host, Table, change_host, has_flaw, host, image_minor, node_of, sync::Router};
use crate::models::SYSTEM;

/// What an agent's init container latches. It holds until the pod is replaced or the node reboots.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct AgentConfig {
    pub(crate) replaces: bool,
    pub(crate) healthz: bool,
    node_port_checks: bool,
    direct_return: bool,
    /// It has a feature without what that needs.
    is_contradictory: bool,
}

impl AgentConfig {
    /// `cilium-config`, overridden by the matching `CiliumNodeConfig`s in name order.
    pub(crate) fn resolve(world: &World, node: &Value) -> Self {
        let matching = world.list("ciliumnodeconfigs.cilium.io", SYSTEM);
        let matching = matching.filter(|it| {
            Selector::from_json(&it["spec"]["nodeSelector"]).matches(&node["metadata"]["labels"])
        });
        let base = world.get("configmaps", SYSTEM, "cilium-config").map(|it| &it["data"]);
        let layers: Vec<_> =
            base.into_iter().chain(matching.map(|it| &it["spec"]["defaults"])).collect();
        let value = |key: &str| {
            layers.iter().rev().find_map(|layer| layer[key].as_str()).unwrap_or_default()
        };
        let (replaces, is_on) =
            (matches!(value("kube-proxy-replacement"), "true" | "strict"), |key| {
                value(key) == "true"
            });
        Self {
            replaces,
            direct_return: matches!(value("bpf-lb-mode"), "dsr" | "hybrid"),
            is_contradictory: (is_on("enable-ip-masq-agent") && !is_on("enable-bpf-masquerade"))
                || (is_on("enable-bbr") && !replaces),
            healthz: !value("kube-proxy-replacement-healthz-bind-address").is_empty(),
            node_port_checks: value("enable-health-check-nodeport") != "false",
        }
    }

    pub(crate) fn listens(self) -> bool {
        self.replaces && (self.healthz || self.node_port_checks)
    }
}

/// What each agent pod's init container found, by node. A restarted container does not look again.
#[derive(Clone, Default)]
pub(super) struct Latched(pub(super) BTreeMap<String, (String, AgentConfig)>);

/// Returns how long it takes to be Ready, or `None` if it exits.
pub(super) fn start(world: &mut World, pod: &Object) -> Option<Duration> {
    let (node, minor) = (node_of(pod), image_minor(&pod["spec"]));
    let before = host(world, node);
    let fresh = AgentConfig::resolve(world, world.get("nodes", "", node)?.json());
    let latched =
        world.state_mut::<Latched>().0.entry(node.into()).or_insert((String::new(), fresh));
    if latched.0 != pod.uid() {
        *latched = (pod.uid().into(), fresh);
    }
    let config = latched.1;
    // Up to 1.17 a taken port is fatal. Later agents log it, and never try again.
    let lacks_port = config.replaces && config.healthz && before.kube_proxy && minor <= 17;
    let flaws = [
        ("replacement", config.replaces),
        ("listeners", config.listens()),
        ("no-replacement", !config.replaces && before.had_replacement),
        (&format!("1.{minor}"), true),
    ];
    if lacks_port
        || config.is_contradictory
        || flaws.iter().any(|(flaw, strikes)| *strikes && has_flaw(world, node, flaw))
    {
        return None;
    }
    let agent_has_ports = config.replaces && config.healthz && !before.kube_proxy;
    let routing = match (config.replaces, agent_has_ports) {
        (false, _) => "leaves Services to kube-proxy",
        (true, false) => "loads the replacement",
        (true, true) => "loads the replacement and answers health checks",
    };
    world.note(node, format!("Cilium 1.{minor} starts, and {routing}"));
    let running = Host {
        agent: Some(minor),
        agent_has_ports,
        had_replacement: config.replaces,
        direct_return: config.replaces && config.direct_return,
        ..before
    };
    if !config.replaces {
        change_host(world, node, Host { bpf: Table::Empty, has_loaded: false, ..running }, "");
        return Some(Router::Cni.warm_up(world));
    }
    change_host(world, node, running, "");
    Some(Router::Cni.start(world, node))
}
