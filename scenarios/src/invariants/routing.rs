//! Reboot safety, bootstrap, ports and evidence: what the API says leaves no node without routing.

use std::collections::{BTreeMap, BTreeSet};

use reconvoy_sim::{Change, Model, Object, StateCopier, World};
use serde_json::{Value, json};

use super::{
    gap, intrusion, pace,
    placed::{has_other_cni, places_kube_proxy, pod},
};
use crate::models::{
    SYSTEM,
    datapath::{AgentConfig, Mode, Program, has_endpoint, host, node_of},
};

pub(super) struct Routing;

#[derive(Clone, Default)]
struct Watch {
    /// The agent and operator pods that reach the API server through a Service, with their nodes.
    dependent: BTreeMap<String, String>,
    /// The invariants that do not hold now, each with its node. Only the first breach is blamed.
    broken: BTreeSet<(&'static str, String)>,
    /// A new cluster has no routing to lose.
    has_been_routed: bool,
    /// The invariants that a copied cluster's defaults broke as it was found, and have ever since.
    found_broken: BTreeSet<&'static str>,
    /// It was found with both kube-proxy and the replacement.
    found_with_both: bool,
}

const NEW_NODE: &str = "a new node";

fn new_node() -> Value {
    json!({"metadata": {"name": NEW_NODE, "labels": {"kubernetes.io/os": "linux"}}})
}

/// What a live cluster gets wrong already is no fault of the change that is rehearsed on its copy.
pub(crate) fn accept_as_found(world: &mut World) {
    let has_both =
        AgentConfig::resolve(world, &new_node()).replaces && places_kube_proxy(world, &new_node());
    let watch = world.state_mut::<Watch>();
    (watch.found_with_both, watch.found_broken) = (has_both, ["reboot-safety", "ports"].into());
    check_node(world, &new_node(), "");
}

pub(super) fn was_found_with_both(world: &World) -> bool {
    world.state::<Watch>().is_some_and(|watch| watch.found_with_both)
}

/// Judges what would happen if a node started afresh now.
pub(super) fn check_node(world: &mut World, node: &Value, by: &str) {
    let name = node["metadata"]["name"].as_str().unwrap_or_default();
    let (config, placed) = (AgentConfig::resolve(world, node), places_kube_proxy(world, node));
    let template =
        world.get("daemonsets.apps", SYSTEM, "cilium").map(|set| &set["spec"]["template"]["spec"]);
    let agent = pod(world, name, Program::Agent)
        .filter(|pod| !pod.is_deleting())
        .map(|pod| &pod["spec"])
        .or(template);
    let is_routed = placed
        || has_other_cni(world)
        || gap::is_for_a_mode(world, name)
        || (config.replaces && agent.is_some_and(has_endpoint));
    let clashes = config.listens()
        && (placed
            || host(world, name).kube_proxy
            || pod(world, name, Program::KubeProxy).is_some());
    let intruder = clashes.then(|| intrusion::culprit_of_write(world, name)).flatten();
    let watch = world.state_mut::<Watch>();
    watch.has_been_routed |= is_routed;
    let verdicts = [
        (
            "reboot-safety",
            watch.has_been_routed && !is_routed,
            by,
            "it would come up with neither kube-proxy nor a working replacement",
        ),
        (
            "ports",
            clashes,
            intruder.as_deref().unwrap_or(by),
            "an agent that starts now wants the health ports, and kube-proxy has them",
        ),
    ];
    for (invariant, is_broken, culprit, message) in verdicts {
        let (watch, entry) = (world.state_mut::<Watch>(), (invariant, name.to_owned()));
        if !is_broken {
            watch.broken.remove(&entry);
            watch.found_broken.retain(|it| name != NEW_NODE || *it != invariant);
        } else if !watch.found_broken.contains(invariant) && watch.broken.insert(entry) {
            world.blame(culprit, invariant, name, message);
        }
    }
}

pub(super) fn check_all(world: &mut World, by: &str) {
    for node in world.list("nodes", "").cloned().collect::<Vec<_>>() {
        check_node(world, node.json(), by);
    }
    check_node(world, &new_node(), by);
}

/// What outside actors broke has been repaired.
pub(super) fn repaired(world: &World) -> Result<(), String> {
    let first = world.state::<Watch>().and_then(|watch| watch.broken.first());
    first
        .map_or(Ok(()), |(invariant, node)| Err(format!("{invariant:?} is still broken on {node}")))
}

impl Model for Routing {
    fn invariants(&self) -> Vec<&str> {
        vec!["bootstrap", "clean-up", "coverage", "evidence", "ports", "reboot-safety"]
    }

    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<Watch>(), StateCopier::of::<intrusion::Intrusion>()]
    }

    fn observe(&self, world: &mut World, change: &Change) {
        let (object, by) = (change.object(), change.actor.name());
        intrusion::observe(world, change);
        if change.is("nodes") {
            gap::observe(world, change);
        }
        let cluster_wide = match (&*change.resource, &change.before, &change.after) {
            ("nodes", _, None) => {
                return world.state_mut::<Watch>().broken.retain(|(_, node)| node != object.name());
            }
            ("nodes", before, Some(after)) if change.alters("/metadata/labels") => {
                check_node(world, after.json(), by);
                return before
                    .iter()
                    .for_each(|before| check_evidence(world, before, after, change.actor.name()));
            }
            ("pods", ..) => return observe_pod(world, change),
            ("daemonsets.apps", ..) => change.alters("/spec") || change.begins_deletion(),
            ("configmaps", ..) => object.name() == "cilium-config",
            (resource, ..) => resource == "ciliumnodeconfigs.cilium.io",
        };
        if cluster_wide && world.is_setting_up() {
            world.state_mut::<Watch>().has_been_routed |= change.is("daemonsets.apps");
        } else if cluster_wide {
            check_all(world, by);
        }
    }
}

