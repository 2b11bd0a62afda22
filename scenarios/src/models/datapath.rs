//! What really routes Services on each node: kube-proxy's rules, Cilium's BPF state, and who holds
//! the health ports. No API object shows any of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use reconvoy_sim::{Change, Model, Object, PodStart, Selector, World};
use serde_json::Value;

use super::{CILIUM_CRD, SYSTEM, chart::minor, items};
use crate::invariants;

pub(crate) struct Datapath;

#[derive(Default)]
pub(crate) struct Hosts(pub(crate) BTreeMap<String, Host>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Host {
    pub(crate) kube_proxy: bool,
    pub(crate) rules: Table,
    pub(crate) mode: Mode,
    /// Whether rules of another mode are left beside them.
    pub(crate) other_rules: bool,
    /// Whether kube-proxy has run since the last clean-up. A reboot keeps this.
    pub(crate) has_had_kube_proxy: bool,
    /// The minor version of the running agent.
    pub(crate) agent: Option<u32>,
    pub(crate) bpf: Table,
    /// Whether the last agent to start had the replacement. A reboot keeps this.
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
#[derive(Clone, Copy, PartialEq)]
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
            replaces: matches!(value("kube-proxy-replacement"), "true" | "strict"),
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
    OtherCni,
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
            "other-cni" => Some(Self::OtherCni),
            "cilium-operator" => Some(Self::Operator),
            _ => None,
        }
    }
}

pub(crate) fn has_endpoint(pod_spec: &Value) -> bool {
    let container = &pod_spec["containers"][0];
    items(&container["env"]).iter().any(|it| it["name"] == "KUBERNETES_SERVICE_HOST")
        || items(&container["args"])
            .iter()
            .filter_map(Value::as_str)
            .any(|it| it.starts_with("--k8s-api-server-urls"))
}

