//! `reconvoy probe`: its Service is new, so only a live router answers for it.

use std::{collections::BTreeMap, time::Duration};

use reconvoy_reconcilers::on_node::Probe;
use reconvoy_sim::{Moment, Object, PodProgress, World};

use super::{Host, Mode, Table, has_flaw, host, node_of, store};
use crate::models::{SYSTEM, items};

/// How long the pod's half waits for the host's.
const LINGER: Duration = Duration::from_secs(180);

/// The probes that run, by their tokens.
#[derive(Clone, Default)]
pub(super) struct Probes(BTreeMap<String, Halves>);

#[derive(Clone, Default)]
struct Halves {
    backend_since: Option<Moment>,
    backend_has_passed: bool,
    host_since: Option<Moment>,
    host_is_done: bool,
}

fn flag<'a>(pod: &'a Object, name: &str) -> Option<&'a str> {
    items(&pod["spec"]["containers"][0]["args"])
        .iter()
        .find_map(|it| it.as_str()?.strip_prefix(name))
}

fn halves<'a>(world: &'a mut World, pod: &Object) -> &'a mut Halves {
    world
        .state_mut::<Probes>()
        .0
        .entry(flag(pod, "--token=").unwrap_or_default().into())
        .or_default()
}

pub(super) fn poll(world: &mut World, pod: &Object) -> PodProgress {
    let (host, now, router) = (host(world, node_of(pod)), world.now(), flag(pod, "--from-host="));
    // A pod gets its network from the agent.
    if router.is_none()
        && host.agent.is_none()
        && world.get("daemonsets.apps", SYSTEM, "cilium").is_some()
        && halves(world, pod).backend_since.is_none()
    {
        return PodProgress::Continues;
    }
    let routes = match router {
        Some("replacement") => host.bpf == Table::Live,
        Some("kube-proxy") => host.rules == Table::Live,
        None if host.mode == Mode::Ipvs && has_flaw(world, node_of(pod), "hairpin") => {
            host.bpf == Table::Live
        }
        _ => host.routes(),
    };
    let probe = halves(world, pod);
    let since = if router.is_some() { &mut probe.host_since } else { &mut probe.backend_since };
    let lasted = now.since(*since.get_or_insert(now));
    probe.backend_has_passed |= routes && router.is_none();
    match router {
        Some(router) if routes && probe.backend_since.is_some() => {
            let stopgap = host.stopgap && router != "kube-proxy";
            store(world, node_of(pod), Host { stopgap, ..host });
            PodProgress::Succeeds
        }
        None if probe.backend_has_passed && (probe.host_is_done || lasted > LINGER) => {
            PodProgress::Succeeds
        }
        None if probe.backend_has_passed => PodProgress::Continues,
        _ if lasted > Probe::PATIENCE => PodProgress::Fails,
        _ => PodProgress::Continues,
    }
}

pub(super) fn stop(world: &mut World, pod: &Object) {
    let probe = halves(world, pod);
    match flag(pod, "--from-host=") {
        Some(_) => probe.host_is_done = true,
        None => probe.backend_since = None,
    }
}
