//! Budget and versions: how many nodes are disturbed at once, and never during an upgrade.

use std::collections::{BTreeMap, BTreeSet};

use reconvoy_sim::{Change, Model, Moment, Object, StateCopier, World};

use super::{
    care::Withdrawal,
    intrusion,
    placed::{has_other_cni, places_kube_proxy, pod},
};
use crate::models::{
    NETWORKS, SYSTEM,
    chart::minor,
    datapath::{AgentConfig, Program, Table, host, image_minor, node_of},
    limit, spec,
};

/// The simulated API server's.
const KUBERNETES_MINOR: u32 = 34;

pub(super) struct Pace;

#[derive(Clone, Default)]
struct Transit {
    /// Nodes whose agent or kube-proxy was deleted to restart it, until another is Ready.
    restarting: BTreeMap<String, Program>,
    /// Nodes whose labels were changed, until one implementation alone serves them.
    switching: BTreeSet<String>,
    /// Nodes that have begun to switch since they were last in service.
    begun: BTreeSet<String>,
    /// The minor version of each agent pod, and of each kubelet.
    agents: Versions,
    kubelets: Versions,
    mixed_since: Option<Moment>,
    has_had_canaries: bool,
}

#[derive(Clone, Default)]
struct Versions(BTreeMap<u32, BTreeSet<String>>);

impl Versions {
    fn set(&mut self, member: &str, minor: Option<u32>) {
        self.0.retain(|_, members| !members.remove(member) || !members.is_empty());
        if let Some(minor) = minor {
            self.0.entry(minor).or_default().insert(member.into());
        }
    }
}

fn transit(world: &mut World) -> &mut Transit {
    world.state_mut()
}

/// Whether the spec has ever picked nodes to go through a whole change before the others begin it.
pub(super) fn has_had_canaries(world: &World) -> bool {
    world.state::<Transit>().is_some_and(|it| it.has_had_canaries)
}

impl Model for Pace {
    fn invariants(&self) -> Vec<&str> {
        vec!["budget", "versions"]
    }

    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<Transit>()]
    }

    fn after_restore(&self, world: &mut World) {
        let all = transit(world);
        (all.restarting, all.switching) = Default::default();
    }

    fn observe(&self, world: &mut World, change: &Change) {
        let object = change.object();
        match (&*change.resource, &change.before, &change.after) {
            ("nodes", ..) => node_changed(world, change),
            (NETWORKS, ..) => {
                transit(world).has_had_canaries |=
                    object["spec"]["rollout"]["nodeSelector"].is_object()
            }
            ("pods", ..) => Program::of(object)
                .into_iter()
                .for_each(|program| pod_changed(world, change, program)),
            ("daemonsets.apps", Some(before), Some(after)) if object.name() == "cilium" => {
                let [old, new] =
                    [before, after].map(|set| image_minor(&set["spec"]["template"]["spec"]));
                if old != new {
                    chart_changed(world, new);
                }
            }
            _ => {}
        }
    }
}

fn node_changed(world: &mut World, change: &Change) {
    let (name, now) = (change.object().name(), world.now());
    let version = change
        .after
        .as_ref()
        .and_then(|node| node["status"]["nodeInfo"]["kubeletVersion"].as_str());
    let all = transit(world);
    if !Withdrawal::Cordon.holds(change.object()) {
        all.begun.remove(name);
    }
    all.kubelets.set(name, version.map(minor));
    all.mixed_since = all.mixed_since.or(Some(now)).filter(|_| all.kubelets.0.len() > 1);
    match (&change.before, &change.after) {
        (_, None) => drop((all.restarting.remove(name), all.switching.remove(name))),
        (Some(before), Some(after)) if change.alters("/metadata/labels") => {
            relabelled(world, before, after)
        }
        _ => {}
    }
}

fn relabelled(world: &mut World, before: &Object, after: &Object) {
    let [had, has] = [before, after].map(|node| {
        let config = AgentConfig::resolve(world, node.json());
        (config.replaces, config.listens(), places_kube_proxy(world, node.json()))
    });
    let node = after.name();
    if had != has && !is_out_of_order(world, node) && transit(world).switching.insert(node.into()) {
        if transit(world).begun.insert(node.into()) {
            check_versions(world, node);
        }
        check_budget(world, node);
    }
    settle(world, node);
}

/// What an outsider has done to a node is not the operator's disturbance, nor is mending it.
fn is_out_of_order(world: &World, node: &str) -> bool {
    let keeps_agent_down = host(world, node).kube_proxy
        && pod(world, node, Program::Agent).is_none_or(|it| !it.has_condition("Ready"));
    intrusion::of_host_service(world, node).is_some()
        || (keeps_agent_down && intrusion::culprit(world, node).is_some())
}