pub(crate) fn image_minor(pod_spec: &Value) -> u32 {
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

/// A node with this label has a flaw: its agent fails with the `replacement` or in a version such
/// as `1.19`, or the `clean-up` cuts it off.
const FLAW: &str = "sim.reconvoy.dev/breaks";

/// What each agent pod's init container found, by node. A restarted container does not look again.
#[derive(Default)]
struct Latched(BTreeMap<String, (String, AgentConfig)>);

/// The operator pods that started without the replacement.
#[derive(Default)]
pub(crate) struct PlainOperators(pub(crate) BTreeSet<String>);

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

    fn configured(world: &World) -> Self {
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
    pub(crate) fn with_kube_proxy(self, mode: Mode) -> Self {
        // It clears another mode's rules by itself only on the way to or from nftables.
        let leaves_rules = self.rules != Table::Empty
            && mode != self.mode
            && ![mode, self.mode].contains(&Mode::Nftables);
        Self {
            kube_proxy: true,
            rules: Table::Live,
            mode,
            other_rules: self.other_rules || leaves_rules,
            has_had_kube_proxy: true,
            ..self
        }
    }

    pub(crate) fn without_kube_proxy(self) -> Self {
        Self { kube_proxy: false, rules: self.rules.frozen(), ..self }
    }

    pub(crate) fn cleaned(self) -> Self {
        Self {
            rules: Table::Empty,
            other_rules: false,
            has_had_kube_proxy: self.kube_proxy,
            ..self
        }
    }
}

impl Table {
    fn frozen(self) -> Self {
        if self == Self::Live { Self::Stale } else { self }
    }
}

fn has_flaw(world: &World, node: &str, flaw: &str) -> bool {
    world.get("nodes", "", node).is_some_and(|node| node.label(FLAW) == Some(flaw))
}

/// `None` if it exits.
fn start_agent(world: &mut World, pod: &Object, before: Host) -> Option<Host> {
    let (node, minor) = (node_of(pod), image_minor(&pod["spec"]));
    let fresh = AgentConfig::resolve(world, world.get("nodes", "", node)?.json());
    let latched =
        world.state_mut::<Latched>().0.entry(node.into()).or_insert((String::new(), fresh));
    if latched.0 != pod.uid() {
        *latched = (pod.uid().into(), fresh);
    }
    let config = latched.1;
    // Up to 1.17 a taken port is fatal. Later agents log it, and never try again.
    let is_fatal = config.replaces && config.healthz && before.kube_proxy && minor <= 17;
    if is_fatal
        || (config.replaces && has_flaw(world, node, "replacement"))
        || has_flaw(world, node, &format!("1.{minor}"))
    {
        return None;
    }
    let agent_has_ports = config.replaces && config.healthz && !before.kube_proxy;
    let routing = match (config.replaces, agent_has_ports) {
        (false, _) => "leaves Services to kube-proxy",
        (true, false) => "routes Services",
        (true, true) => "routes Services and answers health checks",
    };
    world.note(node, format!("Cilium 1.{minor} starts, and {routing}"));
    let bpf = if config.replaces { Table::Live } else { Table::Empty };
    Some(Host {
        agent: Some(minor),
        agent_has_ports,
        bpf,
        had_replacement: config.replaces,
        ..before
    })
}

fn start_operator(world: &mut World, pod: &Object) {
    if world
        .get("customresourcedefinitions.apiextensions.k8s.io", "", "ciliumnodeconfigs.cilium.io")
        .is_none()
    {
        world.write_as("cilium-operator").load(CILIUM_CRD).ok();
    }
    if !AgentConfig::resolve(world, &Value::Null).replaces {
        world.state_mut::<PlainOperators>().0.insert(pod.uid().into());
    }
}

impl Model for Datapath {
    fn observe(&self, world: &mut World, change: &Change) {
        if change.is("nodes") && change.after.is_none() {
            world.state_mut::<Hosts>().0.remove(change.object().name());
        } else if change.is("pods") && change.begins_deletion() {
            // It gives up its lease when it is told to stop.
            world.state_mut::<PlainOperators>().0.remove(change.object().uid());
        }
    }

    fn start_pod(&self, world: &mut World, pod: &Object) -> Option<PodStart> {
        let (node, program) = (node_of(pod), Program::of(pod)?);
        let before = host(world, node);
        let routed = before.rules != Table::Empty || before.bpf != Table::Empty;
        let after = match program {
            // Without a direct address they dial a ClusterIP, which something has to implement.
            Program::Agent | Program::Operator if !routed && !has_endpoint(&pod["spec"]) => None,
            Program::Agent => start_agent(world, pod, before),
            Program::Operator => {
                start_operator(world, pod);
                Some(before)
            }
            Program::OtherCni => Some(Host { bpf: Table::Live, had_replacement: true, ..before }),
            Program::KubeProxy => Some(before.with_kube_proxy(Mode::configured(world))),
            Program::CleanUp => {
                world.note(node, "kube-proxy's rules are removed");
                if has_flaw(world, node, "clean-up") {
                    let node = node.to_owned();
                    world.after(Duration::from_secs(4), move |world| {
                        world.stop_kubelet(&node, Duration::from_secs(3600))
                    });
                }
                Some(Host { cleaning: true, ..before.cleaned() })
            }
        };
        let Some(after) = after else { return Some(PodStart::Crashes) };
        change_host(world, node, after, "");
        Some(PodStart::Runs)
    }

    fn stop_pod(&self, world: &mut World, pod: &Object) {
        let (node, before) = (node_of(pod), host(world, node_of(pod)));
        let after = match Program::of(pod) {
            Some(Program::KubeProxy) => before.without_kube_proxy(),
            Some(Program::Agent | Program::OtherCni) => {
                Host { agent: None, agent_has_ports: false, bpf: before.bpf.frozen(), ..before }
            }
            Some(Program::CleanUp) => Host { cleaning: false, ..before },
            Some(Program::Operator) => {
                return world.state_mut::<PlainOperators>().0.retain(|uid| uid != pod.uid());
            }
            None => return,
        };
        // A loss of power is nobody's doing.
        match pod.is_deleting() && world.get("nodes", "", node).is_some() {
            true => change_host(world, node, after, ""),
            false => store(world, node, after),
        }
    }

    fn power_off(&self, world: &mut World, node: &str) {
        let Host { had_replacement, has_had_kube_proxy, .. } = host(world, node);
        world.state_mut::<Latched>().0.remove(node);
        store(world, node, Host { had_replacement, has_had_kube_proxy, ..Host::default() });
    }
}

/// The nodes of a copied cluster have BPF state from before the copy's agents start.
pub(crate) fn keep_forwarding(world: &mut World) {
    for node in world.list("nodes", "").cloned().collect::<Vec<_>>() {
        if AgentConfig::resolve(world, node.json()).replaces {
            store(world, node.name(), Host { bpf: Table::Stale, ..host(world, node.name()) });
        }
    }
}

/// Stores what a program did to a node, and has it judged. `by` names a host's daemon, if it was one.
pub(crate) fn change_host(world: &mut World, node: &str, after: Host, by: &str) {
    let before = host(world, node);
    if before.kube_proxy && !after.kube_proxy {
        world.note(node, "kube-proxy stops");
    }
    store(world, node, after);
    invariants::host_changed(world, node, (before, after), by);
}
