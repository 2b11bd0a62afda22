//! What must hold of nodes whose kubelet and kube-proxy are host services.

use std::{collections::BTreeMap, time::Duration};

use reconvoy_reconcilers::{
    agent::Service,
    node_config::{CONFIG_MAP, Data, K8SD_CONFIG_MAP},
};
use reconvoy_sim::{Change, Model, Moment, World};

use super::routing;
use crate::models::{
    fleet::Fleet,
    machines::{KUBELET_FILE, Machines},
    spec,
};

/// A node is back in service this long after its kubelet restarted.
const RECOVERY: Duration = Duration::from_secs(5);

pub(super) struct Publications;

#[derive(Default)]
struct Seen {
    /// Each content of `k8sd-config` that the operator was the last to write, and up to when it
    /// had heard the news then. A reader that lags may refuse one that has been replaced since.
    published_by_operator: BTreeMap<Data, Moment>,
    joined: BTreeMap<String, Moment>,
    /// The last node whose kubelet was restarted because its label said so, when, and who caused it.
    last_restart: Option<(String, Moment, String)>,
    /// Who last changed the flags of each labelled node.
    changed_by: BTreeMap<String, String>,
}

impl Model for Publications {
    fn invariants(&self) -> Vec<&str> {
        vec!["readable-config"]
    }

    fn observe(&self, world: &mut World, change: &Change) {
        let (name, by) = (change.object().name(), change.actor.name());
        if change.is("nodes") && change.before.is_none() {
            world.state_mut::<Seen>().joined.insert(name.into(), change.at);
        } else if change.is("configmaps") && name == K8SD_CONFIG_MAP {
            let is_ours = by.starts_with("operator");
            let data = serde_json::from_value(change.object()["data"].clone()).unwrap_or_default();
            let heard = world.timing().map_or(change.at, |it| it.heard);
            let published = &mut world.state_mut::<Seen>().published_by_operator;
            let _ = if is_ours { published.insert(data, heard) } else { published.remove(&data) };
            let says_off =
                change.after.as_ref().is_some_and(|it| it["data"]["kube-proxy-enabled"] == "false");
            let hosts =
                world.state::<crate::models::datapath::Hosts>().into_iter().flat_map(|it| &it.0);
            let lacking = hosts
                .filter(|(_, host)| host.agent.is_some() && !host.had_replacement)
                .map(|(node, _)| node.clone())
                .next();
            if let Some(node) = lacking.filter(|_| is_ours && says_off) {
                world.violate(
                    "coverage",
                    &node,
                    "k8sd-config turns kube-proxy off before this node has the replacement",
                );
            }
        } else if change.is("configmaps") && name == CONFIG_MAP {
            routing::check_all(world, by);
        }
    }
}

/// The operator is to blame only for a reader that it could know of: one that it had heard of,
/// and that does not pass for a Reconvoy agent.
pub(crate) fn config_refused(world: &mut World, node: &str, reader: &str, data: &Data) {
    let is_silent = world
        .get("nodes", "", node)
        .is_some_and(|it| it.annotation("reconvoy.dev/agent").is_none());
    let seen = world.state_mut::<Seen>();
    let was_known = seen
        .published_by_operator
        .get(data)
        .zip(seen.joined.get(node))
        .is_some_and(|(heard, joined)| joined <= heard);
    let culprit = if is_silent && was_known { "the operator" } else { reader };
    world.blame(
        culprit,
        "readable-config",
        node,
        format!("{reader} refuses k8sd-config, and keeps its old settings"),
    );
}

/// New kubelet settings reach one node at a time. Where k8sd has undone them, it is the cause of
/// that restart and of the one that puts them back.
pub(super) fn kubelet_restarted(world: &mut World, node: &str, changes_flags: bool, by: &str) {
    let is_chosen = world
        .get("nodes", "", node)
        .is_some_and(|it| it.label("reconvoy.dev/kubelet-settings").is_some());
    if changes_flags && is_chosen {
        let (now, seen) = (world.now(), world.state_mut::<Seen>());
        let undone_by = seen.changed_by.insert(node.into(), by.into()).filter(|it| is_k8sd(it));
        let cause = undone_by.unwrap_or(by.into());
        let last = seen.last_restart.replace((node.into(), now, cause.clone()));
        if let Some((other, _, its_cause)) = last.filter(|(other, at, _)| {
            other != node && now.since(*at) < RECOVERY && world.get("nodes", "", other).is_some()
        }) {
            let message = format!("its kubelet restarts together with that of {other}");
            world.blame(
                if is_k8sd(&its_cause) { &its_cause } else { &cause },
                "budget",
                node,
                message,
            );
        }
    }
}

fn is_k8sd(actor: &str) -> bool {
    actor.starts_with("k8sd")
}

pub(super) fn configured(world: &World) -> Result<(), String> {
    let (fleet, wanted) = (world.state::<Fleet>(), spec(world)["kubelet"]["clusterDNS"].as_str());
    if fleet.is_some_and(|it| it.pending > 0) {
        return Err("the fleet is still being changed".into());
    }
    world.state::<Machines>().into_iter().flat_map(|it| &it.0).try_for_each(|(node, machine)| {
        let flags = machine.service(Service::Kubelet).process.map(|(_, flags)| flags);
        let complaint = match flags {
            None => "has no kubelet running",
            Some(flags)
                if wanted.is_some_and(|dns| !flags.contains(&format!("--cluster-dns={dns}"))) =>
            {
                "runs kubelet with other flags than the spec's"
            }
            Some(_)
                if !machine.files.get(&KUBELET_FILE).is_some_and(|it| {
                    it.contains("# Edited by hand\n") && it.contains("--max-pods=300\n")
                }) =>
            {
                "has lost a line of its own"
            }
            Some(_) => return Ok(()),
        };
        Err(format!("{node} {complaint}"))
    })
}
