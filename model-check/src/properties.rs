//! What must hold. It reads the ground truth, and blames the event that brings a danger about.

use crate::{
    model::{NodeState, Profile, Stage},
    world::{Cluster, Node, PRESENT, Phase, World},
};

/// Whether a node routes Services, and goes on doing so if all that has been written takes effect.
fn keeps_routing(cluster: &Cluster, node: &Node) -> bool {
    let will_restart =
        node.agent.profile.is_none() || node.state.pods_to_replace().iter().any(|it| it == PRESENT);
    let by_cilium =
        node.has_programs && !(will_restart && cluster.next_profile(node) == Profile::Off);
    by_cilium || (node.proxy_phase() == Phase::Routing && cluster.places_proxy_on(node))
}

fn would_route_after_a_boot(cluster: &Cluster, node: &Node) -> bool {
    cluster.places_proxy_on(node) || cluster.next_profile(node) != Profile::Off
}

fn may_have_proxy(cluster: &Cluster, node: &Node) -> bool {
    node.proxy.is_some() || cluster.places_proxy_on(node)
}

fn has_ports_apart(cluster: &Cluster, node: &Node) -> bool {
    let agent_wants_them =
        [node.agent.profile, Some(cluster.next_profile(node))].contains(&Some(Profile::Full));
    !(agent_wants_them && may_have_proxy(cluster, node))
}

fn cleans_alone(_: &Cluster, node: &Node) -> bool {
    !(node.cleaner == Some(false) && node.state.labels().cleans && node.proxy.is_some())
}

/// What an event of the operator's has broken on a node.
pub(crate) fn broken(before: (&Cluster, &Node), after: (&Cluster, &Node)) -> Option<&'static str> {
    let breaks =
        |holds: fn(&Cluster, &Node) -> bool| holds(before.0, before.1) && !holds(after.0, after.1);
    let (old, new, has_cilium) = (before.1, after.1, after.0.has_cilium());
    let is_restart = old.agent.phase > Phase::Down && new.agent.profile.is_none() && has_cilium;
    // No write of the default can wait for a node that joins at that moment. If someone else restarts
    // its agent before its first kube-proxy has synced, that is their doing.
    let is_theirs = before.0.default != after.0.default
        && old.state == NodeState::AtRest
        && old.agent.profile.is_none();
    let step = (old.state.name(), new.state.name());
    let faults = [
        (has_cilium && breaks(keeps_routing) && !is_theirs, "a node loses its last router"),
        (has_cilium && breaks(would_route_after_a_boot), "a node would not route after a reboot"),
        (has_cilium && breaks(has_ports_apart), "kube-proxy and the agent want the same ports"),
        (breaks(cleans_alone), "the clean-up meets kube-proxy"),
        (is_restart && !old.state.holds_slot(), "an agent that works is restarted without a slot"),
        (
            step.0 != step.1 && !NodeState::TRANSITIONS.contains(&step),
            "the move is not in the table",
        ),
    ];
    faults.into_iter().find_map(|(is_there, what)| is_there.then_some(what))
}

/// The same for an event that changes the cluster. It also concerns any node that would join.
pub(crate) fn broken_anywhere(before: &World, after: &World) -> Option<&'static str> {
    let (old, new) = (before.cluster.orders.course.stage, after.cluster.orders.course.stage);
    if old != new && !Stage::TRANSITIONS.contains(&(&format!("{old:?}"), &format!("{new:?}"))) {
        return Some("the change of stage is not in the table");
    }
    let joiner = Node::new(&before.cluster);
    let mut nodes = before.nodes.iter().zip(&after.nodes).chain([(&joiner, &joiner)]);
    nodes.find_map(|(old, new)| broken((&before.cluster, old), (&after.cluster, new)))
}

/// What is amiss with a world in which nothing more happens.
pub(crate) fn unfinished(World { cluster, nodes }: &World) -> Option<&'static str> {
    let has_proxy = cluster.orders.wishes.kube_proxy == Some(true);
    let goal = if has_proxy { Stage::Proxy } else { Stage::Replaced };
    let (profile, mode) = (Some(goal.default_profile()), has_proxy.then_some(cluster.wanted_mode));
    let any = |is_wrong: &dyn Fn(&Node) -> bool| nodes.iter().any(is_wrong);
    let has_old_agent = |it: &Node| {
        it.agent.phase != Phase::Routing || it.agent.is_outdated || it.agent.profile != profile
    };
    let faults = [
        (cluster.orders.course.stage != goal, "the cluster stops short of its goal"),
        (any(&|it| it.state != NodeState::AtRest || it.admission.is_some()), "a node stays pinned"),
        (cluster.has_cilium() && any(&has_old_agent), "an agent ends with the wrong settings"),
        (
            any(&|it| it.proxy.as_ref().map(|it| it.mode) != mode),
            "kube-proxy ends otherwise than asked",
        ),
        (any(&|it| it.rules != mode.as_slice()), "old rules of kube-proxy are left"),
        (cluster.has_profiles || any(&|it| it.cleaner.is_some()), "something of ours is left"),
    ];
    faults.into_iter().find_map(|(is_there, what)| is_there.then_some(what))
}
