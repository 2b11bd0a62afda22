//! kube-proxy as a DaemonSet: its configuration, where it runs, and the rules that it leaves behind.

mod clean_up;
mod configuration;
mod kubeadm;
mod manifests;
mod others;
mod settings;
mod steering;

use k8s_openapi::api::rbac::v1::PolicyRule;
use reconvoy::{Graph, GraphBuilder};

pub(crate) use self::{
    configuration::{Abandoned, Reconfiguration, reads_our_file, why_unconfigurable},
    kubeadm::kubeadm_is_as_planned,
    others::other_pod,
    settings::{KubeProxySettings, Mode},
    steering::{is_fit_to_start, placement_of},
};
use crate::{
    ClusterNetwork,
    observe::{Role, Sources},
    rbac::{named, rule},
    restarts::Restarts,
};

/// The key of its DaemonSet, and of its ConfigMap.
pub(crate) const KEY: &str = "kube-system/kube-proxy";
/// A record: when the cluster was taken over, something that the API does not show routed Services.
pub(crate) const UNSEEN_ROUTER: &str = "unseen-router";
/// On its pods: a digest of the configuration that they were made for.
pub(crate) const CONFIG_STAMP: &str = "reconvoy.dev/configuration";
/// On its DaemonSet: we replaced `RollingUpdate`, and put it back when that restarts nothing.
pub(crate) const WAS_ROLLING: &str = "reconvoy.dev/was-rolling";

pub(crate) fn graph(sources: &Sources) -> GraphBuilder<ClusterNetwork> {
    Graph::builder()
        .add(kubeadm::Kubeadm)
        .add(steering::Steering(sources.clone()))
        .for_each(Restarts { sources: sources.clone(), roles: &[Role::KubeProxy] })
        .for_each(clean_up::CleanUp(sources.clone()))
}

/// The rights that it needs in `kube-system`, besides the handover's. Running a privileged pod on
/// every node is among them.
pub fn rules() -> Vec<PolicyRule> {
    vec![
        rule("", "pods", "create delete"),
        rule("", "configmaps serviceaccounts", "create"),
        named(rule("", "serviceaccounts", "get"), "kube-proxy"),
        rule("apps", "daemonsets", "create"),
        named(rule("", "configmaps", "patch"), "kube-proxy kubeadm-config"),
        named(rule("apps", "daemonsets", "patch"), "kube-proxy"),
    ]
}

/// The cluster-wide rights to rebuild a kube-proxy that is missing.
pub fn rebuild_rules() -> Vec<PolicyRule> {
    let group = "rbac.authorization.k8s.io";
    vec![
        rule(group, "clusterrolebindings", "create"),
        named(rule(group, "clusterrolebindings", "get"), "reconvoy:node-proxier"),
        named(rule(group, "clusterroles", "bind"), "system:node-proxier"),
    ]
}
