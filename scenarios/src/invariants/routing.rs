//! Coverage, reboot safety, bootstrap, ports and clean-up: no node is ever without Service routing.

use std::collections::BTreeSet;

use reconvoy_sim::{Change, Model, World};
use serde_json::{Value, json};

use crate::models::{
    SYSTEM,
    datapath::{AgentConfig, Host, Program, Table, has_endpoint, node_of},
};

pub(super) struct Routing;

/// The agent and operator pods that reach the API server through a Service.
#[derive(Default)]
struct Dependent(BTreeSet<String>);

/// Judges a program starting or stopping on a node.
pub(crate) fn host_changed(world: &mut World, node: &str, before: Host, after: Host) {
    if before.kube_proxy && !after.kube_proxy && after.bpf == Table::Empty {
        world.violate(
            "coverage",
            node,
            "kube-proxy was stopped, and Cilium does not route Services there",
        );
    }
    if before.bpf != Table::Empty && after.bpf == Table::Empty && !after.kube_proxy {
        world.violate(
            "coverage",
            node,
            "Cilium gave up routing Services, and kube-proxy does not run there",
        );
    }
    if after.cleaning && (after.kube_proxy || !after.had_replacement) {
        world.violate("clean-up", node, "kube-proxy's rules are removed while the node needs them");
    }
}

fn places_kube_proxy(world: &World, node: &Value) -> bool {
    let set = world.get("daemonsets.apps", SYSTEM, "kube-proxy");
    set.is_some_and(|set| !set.is_deleting() && World::would_place(set, node))
}

/// Judges what would happen if a node started afresh now.
fn check_node(world: &mut World, node: &Value) {
    let name = node["metadata"]["name"].as_str().unwrap_or_default();
    let (config, placed) = (AgentConfig::resolve(world, node), places_kube_proxy(world, node));
    let pod = |program| world.pods_on(name).find(|pod| Program::of(pod) == Some(program));
    let template =
        world.get("daemonsets.apps", SYSTEM, "cilium").map(|set| &set["spec"]["template"]["spec"]);
    let agent =
        pod(Program::Agent).filter(|pod| !pod.is_deleting()).map(|pod| &pod["spec"]).or(template);
    let (can_start, lingering) =
        (agent.is_some_and(has_endpoint), pod(Program::KubeProxy).is_some());
    if !(placed || (config.replaces && can_start)) {
        world.violate(
            "reboot-safety",
            name,
            "it would come up with neither kube-proxy nor a working replacement",
        );
    }
    if config.listens() && (placed || lingering) {
        world.violate(
            "ports",
            name,
            "an agent that starts now wants the health ports, and kube-proxy has them",
        );
    }
}

impl Model for Routing {
    fn observe(&self, world: &mut World, change: &Change) {
        let object = change.object();
        let cluster_wide = match &*change.resource {
            "nodes" if change.after.is_some() && change.alters("/metadata/labels") => {
                return check_node(world, object.json());
            }
            "pods" => return observe_pod(world, change),
            "daemonsets.apps" => change.alters("/spec") || change.begins_deletion(),
            "configmaps" => object.name() == "cilium-config",
            resource => resource == "ciliumnodeconfigs.cilium.io",
        };
        if cluster_wide && !world.is_setting_up() {
            for node in world.list("nodes", "").cloned().collect::<Vec<_>>() {
                check_node(world, node.json());
            }
            check_node(
                world,
                &json!({"metadata": {"name": "a new node", "labels": {"kubernetes.io/os": "linux"}}}),
            );
        }
    }
}

fn observe_pod(world: &mut World, change: &Change) {
    let pod = change.object();
    match Program::of(pod) {
        Some(Program::Agent | Program::Operator) if !has_endpoint(&pod["spec"]) => {
            let dependent = &mut world.state_mut::<Dependent>().0;
            let _ = if change.after.is_none() || pod.is_deleting() {
                dependent.remove(pod.name())
            } else {
                dependent.insert(pod.name().into())
            };
        }
        Some(Program::KubeProxy) if change.begins_deletion() => {
            let leaves = world
                .get("nodes", "", node_of(pod))
                .is_some_and(|node| !places_kube_proxy(world, node.json()));
            if let (true, Some(dependent)) =
                (leaves, world.state_mut::<Dependent>().0.first().cloned())
            {
                world.violate(
                    "bootstrap",
                    node_of(pod),
                    format!("kube-proxy leaves while {dependent} has no direct API endpoint"),
                );
            }
        }
        _ => {}
    }
}
