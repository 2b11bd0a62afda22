//! Cilium's Helm values: the user's, and those that are computed from the other fields.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{
    CiliumSettings, LiveConfig, Profile,
    paths::{at, is_on, leaves, set, text},
};
use crate::{
    fields::{Checked, Problem, Ranges},
    handover::Endpoint,
    secrecy::MASK,
};

/// An address family, and its names in the values and in `cilium-config`.
pub(crate) struct Family {
    pub(crate) name: &'static str,
    pub(crate) pool: &'static str,
    mask: &'static str,
    default_pool: &'static str,
    default_mask: &'static str,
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
    fn is_v6(&self) -> bool {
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

/// Values that only we may set, and what to use in their place.
pub(crate) const OWNED: [(&str, &str); 9] = [
    ("kubeProxyReplacement", "use spec.kubeProxy.enabled"),
    ("extraConfig.kube-proxy-replacement", "use spec.kubeProxy.enabled"),
    ("kubeProxyReplacementHealthzBindAddr", "use spec.cilium.healthzBindAddress"),
    (
        "extraConfig.kube-proxy-replacement-healthz-bind-address",
        "use spec.cilium.healthzBindAddress",
    ),
    ("nodePort.enableHealthCheck", "use spec.cilium.nodePortHealthCheck"),
    ("extraConfig.enable-health-check-nodeport", "use spec.cilium.nodePortHealthCheck"),
    ("rollOutCiliumPods", "spec.rollout paces restarts"),
    (STRATEGIES[0], "spec.rollout paces restarts"),
    (STRATEGIES[1], "spec.rollout paces restarts"),
];
/// The agents' and Envoy's.
pub(super) const STRATEGIES: [&str; 2] = ["updateStrategy.type", "envoy.updateStrategy.type"];
/// Ours while `apiServer` is set.
pub(crate) const ENDPOINT: [&str; 3] = ["k8sServiceHost", "k8sServicePort", "k8sServiceHostRef"];

pub(super) fn check_own(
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
        return Err(Problem(
            field,
            format!("{key} is computed from the other fields; remove it: {remedy}"),
        ));
    }
    // An agent's flags and variables beat its profile.
    let overrides =
        format!("{}{}", values["extraArgs"], values["extraEnv"]).to_lowercase().replace('_', "-");
    let mut flags = ["kube-proxy-replacement", "enable-health-check-nodeport"]
        .into_iter()
        .chain(endpoint.map(|_| "kubernetes-service-host"));
    if let Some(flag) = flags.find(|it| overrides.contains(it)) {
        return Err(Problem(
            field,
            format!(
                "extraArgs or extraEnv sets {flag}, which is computed from the other fields; remove it"
            ),
        ));
    }
    for family in FAMILIES.iter().filter(|_| !ranges.pods.is_empty()) {
        let is_on = values[family.name]["enabled"].as_bool();
        if is_on.is_some_and(|on| on == family.ranges(&ranges.pods).is_empty()) {
            let message = format!("{}.enabled contradicts spec.podCIDRs; remove it", family.name);
            return Err(Problem(field, message));
        }
    }
    let is_masked = |text: String| text == MASK || text.contains(&format!("//{MASK}@"));
    match leaves(values).into_iter().find(|(_, value)| is_masked(text(value))) {
        Some((key, _)) => Err(Problem(
            field,
            format!("{key} is masked; put its real value into the Secret of valuesSecretRef"),
        )),
        None => Ok(()),
    }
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

impl CiliumSettings {
    pub(crate) fn values_with(&self, default: Profile) -> Value {
        let mut values = self.values.clone();
        json_patch::merge(&mut values, &self.profile_values(default));
        values
    }

    /// The same, but whatever means the same as what runs is spelt as it runs, so that it
    /// changes nothing. `host` is the API server's, as the agents have it.
    pub(super) fn values_beside(&self, default: Profile, live: &LiveConfig, host: &str) -> Value {
        let mut values = self.values_with(default);
        let bare_host = host.trim_matches(['[', ']']);
        if self.has_endpoint && text(&values["k8sServiceHost"]).eq_ignore_ascii_case(bare_host) {
            values["k8sServiceHost"] = host.into();
        }
        for family in &FAMILIES {
            let (ours, theirs) =
                (pool_ranges(at(&values, family.pool)), live.get(&family.pool_key()));
            if ours.join(" ") != theirs && ours == pool_ranges(&theirs.into()) {
                set(&mut values, family.pool, theirs.split_whitespace().collect());
            }
        }
        let (word, healthz, checks) = live.routing();
        if live.replaces() == (default != Profile::Off) {
            // Later charts know only true and false.
            if self.version.minor <= 15 && !word.is_empty() {
                values["kubeProxyReplacement"] = word.into();
            }
            if self.keeps_listeners || default == Profile::Off {
                values["kubeProxyReplacementHealthzBindAddr"] = healthz.into();
            }
            if self.keeps_listeners {
                values["nodePort"]["enableHealthCheck"] = checks.into();
            }
        }
        values
    }

    /// Why these values cannot follow what runs, if they cannot.
    pub(crate) fn impossibility(&self, live: &LiveConfig) -> Option<String> {
        let wanted = |key: &str, path: &str, default: Value| {
            let given = [&self.values["extraConfig"][key], at(&self.values, path)];
            given.into_iter().find(|it| !it.is_null()).cloned().unwrap_or(default)
        };
        FAMILIES.iter().find_map(|family| {
            let name = family.name;
            let in_use = pool_ranges(&live.get(&family.pool_key()).into());
            let pool = wanted(&family.pool_key(), family.pool, family.default_pool.into());
            if !pool_ranges(&pool).starts_with(&in_use) {
                let list = in_use.join(", ");
                return Some(format!("spec.podCIDRs: must begin with {list}, since a pool can only grow"));
            }
            let fixed = [
                (format!("enable-{name}"), format!("{name}.enabled"), json!(!family.is_v6())),
                (format!("cluster-pool-{name}-mask-size"), family.mask.into(), family.default_mask.into()),
            ];
            fixed.into_iter().find_map(|(key, path, default)| {
                let running = live.value(&key).filter(|it| *it != text(&wanted(&key, &path, default)))?;
                Some(format!(
                    "spec.cilium.values: {path} must stay {running}, since the address families and mask sizes of a live cluster are fixed"
                ))
            })
        })
    }

    /// Why agents cannot be switched node by node with these values, if they cannot.
    pub(crate) fn ignores_profiles(&self) -> Option<Problem> {
        let sources = ["configSources", "allowedConfigOverrides", "blockedConfigOverrides"];
        let hides = sources.into_iter().find(|it| !self.values["daemon"][it].is_null());
        let key = hides.map(|it| format!("daemon.{it}"));
        let key =
            key.or(is_on(&self.values["waitForKubeProxy"]).then(|| "waitForKubeProxy".into()))?;
        Some(Problem(
            "cilium.values",
            format!("{key} could keep a node from following its profile; remove it"),
        ))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::the_same(json!({"cluster-pool-ipv4-cidr": "10.244.0.0/16"}), None)]
    #[case::another_pool(json!({"cluster-pool-ipv4-cidr": "10.0.0.0/8"}), Some("must begin with 10.0.0.0/8"))]
    #[case::another_mask(json!({"cluster-pool-ipv4-mask-size": "26"}), Some("MaskSize must stay 26"))]
    #[case::another_family(json!({"enable-ipv6": "true"}), Some("ipv6.enabled must stay true"))]
    fn what_runs_fixes_the_pool(#[case] data: Value, #[case] refusal: Option<&str>) {
        let found = CiliumSettings::sample(json!({})).impossibility(&LiveConfig::sample(data));
        assert_eq!(found.is_some(), refusal.is_some(), "{found:?}");
        assert!(found.unwrap_or_default().contains(refusal.unwrap_or_default()));
    }
}