/// A label may send one implementation away only after the other has really started there.
fn check_evidence(world: &mut World, before: &Object, after: &Object, by: &str) {
    let (node, host) = (after.name(), host(world, after.name()));
    let [had, has] = [before, after].map(|it| {
        (places_kube_proxy(world, it.json()), AgentConfig::resolve(world, it.json()).replaces)
    });
    if had.0 && !has.0 && !host.has_loaded && !gap::lets_kube_proxy_stop(world, node) {
        world.blame(
            by,
            "evidence",
            node,
            "kube-proxy is sent away, and the replacement has not come to route there",
        );
    }
    let started = host.with_kube_proxy(Mode::configured(world));
    if !had.0 && has.0 && gap::cuts_daemons_off(world, (host, started)) {
        let message =
            "kube-proxy is let back to remove the only rules there, before it makes its own";
        world.blame(by, "coverage", node, message);
    }
    if had.1 && !has.1 && host.had_replacement && !host.has_had_kube_proxy {
        world.blame(
            by,
            "evidence",
            node,
            "the replacement is turned off, and kube-proxy has not started there",
        );
    }
}

fn observe_pod(world: &mut World, change: &Change) {
    let pod = change.object();
    match Program::of(pod) {
        Some(Program::Agent | Program::Operator) if !has_endpoint(&pod["spec"]) => {
            let dependent = &mut world.state_mut::<Watch>().dependent;
            let _ = if change.after.is_none() || pod.is_deleting() {
                dependent.remove(pod.name())
            } else {
                dependent.insert(pod.name().into(), node_of(pod).into())
            };
        }
        Some(Program::KubeProxy) if change.begins_deletion() || change.after.is_none() => {
            let Some(node) = world.get("nodes", "", node_of(pod)).cloned() else { return };
            let leaves =
                !places_kube_proxy(world, node.json()) && !gap::is_for_a_mode(world, node.name());
            // An agent never moves, so beside a canary the others may wait for their turn.
            let is_canary = pace::has_had_canaries(world);
            let matters = |(pod, on): &(&String, &String)| {
                !is_canary || *on == node.name() || pod.starts_with("cilium-operator")
            };
            let dependent = world
                .state_mut::<Watch>()
                .dependent
                .iter()
                .find(matters)
                .map(|(pod, _)| pod.clone());
            if let Some(dependent) = dependent.filter(|_| leaves) {
                world.violate(
                    "bootstrap",
                    node.name(),
                    format!("kube-proxy leaves while {dependent} has no direct API endpoint"),
                );
            }
            check_node(world, node.json(), change.actor.name());
        }
        _ => {}
    }
}
