//! What may happen at any moment: edits of the spec, and faults.

use crate::{
    model::{NodeState, Placement, Wishes},
    operator,
    world::{Cluster, Events, Flaw, Node, Phase, Setup, World},
};

pub(crate) fn of_cluster(world: &World, setup: Setup) -> Events<World> {
    let Cluster { orders, placement, .. } = &world.cluster;
    let wishes = |change: fn(&mut Wishes)| edited(world, |it| change(&mut it.orders.wishes));
    let other_mode = if world.cluster.wanted_mode == "ipvs" { "iptables" } else { "ipvs" };
    let mut events = vec![
        ("kubeProxy.enabled is flipped", wishes(|it| it.kube_proxy = it.kube_proxy.map(|it| !it))),
        ("kubeProxy.mode is changed", edited(world, |it| it.wanted_mode = other_mode)),
        ("rollout.paused is set", wishes(|it| it.paused = true)),
        ("rollout.nodeSelector is set", wishes(|it| it.has_canaries = true)),
    ];
    if world.cluster.has_cilium() {
        events.push(("cilium.values are changed", edited(world, |it| it.has_new_values = true)));
        events.push(("rollout.drain is flipped", wishes(|it| it.drains = !it.drains)));
    }
    if orders.course.stage.is_under_way() {
        events.push(("spec.cilium is removed", wishes(|it| it.frozen = true)));
    }
    if *placement != Placement::Everywhere {
        let restored = world.with(|it| {
            (it.cluster.placement, it.cluster.stamp) = (Placement::Everywhere, String::new())
        });
        events.push((KUBEADM, restored));
    }
    if world.nodes.len() == usize::from(setup.nodes) {
        events.push(("a node joins", world.with(|it| it.nodes.push(Node::new(&it.cluster)))));
    }
    events
}

pub(crate) const KUBEADM: &str = "kubeadm puts kube-proxy back";

/// The edits by which an administrator lets a rollout go on. They are sure to come.
pub(crate) fn amends(world: &World) -> Events<World> {
    let Wishes { paused, has_canaries, frozen, .. } = world.cluster.orders.wishes;
    let lift = |it: &mut Cluster| {
        let wishes = &mut it.orders.wishes;
        (wishes.paused, wishes.has_canaries, wishes.frozen) = (false, false, false);
    };
    let is_held = paused || has_canaries || frozen;
    Vec::from_iter(is_held.then(|| ("the spec lets every node go on", edited(world, lift))))
}

/// The spec's generation is always 0, and all earlier ones are -1.
fn edited(world: &World, edit: impl FnOnce(&mut Cluster)) -> World {
    world.with(|world| {
        edit(&mut world.cluster);
        for node in &mut world.nodes {
            node.failure.iter_mut().for_each(|it| it.generation = -1);
            if let NodeState::Retreating { generation, .. }
            | NodeState::Reverting { generation, .. } = &mut node.state
            {
                *generation = -1;
            }
        }
        // No commit passes until the cluster's pass has seen the new spec.
        operator::look(world);
    })
}

pub(crate) fn of_node(cluster: &Cluster, node: &Node) -> Events<Node> {
    let mut events = vec![("the node reboots", node.with(|it| reboot(cluster, it)))];
    if !cluster.has_cilium() {
        return events;
    }
    events.push(("someone deletes the agent's pod", node.with(Node::replace_agent)));
    for (what, flaw) in [
        ("the agent fails with the replacement", Flaw::AgentWithReplacement),
        ("the agent fails without the replacement", Flaw::AgentWithout),
    ] {
        let flawed = node.with(|it| it.flaw = Some(flaw));
        if node.agent.profile.is_some_and(|it| flawed.has_flaw_with(it)) {
            events.push((
                what,
                flawed.with(|it| (it.agent.phase, it.has_programs) = (Phase::Down, false)),
            ));
        }
        // It shows only at the next start.
        events.push((what, flawed));
    }
    events
}

/// Pods keep their UIDs, and read their settings again.
fn reboot(cluster: &Cluster, node: &mut Node) {
    if cluster.has_cilium() {
        (node.agent.phase, node.agent.profile) = (Phase::Down, None);
    }
    (node.has_programs, node.rules) = (false, Vec::new());
    node.proxy.iter_mut().for_each(|it| (it.phase, it.has_restarted) = (Phase::Down, true));
}
