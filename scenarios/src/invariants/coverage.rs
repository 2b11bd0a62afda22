//! Coverage and clean-up: a router goes only while another is live. Leftover rules do not count.

use std::collections::BTreeMap;

use reconvoy_sim::{Change, Model, StateCopier, World};

use super::{gap, intrusion, placed::places_kube_proxy};
use crate::models::datapath::{Host, Table, host, is_flawed};

const STEERING: [&str; 3] =
    ["reconvoy.dev/cilium-profile", "reconvoy.dev/kube-proxy", "reconvoy.dev/cleaning"];

/// The process that has last changed those labels of each node, and so has ordered what happens there.
#[derive(Clone, Default)]
pub(super) struct Labellers(BTreeMap<String, String>);

impl Model for Labellers {
    fn observe(&self, world: &mut World, change: &Change) {
        if let (Some(before), Some(after)) = (&change.before, &change.after)
            && change.is("nodes")
            && change.actor.is_process()
            && STEERING.iter().any(|it| before.label(it) != after.label(it))
        {
            world.state_mut::<Self>().0.insert(after.name().into(), change.actor.name().into());
        }
    }

    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<Self>()]
    }
}

/// Judges a program starting or stopping on a node.
pub(super) fn host_changed(world: &mut World, node: &str, (before, after): (Host, Host), by: &str) {
    // k8sd acts on its own. A kubelet and our agent act on the node's labels.
    let labeller = world.state::<Labellers>().and_then(|it| it.0.get(node).cloned());
    let by = labeller.as_deref().filter(|_| !by.starts_with("k8sd")).unwrap_or(by);
    // A pod that is only being replaced is judged by how long that takes.
    let leaves =
        || world.get("nodes", "", node).is_none_or(|it| !places_kube_proxy(world, it.json()));
    // Without an outsider's kube-proxy, an agent that is restarting is no worse off than it would have been.
    let was_needless = || after.bpf == Table::Stale && intrusion::culprit(world, node).is_some();
    if before.rules == Table::Live
        && !after.kube_proxy
        && !after.routes()
        && leaves()
        && !was_needless()
        && !gap::lets_kube_proxy_stop(world, node)
    {
        world.blame(
            by,
            "coverage",
            node,
            "kube-proxy was stopped, and Cilium does not route Services there",
        );
    }
    if before.bpf != Table::Empty && after.bpf == Table::Empty && !after.routes() {
        world.blame(
            by,
            "coverage",
            node,
            "Cilium gave up routing Services, and kube-proxy does not route them there",
        );
    }
    let is_covered =
        if before.rules == Table::Empty { after.has_loaded } else { after.bpf == Table::Live };
    let begins = !before.cleaning || (after.kube_proxy && !before.kube_proxy);
    let is_spared =
        || gap::is_for_a_mode(world, node) && !gap::cuts_daemons_off(world, (before, after));
    if after.cleaning && begins && (after.kube_proxy || !(is_covered || is_spared())) {
        let culprit =
            intrusion::culprit(world, node).filter(|_| after.has_loaded).unwrap_or(by.into());
        world.blame(
            &culprit,
            "clean-up",
            node,
            "kube-proxy's rules are removed while the node needs them",
        );
    }
}

/// Judges a node on which nothing has followed the endpoints for a long while.
pub(super) fn endpoints_missed(world: &mut World, node: &str) {
    let is_excused =
        !world.has_kubelet(node) || is_flawed(world, node) || gap::is_emptied(world, node);
    if !is_excused && host(world, node).has_routed {
        let culprit = intrusion::culprit(world, node).unwrap_or_default();
        world.blame(
            &culprit,
            "coverage",
            node,
            "it is in service, and for minutes nothing there has followed the Services",
        );
    }
}
