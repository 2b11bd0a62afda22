//! kube-proxy as a DaemonSet: its configuration, where it runs, and the rules that it leaves behind.

mod clean_up;
mod configuration;
mod kubeadm;
mod manifests;
mod others;
mod placement;
mod rebuild;
mod settings;
mod steering;

use reconvoy::{Edits, GraphBuilder, Output};

use self::{clean_up::CleanUp, steering::Steering};
pub(crate) use self::{
    configuration::{Abandoned, ProxyConfig, Reconfiguration, reads_our_file, why_unconfigurable},
    kubeadm::{KubeadmConfig, kubeadm_is_as_planned},
    others::other_pod,
    placement::placement_of,
    settings::{KubeProxySettings, Mode},
    steering::is_fit_to_start,
};
use crate::{
    ClusterNetwork, SYSTEM,
    handover::Plan,
    observe::{Kinds, Role},
    restarts::Restarts,
};

/// The key of its DaemonSet, and of its ConfigMap.
pub(crate) const KEY: &str = "kube-system/kube-proxy";
/// On its pods: a digest of the configuration that they were made for.
pub(crate) const CONFIG_STAMP: &str = "reconvoy.dev/configuration";
/// On its DaemonSet: we replaced `RollingUpdate`, and put it back when that restarts nothing.
pub(crate) const WAS_ROLLING: &str = "reconvoy.dev/was-rolling";

pub(crate) fn add_to(
    graph: &mut GraphBuilder<ClusterNetwork>,
    kinds: &Kinds,
    plan: &Output<Plan>,
) -> Output<()> {
    let (nodes, pods) = ([kinds.nodes.clone()], kinds.pods.clone().namespace(SYSTEM));
    let kubeadm_config = Edits::declare(&KubeadmConfig::source());
    graph.add("kubeadm", (kinds.sources(), plan, kubeadm_config), kubeadm::reconcile);
    graph.add("steering", Steering::declare(kinds, plan), Steering::reconcile);
    let restarts = Restarts::declare(kinds, plan, &pods, &[Role::KubeProxy]);
    graph.for_each("restarts", nodes.clone(), restarts, Restarts::reconcile);
    graph
        .for_each("clean-up", nodes, CleanUp::declare(kinds, plan, &pods), CleanUp::reconcile)
        .output()
}
