//! Models of what the reconcilers manage. They follow the real systems, not our wishes.

pub(crate) mod chart;
pub(crate) mod datapath;
pub(crate) mod fleet;
pub(crate) mod flux;
pub(crate) mod helm;
pub(crate) mod kubeadm;
pub(crate) mod machines;
pub(crate) mod proxy;

pub(crate) const KUBEADM: &str = include_str!("kubeadm.yaml");
pub(crate) const CILIUM_CRD: &str = include_str!("cilium-crd.yaml");
pub(crate) const SYSTEM: &str = "kube-system";
pub(crate) const OPENSHIFT_CRD: &str = include_str!("openshift-crd.yaml");
pub(crate) const NETWORKS: &str = "clusternetworks.reconvoy.dev";

pub(crate) fn items(list: &serde_json::Value) -> &[serde_json::Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The spec of the `ClusterNetwork`, or null.
pub(crate) fn spec(world: &reconvoy_sim::World) -> &serde_json::Value {
    world.get(NETWORKS, "", "cluster").map_or(&serde_json::Value::Null, |network| &network["spec"])
}

/// A `maxUnavailable` as a number, or `default` if there is none.
pub(crate) fn limit(
    stated: &serde_json::Value,
    default: &str,
    total: impl FnOnce() -> usize,
) -> usize {
    let text = if stated.is_null() { default.into() } else { stated.to_string() };
    match text.trim_matches('"').strip_suffix('%') {
        Some(share) => (total() * share.parse().unwrap_or(0) / 100).max(1),
        None => text.trim_matches('"').parse().unwrap_or(1),
    }
}
pub(crate) const OTHER_CNI: &str = include_str!("other-cni.yaml");
pub(crate) const SIGNING_KEY: &str = include_str!("signing-key.pem");
pub(crate) const K8SD_KEY: &str = include_str!("k8sd-key.pem");
pub(crate) const PUBLIC_KEYS: &str = include_str!("public-keys.pem");

pub(crate) fn is_daemon(pod: &reconvoy_sim::Object) -> bool {
    items(&pod["metadata"]["ownerReferences"]).iter().any(|it| it["kind"] == "DaemonSet")
}
