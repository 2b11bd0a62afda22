//! kube-proxy as a DaemonSet: its settings, where it runs, and the rules that it leaves behind.

mod clean_up;
mod kubeadm;
mod manifests;
mod rebuild;
mod steering;

use reconvoy::{GraphBuilder, Output};

use self::{clean_up::Cleaner, kubeadm::Kubeadm, steering::Steering};
use super::restarts::Restarts;
use crate::{
    ClusterNetwork,
    api::names::{Role, SYSTEM},
    observe::Kinds,
    spec::Plan,
};

pub(crate) fn add_to(
    graph: &mut GraphBuilder<ClusterNetwork>,
    kinds: &Kinds,
    plan: &Output<Plan>,
) -> Output<()> {
    let (nodes, pods) = ([kinds.nodes.clone()], kinds.pods.clone().namespace(SYSTEM));
    graph.add("kubeadm", Kubeadm::declare(kinds, plan), Kubeadm::reconcile);
    graph.add("steering", Steering::declare(kinds, plan), Steering::reconcile);
    let restarts = Restarts::declare(kinds, plan, &pods, &[Role::KubeProxy]);
    graph.for_each("restarts", nodes.clone(), restarts, Restarts::reconcile);
    let cleaner = Cleaner::declare(kinds, plan, &pods);
    graph.for_each("clean-up", nodes, cleaner, Cleaner::reconcile).output()
}
