//! Who put kube-proxy on a node that the operator had taken it from.

use std::{collections::BTreeMap, time::Duration};

use reconvoy_sim::{Change, Moment, World};

use super::placed::{places_kube_proxy, pod};
use crate::models::{datapath::Program, machines::Machines};

/// From a controller's last look at the DaemonSet until it sends the write that rests on that. No
/// write can be guarded by another object's version.
const RACE: Duration = Duration::from_secs(10);
/// The same for the last object of a Helm run.
const HELM_RACE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub(super) struct Intrusion {
    /// When the last outsider wrote the DaemonSet.
    began: Moment,
    /// Whether the write that is being judged is a process's.
    is_by_process: bool,
    /// The outsider whose DaemonSet is in force.
    author: Option<String>,
    /// The pods that came from it, by UID.
    pods: BTreeMap<String, String>,
}

pub(super) fn observe(world: &mut World, change: &Change) {
    let object = change.object();
    world.state_mut::<Intrusion>().is_by_process = change.actor.is_process();
    if change.is("daemonsets.apps")
        && object.name() == "kube-proxy"
        && change.alters("/spec")
        && !world.is_setting_up()
    {
        // Where the operator wants kube-proxy too, the outsider's pods become its own.
        let is_wanted = |node: &&std::sync::Arc<reconvoy_sim::Object>| {
            change.actor.is_process() && places_kube_proxy(world, node.json())
        };
        let wanted = world
            .list("nodes", "")
            .filter(is_wanted)
            .filter_map(|node| pod(world, node.name(), Program::KubeProxy));
        let wanted: Vec<_> = wanted.map(|pod| pod.uid().to_owned()).collect();
        let intrusion = world.state_mut::<Intrusion>();
        intrusion.pods.retain(|uid, _| !wanted.contains(uid));
        intrusion.author = (!change.actor.is_process()).then(|| change.actor.name().into());
        intrusion.began = if change.actor.is_process() { intrusion.began } else { change.at };
    } else if change.is("pods")
        && change.before.is_none()
        && Program::of(object) == Some(Program::KubeProxy)
    {
        let intrusion = world.state_mut::<Intrusion>();
        intrusion.pods.extend(intrusion.author.clone().map(|author| (object.uid().into(), author)));
    }
}

pub(super) fn of_host_service(world: &World, node: &str) -> Option<&'static str> {
    world.state::<Machines>()?.0.get(node)?.intruder
}

pub(super) fn culprit(world: &World, node: &str) -> Option<String> {
    if let Some(daemon) = of_host_service(world, node) {
        return Some(daemon.into());
    }
    let intrusion = world.state::<Intrusion>()?;
    let of_pod = || intrusion.pods.get(pod(world, node, Program::KubeProxy)?.uid());
    intrusion.author.as_ref().or_else(of_pod).cloned()
}

/// The outsider who is to blame for a clash that this write has brought about. A process answers for
/// its own write, unless that was on its way when the outsider came.
pub(super) fn culprit_of_write(world: &World, node: &str) -> Option<String> {
    let intrusion = world.state::<Intrusion>()?;
    let could_know = match world.timing() {
        Some(timing) => timing.sent.since(intrusion.began) > RACE,
        None => world.now().since(intrusion.began) > HELM_RACE,
    };
    culprit(world, node).filter(|_| {
        of_host_service(world, node).is_some() || !intrusion.is_by_process || !could_know
    })
}
