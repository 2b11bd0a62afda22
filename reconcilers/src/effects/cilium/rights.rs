//! The rights that Helm needs, and the review of its release.

use reconvoy::{Rights, Verb::*};

const RBAC: (&str, &str) =
    ("rbac.authorization.k8s.io", "clusterrolebindings clusterroles rolebindings roles");
const IN_CHARTS: [(&str, &str); 11] = [
    ("", "configmaps endpoints namespaces resourcequotas secrets serviceaccounts services"),
    ("apps", "daemonsets deployments statefulsets"),
    ("batch", "cronjobs jobs"),
    ("cert-manager.io", "certificates"),
    ("cilium.io", "ciliumnodeconfigs"),
    ("discovery.k8s.io", "endpointslices"),
    ("gateway.networking.k8s.io", "gatewayclasses"),
    ("monitoring.coreos.com", "podmonitors servicemonitors"),
    ("networking.k8s.io", "ingressclasses ingresses"),
    ("policy", "poddisruptionbudgets"),
    RBAC,
];

/// The chart makes roles and privileged pods, so these amount to cluster-admin.
pub(super) fn of_helm() -> Rights {
    let on = |(group, all): (&str, &str), verbs| {
        Rights::on(group, &Vec::from_iter(all.split(' ')), verbs)
    };
    let others = [
        on(RBAC, &[Bind, Escalate][..]),
        on(("helm.cattle.io", "helmcharts"), &[List]),
        on(("helm.toolkit.fluxcd.io", "helmreleases"), &[Get]),
    ];
    let all = &[Get, List, Watch, Create, Update, Patch, Delete];
    IN_CHARTS.into_iter().map(|it| on(it, all)).chain(others).collect()
}