/// Takes a node out of transit once one implementation alone serves it, as its labels say.
pub(super) fn settle(world: &mut World, name: &str) {
    let Some(node) = world
        .get("nodes", "", name)
        .filter(|_| world.state::<Transit>().is_some_and(|it| it.switching.contains(name)))
    else {
        return;
    };
    let (host, config, is_theirs) =
        (host(world, name), AgentConfig::resolve(world, node.json()), has_other_cni(world));
    let is_settled = match places_kube_proxy(world, node.json()) {
        true => host.kube_proxy && (is_theirs || (!config.replaces && host.bpf == Table::Empty)),
        false => {
            host.rules == Table::Empty
                && pod(world, name, Program::KubeProxy).is_none()
                && (is_theirs || (config.listens() && host.bpf == Table::Live))
        }
    };
    if is_settled || is_out_of_order(world, name) {
        transit(world).switching.remove(name);
    }
}

fn check_versions(world: &mut World, node: &str) {
    let wanted = world
        .get("daemonsets.apps", SYSTEM, "cilium")
        .map_or(0, |set| image_minor(&set["spec"]["template"]["spec"]));
    let running: Vec<_> = match has_had_canaries(world) {
        true => pod(world, node, Program::Agent)
            .map(|it| image_minor(&it["spec"]))
            .into_iter()
            .collect(),
        false => transit(world).agents.0.keys().copied().collect(),
    };
    if let Some(behind) = running.into_iter().find(|minor| *minor != wanted) {
        world.violate(
            "versions",
            node,
            format!("it starts to switch while agents of 1.{behind} and 1.{wanted} are mixed"),
        );
    }
    let is_daemon_set = world.get("daemonsets.apps", SYSTEM, "kube-proxy").is_some();
    let heard = world.timing().map_or(world.now(), |it| it.heard);
    if is_daemon_set && transit(world).mixed_since.is_some_and(|since| since < heard) {
        world.violate(
            "versions",
            node,
            "it starts to switch while the kubelets are being upgraded",
        );
    }
}

fn pod_changed(world: &mut World, change: &Change, program: Program) {
    let pod = change.object();
    let (node, minor) = (node_of(pod), image_minor(&pod["spec"]));
    match program {
        Program::Agent => {
            transit(world).agents.set(pod.uid(), change.after.as_ref().map(|_| minor))
        }
        Program::KubeProxy
            if change.before.is_none()
                && !(KUBERNETES_MINOR - 3..=KUBERNETES_MINOR).contains(&minor) =>
        {
            return world.violate(
                "versions",
                node,
                format!("kube-proxy 1.{minor} is out of skew with the API server"),
            );
        }
        Program::KubeProxy => settle(world, node),
        _ => return,
    }
    let restarts =
        change.begins_deletion() && (program == Program::Agent || change.actor.is_process());
    if restarts && !is_out_of_order(world, node) && world.get("nodes", "", node).is_some() {
        transit(world).restarting.insert(node.into(), program);
        check_budget(world, node);
    } else if change.after.is_some()
        && !pod.is_deleting()
        && pod.has_condition("Ready")
        && transit(world).restarting.get(node) == Some(&program)
    {
        transit(world).restarting.remove(node);
    }
}

fn check_budget(world: &mut World, node: &str) {
    let limit = limit(&spec(world)["rollout"]["maxUnavailable"], "1", || node_count(world));
    let all = transit(world);
    let nodes = || {
        all.switching.iter().chain(all.restarting.keys().filter(|it| !all.switching.contains(*it)))
    };
    if all.switching.len() + all.restarting.len() > limit && nodes().count() > limit {
        let names = nodes().cloned().collect::<Vec<_>>().join(", ");
        world.violate(
            "budget",
            node,
            format!("{names} are in transit together, and the limit is {limit}"),
        );
    }
}

fn node_count(world: &World) -> usize {
    world.state::<Transit>().map_or(0, |it| it.kubelets.0.values().map(BTreeSet::len).sum())
}

fn chart_changed(world: &mut World, minor: u32) {
    if let Some(node) = transit(world).switching.first().cloned() {
        world.violate(
            "versions",
            &node,
            format!("the chart moves to 1.{minor} while it is switching"),
        );
    }
    if let Some(far) =
        transit(world).agents.0.keys().copied().find(|running| running.abs_diff(minor) > 1)
    {
        world.violate(
            "versions",
            "",
            format!("the chart moves to 1.{minor} while an agent of 1.{far} runs"),
        );
    }
}
