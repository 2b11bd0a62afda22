//! Cilium's Helm values: the user's, and those that are computed from the other fields.

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::{
    api::LiveConfig,
    spec::fields::{Checked, Endpoint, Ranges},
    support::{
        paths::{at, leaves, set, text},
        secrecy::MASK,
    },
};

/// An address family, and its names in the values and in `cilium-config`.
pub(crate) struct Family {
    pub(crate) name: &'static str,
    pub(crate) pool: &'static str,
    pub(super) mask: &'static str,
    pub(super) default_pool: &'static str,
    pub(super) default_mask: &'static str,
}

pub(crate) const FAMILIES: [Family; 2] = [
    Family {
        name: "ipv4",
        pool: "ipam.operator.clusterPoolIPv4PodCIDRList",
        mask: "ipam.operator.clusterPoolIPv4MaskSize",
        default_pool: "10.0.0.0/8",
        default_mask: "24",
    },
    Family {
        name: "ipv6",
        pool: "ipam.operator.clusterPoolIPv6PodCIDRList",
        mask: "ipam.operator.clusterPoolIPv6MaskSize",
        default_pool: "fd00::/104",
        default_mask: "120",
    },
];

impl Family {
    pub(super) fn is_v6(&self) -> bool {
        self.name == "ipv6"
    }

    pub(crate) fn ranges(&self, pods: &[IpNet]) -> Vec<String> {
        pods.iter().filter(|it| it.addr().is_ipv6() == self.is_v6()).map(IpNet::to_string).collect()
    }

    pub(crate) fn pool_key(&self) -> String {
        format!("cluster-pool-{}-cidr", self.name)
    }

    pub(crate) fn is_on(&self, live: &LiveConfig) -> bool {
        live.value(&format!("enable-{}", self.name)).map_or(!self.is_v6(), |it| it == "true")
    }

    /// Whether `podCIDRs` gives its pool.
    pub(crate) fn is_computed(&self, values: &Value, ranges: &Ranges) -> bool {
        at(values, "ipam.mode").as_str().is_none_or(|mode| mode == "cluster-pool")
            && !self.ranges(&ranges.pods).is_empty()
    }
}

const USE_HEALTHZ: &str = "use spec.cilium.healthzBindAddress";
/// Values that only we may set, and what to use in their place.
pub(crate) const OWNED: [(&str, &str); 9] = [
    ("kubeProxyReplacement", "use spec.kubeProxy.enabled"),
    ("extraConfig.kube-proxy-replacement", "use spec.kubeProxy.enabled"),
    ("kubeProxyReplacementHealthzBindAddr", USE_HEALTHZ),
    ("extraConfig.kube-proxy-replacement-healthz-bind-address", USE_HEALTHZ),
    ("nodePort.enableHealthCheck", "use spec.cilium.nodePortHealthCheck"),
    ("extraConfig.enable-health-check-nodeport", "use spec.cilium.nodePortHealthCheck"),
    ("rollOutCiliumPods", "spec.rollout paces restarts"),
    (STRATEGIES[0], "spec.rollout paces restarts"),
    (STRATEGIES[1], "spec.rollout paces restarts"),
];
/// The agents' and Envoy's.
pub(crate) const STRATEGIES: [&str; 2] = ["updateStrategy.type", "envoy.updateStrategy.type"];
/// Ours while `apiServer` is set.
pub(crate) const ENDPOINT: [&str; 3] = ["k8sServiceHost", "k8sServicePort", "k8sServiceHostRef"];

pub(crate) fn check_own(
    field: &'static str,
    values: &Value,
    ranges: &Ranges,
    endpoint: Option<&Endpoint>,
) -> Checked<()> {
    let pools = FAMILIES.iter().filter(|it| it.is_computed(values, ranges));
    let mut owned = OWNED
        .into_iter()
        .chain(endpoint.iter().flat_map(|_| ENDPOINT.map(|key| (key, "use spec.apiServer"))))
        .chain(pools.map(|it| (it.pool, "use spec.podCIDRs")));
    if let Some((key, remedy)) = owned.find(|(key, _)| !at(values, key).is_null()) {
        invalid!(field, "{key} is computed from the other fields; remove it: {remedy}");
    }
    // An agent's flags and variables beat its profile.
    let overrides = format!("{}{}", values["extraArgs"], values["extraEnv"]);
    let overrides = overrides.to_lowercase().replace('_', "-");
    let flags = ["kube-proxy-replacement", "enable-health-check-nodeport"].into_iter();
    for flag in flags.chain(endpoint.map(|_| "kubernetes-service-host")) {
        let rule = "which is computed from the other fields; remove it";
        require!(!overrides.contains(flag), field, "extraArgs or extraEnv sets {flag}, {rule}");
    }
    for family @ Family { name, .. } in FAMILIES.iter().filter(|_| !ranges.pods.is_empty()) {
        let agrees = values[name]["enabled"] != family.ranges(&ranges.pods).is_empty();
        require!(agrees, field, "{name}.enabled contradicts spec.podCIDRs; remove it");
    }
    for (key, value) in leaves(values) {
        let is_masked = text(value) == MASK || text(value).contains(&format!("//{MASK}@"));
        let remedy = "put its real value into the Secret of valuesSecretRef";
        require!(!is_masked, field, "{key} is masked; {remedy}");
    }
    Ok(())
}

pub(super) fn with_ours(mut values: Value, ranges: &Ranges, endpoint: Option<&Endpoint>) -> Value {
    STRATEGIES.iter().for_each(|path| set(&mut values, path, json!("OnDelete")));
    if let Some(Endpoint { host, port }) = endpoint {
        set(&mut values, "k8sServiceHost", json!(host));
        set(&mut values, "k8sServicePort", json!(port));
    }
    for family in FAMILIES.iter().filter(|_| !ranges.pods.is_empty()) {
        let listed = family.ranges(&ranges.pods);
        // Only what differs from the chart's default, so that adopting a release changes nothing.
        if listed.is_empty() != family.is_v6() {
            set(&mut values, &format!("{}.enabled", family.name), json!(family.is_v6()));
        }
        if family.is_computed(&values, ranges) {
            set(&mut values, family.pool, json!(listed));
        }
    }
    values
}

/// The ranges of a pool, which the chart takes as a list or as one string, each in one spelling.
pub(super) fn pool_ranges(pool: &Value) -> Vec<String> {
    let listed = pool.as_array().map_or(std::slice::from_ref(pool), Vec::as_slice);
    let texts = listed.iter().filter_map(Value::as_str).flat_map(str::split_whitespace);
    texts.map(|text| text.parse::<IpNet>().map_or(text.into(), |it| it.to_string())).collect()
}
