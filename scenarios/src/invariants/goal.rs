//! Convergence: in the end every node is as the `ClusterNetwork` asks.

use reconvoy_sim::World;

use crate::models::{
    chart::minor,
    datapath::{Table, host},
};

pub(super) fn nodes(world: &World) -> Result<(), String> {
    let Some(network) = world.get("clusternetworks.reconvoy.dev", "", "cluster") else {
        return Ok(());
    };
    let spec = &network["spec"];
    let (version, wanted) =
        (spec["cilium"]["version"].as_str().map(minor), spec["kubeProxy"]["enabled"].as_bool());
    world.list("nodes", "").try_for_each(|node| {
        let host = host(world, node.name());
        let by_kube_proxy =
            host.kube_proxy && host.rules == Table::Live && host.bpf == Table::Empty;
        let by_cilium = !host.kube_proxy
            && host.rules == Table::Empty
            && host.bpf == Table::Live
            && host.agent_has_ports;
        let complaint = match wanted {
            _ if version.is_some() && host.agent != version => "does not run the wanted Cilium",
            _ if node["spec"]["unschedulable"] == true => "is still cordoned",
            Some(true) if !by_kube_proxy => "is not served by kube-proxy alone",
            Some(false) if !by_cilium => {
                "is not served by Cilium alone, with its health ports and without stale rules"
            }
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
