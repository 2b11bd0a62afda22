//! What is sure to happen on a node sooner or later: the work of its kubelet and of the DaemonSet
//! controller, and an administrator who mends it.

use crate::{
    model::Profile,
    world::{Cluster, Events, Node, Phase, Proxy},
};

pub(crate) fn on(cluster: &Cluster, node: &Node) -> Events<Node> {
    let mut events = Events::new();
    let mut then = |what, change: &dyn Fn(&mut Node)| events.push((what, node.with(change)));

    match (node.agent.phase, node.agent.profile) {
        (Phase::Down, None) => then("the agent's pod starts", &|it| {
            let profile = cluster.next_profile(it);
            it.agent.profile = Some(profile);
            start_agent(it, profile);
        }),
        // A container that restarts keeps the profile that its pod has read.
        (Phase::Down, Some(profile)) if !node.breaks(profile) => {
            then("the agent stops crashing", &|it| start_agent(it, profile));
        }
        (Phase::Ready, profile) => then("the agent has synced", &|it| {
            (it.agent.phase, it.has_programs) = (Phase::Routing, profile != Some(Profile::Off));
        }),
        _ => {}
    }

    let is_wanted = cluster.places_proxy_on(node);
    match node.proxy.clone() {
        None if is_wanted => then("kube-proxy is Ready", &|it| {
            it.proxy = Some(Proxy { phase: Phase::Ready, ..cluster.new_proxy() });
        }),
        Some(_) if !is_wanted => then("kube-proxy leaves", &|it| it.proxy = None),
        _ => {}
    }
    match node.proxy.clone() {
        Some(proxy @ Proxy { phase: Phase::Down, .. }) => {
            then("kube-proxy is Ready again", &|it| {
                it.proxy = Some(Proxy { phase: Phase::Ready, mode: cluster.mode, ..proxy.clone() });
            })
        }
        Some(proxy @ Proxy { phase: Phase::Ready, mode, .. }) => {
            then("kube-proxy has synced", &|it| {
                it.proxy = Some(Proxy { phase: Phase::Routing, ..proxy.clone() });
                it.rules.retain(|it| *it != mode);
                it.rules.push(mode);
            })
        }
        _ => {}
    }

    // The kubelet admits the pod only while the node has the label.
    if node.cleaner == Some(false) && node.state.labels().cleans {
        then("the clean-up runs", &|it| {
            it.cleaner = Some(true);
            // A kube-proxy that runs puts its own rules back.
            it.rules = Vec::from_iter(it.proxy.as_ref().map(|it| it.mode));
        });
    }

    if node.flaw.is_some() {
        then("the node is mended", &|it| it.flaw = None);
    }
    events
}

fn start_agent(node: &mut Node, profile: Profile) {
    let works = !node.breaks(profile);
    node.agent.phase = if works { Phase::Ready } else { Phase::Down };
    node.has_programs &= profile != Profile::Off && !node.has_flaw_with(profile);
}
