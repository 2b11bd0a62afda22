//! kube-proxy: where its DaemonSet places pods, and the removal of the rules that it leaves behind.

mod clean_up;
mod kubeadm;
mod placement;

use reconvoy::{Graph, GraphBuilder};

pub(crate) use self::{
    kubeadm::kubeadm_is_told,
    placement::{EXCLUDED, Placement},
};
use crate::{ClusterNetwork, observe::Sources};

/// The key of its DaemonSet.
pub(crate) const KEY: &str = "kube-system/kube-proxy";

pub(crate) fn graph(sources: &Sources) -> GraphBuilder<ClusterNetwork> {
    Graph::builder()
        .add(kubeadm::Kubeadm)
        .add(placement::Steering(sources.clone()))
        .for_each(clean_up::CleanUp(sources.clone()))
}
