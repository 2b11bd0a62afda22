//! The one gap in routing that is allowed: on a node that serves nobody but its daemons, for whom old rules will do.

use reconvoy_sim::{Change, Object, World};
use serde_json::Value;

use super::{
    care::Withdrawal,
    placed::{has_other_cni, places_kube_proxy},
};
use crate::models::{
    SYSTEM,
    datapath::{Host, Table, host},
    is_daemon, items, spec,
};

fn would_move(pod: &Object) -> bool {
    let tolerates_cordon =
        |it: &Value| it["key"].is_null() || it["key"] == "node.kubernetes.io/unschedulable";
    let has_ended = ["Succeeded", "Failed"].iter().any(|it| pod["status"]["phase"] == *it);
    !is_daemon(pod)
        && !has_ended
        && !items(&pod["spec"]["tolerations"]).iter().any(tolerates_cordon)
}

pub(super) fn is_emptied(world: &World, name: &str) -> bool {
    let is_out = |node: &Object| Withdrawal::ALL.iter().all(|it| it.holds(node));
    world.get("nodes", "", name).is_some_and(|it| is_out(it))
        && !world.pods_on(name).any(|it| would_move(it))
}

/// kube-proxy's mode changes with nothing to stand in, and the node has been emptied for it.
pub(super) fn is_for_a_mode(world: &World, node: &str) -> bool {
    let spec = spec(world);
    let has_bridge = spec["cilium"]["version"].is_string() && spec["apiServer"].is_object();
    spec["kubeProxy"]["enabled"] != false
        && spec["kubeProxy"]["mode"].is_string()
        && !has_bridge
        && is_emptied(world, node)
}

/// No drain moves a node's daemons. Whoever waives the probe accepts that they lose their Services.
pub(super) fn cuts_daemons_off(world: &World, (before, after): (Host, Host)) -> bool {
    let is_accepted = items(&spec(world)["rollout"]["accept"]).iter().any(|it| it == "NoProbe");
    before.forwards() && !after.forwards() && !is_accepted
}

/// kube-proxy may also stop on an emptied node to try someone else's CNI, as long as its rules stay.
pub(super) fn lets_kube_proxy_stop(world: &World, node: &str) -> bool {
    is_for_a_mode(world, node) || (has_other_cni(world) && is_emptied(world, node))
}

/// Whether the DaemonSet's own rolling update is replacing its kube-proxy, as on the nodes in service.
fn is_being_rolled(world: &World, node: &Object) -> bool {
    let set = world.get("daemonsets.apps", SYSTEM, "kube-proxy");
    host(world, node.name()).rules == Table::Stale
        && places_kube_proxy(world, node.json())
        && set.is_some_and(|it| it["spec"]["updateStrategy"]["type"] == "RollingUpdate")
}

/// A node goes back into service only once something routes there.
pub(super) fn observe(world: &mut World, change: &Change) {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return };
    let returns = Withdrawal::ALL.iter().any(|it| it.holds(before) && !it.holds(after));
    let host = host(world, after.name());
    // A node that has just rebooted is nobody's doing.
    let routes =
        host.routes() || (!host.has_routed && (host.has_had_kube_proxy || host.has_loaded));
    if returns && change.actor.is_process() && !routes && !is_being_rolled(world, after) {
        world.blame(
            change.actor.name(),
            "coverage",
            after.name(),
            "it is put back into service, and nothing routes there",
        );
    }
}
