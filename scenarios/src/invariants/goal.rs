//! Convergence: in the end every node is as the `ClusterNetwork` asks.

use reconvoy_sim::World;

use serde_json::Value;

use super::{care::Withdrawal, placed::has_other_cni, routing::was_found_with_both};
use crate::models::{
    SYSTEM,
    chart::{FEATURES, minor},
    datapath::{Mode, Table, host},
    spec,
};

pub(super) fn nodes(world: &World) -> Result<(), String> {
    let spec = spec(world);
    let (version, wanted) =
        (spec["cilium"]["version"].as_str().map(minor), spec["kubeProxy"]["enabled"].as_bool());
    let (mode, is_theirs) =
        (spec["kubeProxy"]["mode"].as_str().map(Mode::named), has_other_cni(world));
    let config =
        world.get("configmaps", SYSTEM, "cilium-config").map_or(&Value::Null, |it| &it["data"]);
    let is_wrong = |(value, key): &&(&str, &str)| {
        (spec["cilium"]["values"][value]["enabled"] == true) != (config[key] == "true")
    };
    if let Some((value, _)) = FEATURES.iter().find(is_wrong).filter(|_| version.is_some()) {
        return Err(format!("{value} is not as the spec has it"));
    }
    let wants_ports = spec["cilium"]["healthzBindAddress"] != "" && !is_theirs;
    world.list("nodes", "").filter(|_| !spec.is_null()).try_for_each(|node| {
        let host = host(world, node.name());
        let by_kube_proxy = host.kube_proxy && host.rules == Table::Live && (host.bpf == Table::Empty || is_theirs);
        let by_cilium = !host.kube_proxy && host.rules == Table::Empty && host.bpf == Table::Live && host.agent_has_ports == wants_ports;
        let complaint = match wanted {
            _ if version.is_some() && host.agent != version => "does not run the wanted Cilium",
            _ if Withdrawal::Cordon.is_ours(world, node) => "is still cordoned",
            _ if Withdrawal::FromLoadBalancers.is_ours(world, node) => "is still out of its load balancers",
            _ if Withdrawal::FromHealthChecks.is_ours(world, node) => "still fails its health checks",
            _ if host.other_rules || host.stopgap => "has the rules of an earlier mode",
            _ if host.kube_proxy && mode.is_some_and(|mode| mode != host.mode) => "runs kube-proxy in another mode",
            Some(true) if !by_kube_proxy => "is not served by kube-proxy alone",
            Some(false) if !by_cilium => "is not served by the replacement alone, with its health ports and without stale rules",
            None if was_found_with_both(world) && host.rules == Table::Live && host.bpf == Table::Live => return Ok(()),
            None if !by_kube_proxy && !by_cilium => "is stuck between kube-proxy and Cilium",
            _ => return Ok(()),
        };
        Err(format!("{} {complaint}", node.name()))
    })
}

/// Not a matter of routing, but a cluster that is done must also say so.
pub(super) fn reported(world: &World) -> Result<(), String> {
    let Some(network) = world.get("clusternetworks.reconvoy.dev", "", "cluster") else {
        return Ok(());
    };
    let ready = network["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["type"] == "Ready");
    match ready.filter(|it| it["observedGeneration"] == network["metadata"]["generation"]) {
        Some(ready) if ready["status"] == "True" => Ok(()),
        Some(ready) => Err(ready["message"].as_str().unwrap_or_default().into()),
        None => Err("it has no Ready condition for this generation".into()),
    }
}
