//! Cilium: its Helm values and their delivery, its per-node profiles, and the restarts of its agents.

pub(crate) mod chart;
mod comparison;
pub(crate) mod custody;
mod delivery;
mod features;
pub(crate) mod flux;
mod give_back;
mod helm;
mod helm_program;
mod installation;
pub(crate) mod live_config;
mod objections;
mod owner;
pub(crate) mod paths;
mod ports;
mod profile;
mod review;
mod revisions;
mod settings;
pub(crate) mod stamps;
pub(crate) mod values;
mod version;
pub(crate) mod version_change;

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::rbac::v1::PolicyRule;
use reconvoy::{Graph, GraphBuilder};

pub(crate) use self::{
    comparison::Difference,
    installation::Installation,
    live_config::LiveConfig,
    objections::OVERWRITE_ANNOTATION,
    owner::Owner,
    profile::{Profile, profiles_exist, rival_profile},
    review::{Past, Review},
    settings::{CiliumSettings, OWN_CHARTS, SecretValues},
    stamps::STAMP,
    version::Version,
};
pub use self::{
    helm::{Helm, Release, Revision, Upgrade},
    helm_program::HelmProgram,
};
use crate::{
    ClusterNetwork,
    observe::{Role, Sources},
    rbac::rule,
    restarts::Restarts,
};

/// Long enough to download a chart and apply it to a slow API server.
const HELM_DEADLINE: Duration = Duration::from_secs(300);

pub(crate) fn graph(helm: Arc<dyn Helm>, sources: &Sources) -> GraphBuilder<ClusterNetwork> {
    Graph::builder()
        .add(delivery::Delivery { helm, sources: sources.clone() })
        .deadline(HELM_DEADLINE)
        .add(profile::Profiles)
        .for_each(Restarts { sources: sources.clone(), roles: &[Role::Agent, Role::Envoy] })
}

/// The cluster-wide rights that it needs besides the handover's, Helm's among them. The chart
/// makes roles and privileged pods, so these amount to cluster-admin.
pub fn rules() -> Vec<PolicyRule> {
    let all = "get list watch create update patch delete";
    vec![
        rule(
            "",
            "configmaps endpoints namespaces resourcequotas secrets serviceaccounts services",
            all,
        ),
        rule("", "pods", "delete"),
        rule("apps", "daemonsets deployments statefulsets", all),
        rule("batch", "cronjobs jobs", all),
        rule("cert-manager.io", "certificates", all),
        rule("cilium.io", "ciliumnodeconfigs", all),
        rule("discovery.k8s.io", "endpointslices", all),
        rule("gateway.networking.k8s.io", "gatewayclasses", all),
        rule("helm.cattle.io", "helmcharts", "list"),
        rule("helm.toolkit.fluxcd.io", "helmreleases", "get"),
        rule("monitoring.coreos.com", "podmonitors servicemonitors", all),
        rule("networking.k8s.io", "ingressclasses ingresses", all),
        rule("policy", "poddisruptionbudgets", all),
        rule(
            "rbac.authorization.k8s.io",
            "clusterrolebindings clusterroles rolebindings roles",
            &format!("{all} bind escalate"),
        ),
    ]
}
