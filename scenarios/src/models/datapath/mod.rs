//! What really routes Services on each node: kube-proxy's rules, Cilium's BPF state, and who holds
//! the health ports. No API object shows any of it.

mod agent;
mod endpoints;
mod host;
mod probe;
pub(crate) mod referee;
mod sync;

use std::{collections::BTreeSet, time::Duration};

use reconvoy_sim::{Change, Model, Object, PodProgress, PodStart, StateCopier, World};
use serde_json::Value;

pub(crate) use self::{
    agent::AgentConfig,
    host::{Host, Hosts, Mode, Table},
    sync::{start_kube_proxy, stop_kube_proxy},
};
use self::{referee::Happening, sync::Router};
use super::{CILIUM_CRD, chart::minor, items};

pub(crate) struct Datapath;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Program {
    KubeProxy,
    CleanUp,
    Agent,
    Operator,
    OtherCni,
    Probe,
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
            "reconvoy" if container["args"][0] == "probe" => Some(Self::Probe),
            "reconvoy" if container["args"][0] == "clean-up" => Some(Self::CleanUp),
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
    endpoints::follow(world, node);
}

/// A node with this label has a flaw. docs/simulation.md lists them.
const FLAW: &str = "sim.reconvoy.dev/breaks";

/// The operator pods that started without the replacement.
#[derive(Clone, Default)]
pub(crate) struct PlainOperators(pub(crate) BTreeSet<String>);

fn has_flaw(world: &World, node: &str, flaw: &str) -> bool {
    world.get("nodes", "", node).is_some_and(|node| node.label(FLAW) == Some(flaw))
}

pub(crate) fn is_flawed(world: &World, node: &str) -> bool {
    world.get("nodes", "", node).is_some_and(|node| node.label(FLAW).is_some())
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

fn clean_up(world: &mut World, pod: &Object) {
    let (node, before) = (node_of(pod), host(world, node_of(pod)));
    let is_asked = items(&pod["spec"]["containers"][0]["args"]).iter().any(|it| it == "--stopgap");
    let stopgap = is_asked && (before.stopgap || before.rules != Table::Empty);
    world.note(node, "kube-proxy's rules are removed");
    change_host(world, node, Host { cleaning: true, stopgap, ..before.cleaned() }, "");
    if has_flaw(world, node, "clean-up") {
        let node = node.to_owned();
        world.after(Duration::from_secs(4), move |world| {
            world.stop_kubelet(&node, Duration::from_secs(3600))
        });
    }
}

impl Model for Datapath {
    fn states(&self) -> Vec<StateCopier> {
        vec![
            StateCopier::of::<Hosts>(),
            StateCopier::of::<PlainOperators>(),
            StateCopier::of::<agent::Latched>(),
            StateCopier::of::<endpoints::Behind>(),
            StateCopier::of::<probe::Probes>(),
            StateCopier::of::<sync::Lives>(),
        ]
    }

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
        // While the cluster is set up, a kube-proxy that has started will have synced in no time.
        let routed = before.forwards() || (before.kube_proxy && world.is_setting_up());
        let warm_up = match program {
            // Without a direct address they dial a ClusterIP, which even leftover rules implement.
            Program::Agent | Program::Operator if !routed && !has_endpoint(&pod["spec"]) => None,
            // A second copy finds its lock or its port taken.
            Program::Agent if before.agent.is_some() => None,
            Program::KubeProxy if before.kube_proxy => None,
            Program::OtherCni if before.other_cni => None,
            Program::Agent => agent::start(world, pod),
            Program::OtherCni => {
                change_host(
                    world,
                    node,
                    Host { other_cni: true, had_replacement: true, ..before },
                    "",
                );
                Some(Router::Cni.start(world, node))
            }
            Program::KubeProxy => {
                let mode = Mode::configured(world);
                let works = !has_flaw(world, node, &format!("{mode:?}").to_lowercase());
                works.then(|| start_kube_proxy(world, node, mode, ""))
            }
            Program::Operator => {
                start_operator(world, pod);
                return Some(PodStart::Runs);
            }
            Program::CleanUp => {
                clean_up(world, pod);
                return Some(PodStart::Runs);
            }
            Program::Probe => return Some(PodStart::Runs),
        };
        Some(warm_up.map_or(PodStart::Crashes, PodStart::WarmsUp))
    }

    fn poll_pod(&self, world: &mut World, pod: &Object) -> Option<PodProgress> {
        (Program::of(pod)? == Program::Probe).then(|| probe::poll(world, pod))
    }

    fn stop_pod(&self, world: &mut World, pod: &Object) {
        let (node, before) = (node_of(pod), host(world, node_of(pod)));
        let after = match Program::of(pod) {
            Some(Program::KubeProxy) => {
                Router::KubeProxy.stop(world, node);
                before.without_kube_proxy()
            }
            Some(Program::Agent | Program::OtherCni) => {
                Router::Cni.stop(world, node);
                let bpf = before.bpf.frozen();
                Host { agent: None, agent_has_ports: false, other_cni: false, bpf, ..before }
            }
            Some(Program::CleanUp) => Host { cleaning: false, ..before },
            Some(Program::Operator) => {
                return world.state_mut::<PlainOperators>().0.retain(|uid| uid != pod.uid());
            }
            Some(Program::Probe) => return probe::stop(world, pod),
            None => return,
        };
        // A loss of power is nobody's doing.
        match pod.is_deleting() && world.has_kubelet(node) {
            true => change_host(world, node, after, ""),
            false => store(world, node, after),
        }
    }

    fn power_off(&self, world: &mut World, node: &str) {
        let Host { had_replacement, has_loaded, has_had_kube_proxy, .. } = host(world, node);
        world.state_mut::<agent::Latched>().0.remove(node);
        Router::KubeProxy.stop(world, node);
        store(
            world,
            node,
            Host { had_replacement, has_loaded, has_had_kube_proxy, ..Host::default() },
        );
    }
}

/// The nodes of a copied cluster have BPF state from before the copy's agents start.
pub(crate) fn keep_forwarding(world: &mut World) {
    for node in world.list("nodes", "").cloned().collect::<Vec<_>>() {
        if AgentConfig::resolve(world, node.json()).replaces {
            store(
                world,
                node.name(),
                Host { bpf: Table::Stale, has_loaded: true, ..host(world, node.name()) },
            );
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
    referee::tell(world, node, Happening::HostChanged { before, after, by });
}
