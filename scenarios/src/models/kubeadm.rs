//! `kubeadm upgrade`, as far as it bears on kube-proxy.

use std::time::Duration;

use reconvoy_sim::{ApiError, World};
use serde_json::{Value, json};

use super::{KUBEADM, SYSTEM};

const OLD: &str = "v1.33.5";
const NEW: &str = "v1.34.3";
const PER_NODE: Duration = Duration::from_secs(120);

/// A cluster that is one minor version behind its API server.
pub(crate) fn install_old(world: &mut World) -> Result<(), ApiError> {
    world.write_as("kubectl").load(&KUBEADM.replace(NEW, OLD))?;
    world.list("nodes", "").cloned().collect::<Vec<_>>().iter().try_for_each(|node| {
        world
            .write_as("kubelet")
            .merge_status(node, json!({"nodeInfo": {"kubeletVersion": OLD}}))
            .map(drop)
    })
}

/// It replaces kube-proxy's whole DaemonSet, or makes it anew, and then the kubelets follow one by
/// one. kubeadm 1.32.0 does so even where `proxy.disabled` is set.
pub(crate) fn upgrade(world: &mut World, heeds_disabled: bool) -> Result<(), ApiError> {
    let text = world
        .get("configmaps", SYSTEM, "kubeadm-config")
        .and_then(|it| it["data"]["ClusterConfiguration"].as_str());
    let is_disabled = text
        .and_then(|it| serde_saphyr::from_str::<Value>(it).ok())
        .is_some_and(|it| it["proxy"]["disabled"] == true);
    let stock =
        serde_saphyr::from_multiple::<Value>(KUBEADM).unwrap_or_default().pop().unwrap_or_default();
    match world.get("daemonsets.apps", SYSTEM, "kube-proxy") {
        _ if is_disabled && heeds_disabled => {}
        Some(_) => drop(world.write_as("kubeadm").replace(stock)?),
        None => drop(world.write_as("kubeadm").create(stock)?),
    }
    upgrade_next_kubelet(world);
    Ok(())
}

fn upgrade_next_kubelet(world: &mut World) {
    let next = world
        .list("nodes", "")
        .find(|node| node["status"]["nodeInfo"]["kubeletVersion"] == OLD)
        .cloned();
    if let Some(node) = next {
        world
            .write_as("kubelet")
            .merge_status(&node, json!({"nodeInfo": {"kubeletVersion": NEW}}))
            .ok();
        world.after(PER_NODE, upgrade_next_kubelet);
    }
}
