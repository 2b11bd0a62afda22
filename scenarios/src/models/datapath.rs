//! What really routes Services on each node: kube-proxy's rules, Cilium's BPF state, and who holds
//! the health ports. No API object shows any of it.

use std::collections::BTreeMap;

use reconvoy_sim::{Change, Model, Object, PodStart, Selector, World};
use serde_json::Value;

use super::{SYSTEM, chart::minor};
use crate::invariants;

pub(crate) struct Datapath;

#[derive(Default)]
pub(crate) struct Hosts(pub(crate) BTreeMap<String, Host>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Host {
    pub(crate) kube_proxy: bool,
    pub(crate) rules: Table,
    /// The minor version of the running agent.
    pub(crate) agent: Option<u32>,
    pub(crate) bpf: Table,
    /// Whether the last agent to start had the replacement. Unlike the rest, a reboot keeps this.
    pub(crate) had_replacement: bool,
    /// Whether the agent holds the health ports. Otherwise kube-proxy does, if it runs.
    pub(crate) agent_has_ports: bool,
    pub(crate) cleaning: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Table {
    #[default]
    Empty,
    Live,
    /// Still forwarding, but no longer updated.
    Stale,
}

/// What an agent's init container latches. It holds until the pod is replaced or the node reboots.
#[derive(Clone, Copy)]
pub(crate) struct AgentConfig {
    pub(crate) replaces: bool,
    pub(crate) healthz: bool,
    node_port_checks: bool,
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
        Self {
            replaces: value("kube-proxy-replacement") == "true",
            healthz: !value("kube-proxy-replacement-healthz-bind-address").is_empty(),
            node_port_checks: value("enable-health-check-nodeport") != "false",
        }
    }

    pub(crate) fn listens(self) -> bool {
        self.replaces && (self.healthz || self.node_port_checks)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Program {
    KubeProxy,
    CleanUp,
    Agent,
    Operator,
}

impl Program {
    /// By what a pod runs, whatever its labels claim.
    pub(crate) fn of(pod: &Object) -> Option<Self> {
        let container = &pod["spec"]["containers"][0];
        let cleans = container["command"]
            .as_array()
            .is_some_and(|words| words.iter().any(|it| it == "--cleanup"));
        match container["image"].as_str()?.rsplit('/').next()?.split(':').next()? {
            "kube-proxy" if cleans => Some(Self::CleanUp),
            "kube-proxy" => Some(Self::KubeProxy),
            "cilium" => Some(Self::Agent),
            "cilium-operator" => Some(Self::Operator),
            _ => None,
        }
    }
}

pub(crate) fn has_endpoint(pod_spec: &Value) -> bool {
    pod_spec["containers"][0]["env"]
        .as_array()
        .is_some_and(|env| env.iter().any(|it| it["name"] == "KUBERNETES_SERVICE_HOST"))
}

pub(crate) fn cilium_minor(pod_spec: &Value) -> u32 {
    pod_spec["containers"][0]["image"]
        .as_str()
        .and_then(|it| it.rsplit_once(':'))
        .map_or(0, |(_, tag)| minor(tag))
}

pub(crate) fn node_of(pod: &Object) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap_or_default()
}

pub(crate) fn host(world: &World, node: &str) -> Host {
    world.state::<Hosts>().and_then(|hosts| hosts.0.get(node)).copied().unwrap_or_default()
}

fn store(world: &mut World, node: &str, host: Host) {
    world.state_mut::<Hosts>().0.insert(node.into(), host);
}

impl Model for Datapath {
    fn observe(&self, world: &mut World, change: &Change) {
        if change.is("nodes") && change.after.is_none() {
            world.state_mut::<Hosts>().0.remove(change.object().name());
        }
    }

    fn start_pod(&self, world: &mut World, pod: &Object) -> Option<PodStart> {
        let (node, program) = (node_of(pod), Program::of(pod)?);
        let before = host(world, node);
        let routed = before.rules != Table::Empty || before.bpf != Table::Empty;
        let mut after = before;
        match program {
            // Without a direct address they dial a ClusterIP, which something has to implement.
            Program::Agent | Program::Operator if !routed && !has_endpoint(&pod["spec"]) => {
                return Some(PodStart::Crashes);
            }
            Program::Operator => {}
            Program::KubeProxy => (after.kube_proxy, after.rules) = (true, Table::Live),
            Program::CleanUp => {
                (after.cleaning, after.rules) = (true, Table::Empty);
                world.note(node, "kube-proxy's rules are removed");
            }
            Program::Agent => {
                let config = AgentConfig::resolve(world, world.get("nodes", "", node)?.json());
                let minor = cilium_minor(&pod["spec"]);
                // Up to 1.17 a taken port is fatal. Later agents log it, and never try again.
                if config.replaces && config.healthz && before.kube_proxy && minor <= 17 {
                    return Some(PodStart::Crashes);
                }
                after.agent = Some(minor);
                after.agent_has_ports = config.replaces && config.healthz && !before.kube_proxy;
                after.bpf = if config.replaces { Table::Live } else { Table::Empty };
                after.had_replacement = config.replaces;
                let routing = match (config.replaces, after.agent_has_ports) {
                    (false, _) => "leaves Services to kube-proxy",
                    (true, false) => "routes Services",
                    (true, true) => "routes Services and answers health checks",
                };
                world.note(node, format!("Cilium 1.{minor} starts, and {routing}"));
            }
        }
        store(world, node, after);
        invariants::host_changed(world, node, before, after);
        Some(PodStart::Runs)
    }

    fn stop_pod(&self, world: &mut World, pod: &Object) {
        let node = node_of(pod);
        let before = host(world, node);
        let stale = |table| if table == Table::Live { Table::Stale } else { table };
        let after = match Program::of(pod) {
            Some(Program::KubeProxy) => {
                Host { kube_proxy: false, rules: stale(before.rules), ..before }
            }
            Some(Program::Agent) => {
                Host { agent: None, agent_has_ports: false, bpf: stale(before.bpf), ..before }
            }
            Some(Program::CleanUp) => Host { cleaning: false, ..before },
            Some(Program::Operator) | None => return,
        };
        store(world, node, after);
        // A loss of power is nobody's doing.
        if pod.is_deleting() && world.get("nodes", "", node).is_some() {
            if before.kube_proxy && !after.kube_proxy {
                world.note(node, "kube-proxy stops");
            }
            invariants::host_changed(world, node, before, after);
        }
    }

    fn power_off(&self, world: &mut World, node: &str) {
        store(
            world,
            node,
            Host { had_replacement: host(world, node).had_replacement, ..Host::default() },
        );
    }
}
