//! Budget and versions: how many nodes are disturbed at once, and never during an upgrade.

use std::collections::{BTreeMap, BTreeSet};

use reconvoy::Limit;
use reconvoy_sim::{Change, Model, Object, World};

use crate::models::{
    SYSTEM,
    datapath::{AgentConfig, Program, cilium_minor, host, node_of},
};

pub(super) struct Pace;

#[derive(Default)]
struct Transit {
    /// Nodes whose agent was deleted, until another is Ready.
    restarting: BTreeSet<String>,
    /// Nodes whose agent was told to replace kube-proxy, until the old rules are gone.
    switching: BTreeSet<String>,
    /// The minor version of each agent pod.
    agents: BTreeMap<u32, BTreeSet<String>>,
}

fn transit(world: &mut World) -> &mut Transit {
    world.state_mut()
}

impl Model for Pace {
    fn observe(&self, world: &mut World, change: &Change) {
        let object = change.object();
        match (&*change.resource, &change.before, &change.after) {
            ("nodes", _, None) => {
                transit(world).restarting.remove(object.name());
                transit(world).switching.remove(object.name());
            }
            ("nodes", Some(before), Some(after)) if change.alters("/metadata/labels") => {
                relabelled(world, before, after)
            }
            ("pods", ..) if Program::of(object) == Some(Program::Agent) => {
                agent_changed(world, change)
            }
            ("daemonsets.apps", Some(before), Some(after)) if object.name() == "cilium" => {
                let [old, new] =
                    [before, after].map(|set| cilium_minor(&set["spec"]["template"]["spec"]));
                if old != new {
                    chart_changed(world, new);
                }
            }
            _ => {}
        }
    }
}

fn relabelled(world: &mut World, before: &Object, after: &Object) {
    let [had, has] = [before, after].map(|node| AgentConfig::resolve(world, node.json()).replaces);
    let node = after.name();
    if had && !has {
        transit(world).switching.remove(node);
    } else if has && !had {
        let set = world.get("daemonsets.apps", SYSTEM, "cilium");
        let wanted = set.map_or(0, |set| cilium_minor(&set["spec"]["template"]["spec"]));
        if let Some(behind) = transit(world).agents.keys().copied().find(|minor| *minor != wanted) {
            world.violate(
                "versions",
                node,
                format!("it starts to switch while agents of 1.{behind} and 1.{wanted} are mixed"),
            );
        }
        transit(world).switching.insert(node.into());
        check_budget(world, node);
    }
}

fn agent_changed(world: &mut World, change: &Change) {
    let (pod, minor) = (change.object(), cilium_minor(&change.object()["spec"]));
    let node = node_of(pod);
    let exists = world.get("nodes", "", node).is_some();
    let agents = &mut transit(world).agents;
    if change.after.is_some() {
        agents.entry(minor).or_default().insert(pod.uid().into());
    } else if agents.get_mut(&minor).is_some_and(|pods| pods.remove(pod.uid()) && pods.is_empty()) {
        agents.remove(&minor);
    }
    if change.begins_deletion() && exists {
        transit(world).restarting.insert(node.into());
        check_budget(world, node);
    } else if change.after.is_some() && !pod.is_deleting() && pod.has_condition("Ready") {
        transit(world).restarting.remove(node);
    }
}

/// Drops the nodes that have finished switching, and returns the rest.
fn still_switching(world: &mut World) -> BTreeSet<String> {
    let mut nodes = std::mem::take(&mut transit(world).switching);
    nodes.retain(|node| {
        let has_kube_proxy =
            world.pods_on(node).any(|pod| Program::of(pod) == Some(Program::KubeProxy));
        has_kube_proxy || host(world, node).rules != Default::default()
    });
    transit(world).switching.clone_from(&nodes);
    nodes
}

fn check_budget(world: &mut World, node: &str) {
    let network = world.get("clusternetworks.reconvoy.dev", "", "cluster");
    let stated = network.map(|it| it["spec"]["rollout"]["maxUnavailable"].to_string());
    let limit = match stated.and_then(|text| text.trim_matches('"').parse().ok()) {
        Some(Limit::Count(count)) => count,
        Some(Limit::Percent(share)) => {
            (world.list("nodes", "").count() * usize::from(share)).div_ceil(100)
        }
        _ => 1,
    };
    let mut nodes = still_switching(world);
    nodes.extend(transit(world).restarting.iter().cloned());
    if nodes.len() > limit {
        let names = nodes.into_iter().collect::<Vec<_>>().join(", ");
        world.violate(
            "budget",
            node,
            format!("{names} are in transit together, and the limit is {limit}"),
        );
    }
}

fn chart_changed(world: &mut World, minor: u32) {
    if let Some(node) = still_switching(world).first() {
        world.violate(
            "versions",
            node,
            format!("the chart moves to 1.{minor} while it is switching"),
        );
    }
    if let Some(far) =
        transit(world).agents.keys().copied().find(|running| running.abs_diff(minor) > 1)
    {
        world.violate(
            "versions",
            "",
            format!("the chart moves to 1.{minor} while an agent of 1.{far} runs"),
        );
    }
}
