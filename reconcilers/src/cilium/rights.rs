//! The rights that Helm needs, and the review of its release.

use reconvoy::{Rights, Verb::*};

/// The chart makes roles and privileged pods, so these amount to cluster-admin.
pub(super) fn of_helm() -> Rights {
    const RBAC: (&str, &[&str]) = (
        "rbac.authorization.k8s.io",
        &["clusterrolebindings", "clusterroles", "rolebindings", "roles"],
    );
    let in_charts: [(&str, &[&str]); 11] = [
        (
            "",
            &[
                "configmaps",
                "endpoints",
                "namespaces",
                "resourcequotas",
                "secrets",
                "serviceaccounts",
                "services",
            ],
        ),
        ("apps", &["daemonsets", "deployments", "statefulsets"]),
        ("batch", &["cronjobs", "jobs"]),
        ("cert-manager.io", &["certificates"]),
        ("cilium.io", &["ciliumnodeconfigs"]),
        ("discovery.k8s.io", &["endpointslices"]),
        ("gateway.networking.k8s.io", &["gatewayclasses"]),
        ("monitoring.coreos.com", &["podmonitors", "servicemonitors"]),
        ("networking.k8s.io", &["ingressclasses", "ingresses"]),
        ("policy", &["poddisruptionbudgets"]),
        RBAC,
    ];
    let all = [Get, List, Watch, Create, Update, Patch, Delete];
    let others = [
        Rights::on(RBAC.0, RBAC.1, &[Bind, Escalate]),
        Rights::on("helm.cattle.io", &["helmcharts"], &[List]),
        Rights::on("helm.toolkit.fluxcd.io", &["helmreleases"], &[Get]),
    ];
    in_charts
        .into_iter()
        .map(|(group, resources)| Rights::on(group, resources, &all))
        .chain(others)
        .collect()
}
