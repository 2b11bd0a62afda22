//! Cilium's Helm values: the user's, ours, and the marks by which we see them take effect.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{CiliumSettings, LiveConfig, Profile};
use crate::{
    fields::{Checked, Problem, Ranges},
    handover::Endpoint,
    secrecy::MASK,
};

/// On Cilium's workloads: a digest of the chart version and values that they came from. On their pod
/// templates it changes only when pods must restart, which the chart does not see to by itself.
pub(crate) const STAMP: &str = "reconvoy.dev/values";
const STAMPED: [&str; 4] =
    ["annotations", "podAnnotations", "operator.annotations", "operator.podAnnotations"];
pub(crate) const POOLS: [&str; 2] =
    ["ipam.operator.clusterPoolIPv4PodCIDRList", "ipam.operator.clusterPoolIPv6PodCIDRList"];

/// Values that only we may set, and what to use in their place.
pub(crate) const OWNED: [(&str, &str); 18] = [
    ("kubeProxyReplacement", "use spec.kubeProxy.enabled"),
    ("extraConfig.kube-proxy-replacement", "use spec.kubeProxy.enabled"),
    ("kubeProxyReplacementHealthzBindAddr", "use spec.cilium.healthzBindAddress"),
    (
        "extraConfig.kube-proxy-replacement-healthz-bind-address",
        "use spec.cilium.healthzBindAddress",
    ),
    ("nodePort.enableHealthCheck", "use spec.cilium.nodePortHealthCheck"),
    ("extraConfig.enable-health-check-nodeport", "use spec.cilium.nodePortHealthCheck"),
    ("k8sServiceHost", "use spec.apiServer"),
    ("k8sServicePort", "use spec.apiServer"),
    ("k8sServiceHostRef", "use spec.apiServer"),
    (POOLS[0], "use spec.podCIDRs"),
    (POOLS[1], "use spec.podCIDRs"),
    ("rollOutCiliumPods", "spec.rollout paces restarts"),
    ("waitForKubeProxy", "it would not follow a node's profile"),
    ("updateStrategy.type", "spec.rollout paces restarts"),
    ("envoy.updateStrategy.type", "spec.rollout paces restarts"),
    ("daemon.configSources", "it could hide a node's profile"),
    ("daemon.allowedConfigOverrides", "it could hide a node's profile"),
    ("daemon.blockedConfigOverrides", "it could hide a node's profile"),
];

pub(crate) fn at<'a>(values: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(values, |value, step| &value[step])
}

/// Null removes it.
pub(crate) fn set(values: &mut Value, path: &str, value: Value) {
    if !value.is_null() || !at(values, path).is_null() {
        json_patch::merge(
            values,
            &path.rsplit('.').fold(value, |inner, step| json!({step: inner})),
        );
    }
}

/// Merges as Helm does: a null stays, since it removes the chart's default.
pub(super) fn overlay(values: &mut Value, more: &Value) {
    match (values.as_object_mut(), more.as_object()) {
        (Some(fields), Some(more)) => more
            .iter()
            .for_each(|(name, it)| overlay(fields.entry(name).or_insert(Value::Null), it)),
        _ => *values = more.clone(),
    }
}

/// To a template, any text but an empty one is true.
pub(super) fn is_on(value: &Value) -> bool {
    *value == true || value.as_str().is_some_and(|it| !matches!(it, "" | "false"))
}

pub(super) fn check_own(field: &'static str, values: &Value, ranges: &Ranges) -> Checked<()> {
    if let Some((key, remedy)) = OWNED.iter().find(|(key, _)| !at(values, key).is_null()) {
        return Err(Problem(
            field,
            format!("{key} is computed from the other fields; remove it: {remedy}"),
        ));
    }
    // An agent's flags and variables beat its profile.
    let overrides =
        format!("{}{}", values["extraArgs"], values["extraEnv"]).to_lowercase().replace('_', "-");
    if let Some(flag) =
        ["kube-proxy-replacement", "enable-health-check-nodeport", "kubernetes-service-host"]
            .iter()
            .find(|it| overrides.contains(**it))
    {
        return Err(Problem(
            field,
            format!(
                "extraArgs or extraEnv sets {flag}, which is computed from the other fields; remove it"
            ),
        ));
    }
    for (key, is_v6) in [("ipv4.enabled", false), ("ipv6.enabled", true)]
        .into_iter()
        .filter(|_| !ranges.pods.is_empty())
    {
        if at(values, key)
            .as_bool()
            .is_some_and(|on| on != ranges.pods.iter().any(|it| it.addr().is_ipv6() == is_v6))
        {
            return Err(Problem(field, format!("{key} contradicts spec.podCIDRs; remove it")));
        }
    }
    match leaves(values)
        .into_iter()
        .find(|(_, value)| value == MASK || value.contains(&format!("//{MASK}@")))
    {
        Some((key, _)) => Err(Problem(
            field,
            format!("{key} is masked; put its real value into the Secret of valuesSecretRef"),
        )),
        None => Ok(()),
    }
}

pub(super) fn with_ours(mut values: Value, ranges: &Ranges, endpoint: Option<&Endpoint>) -> Value {
    set(&mut values, "updateStrategy.type", json!("OnDelete"));
    set(&mut values, "envoy.updateStrategy.type", json!("OnDelete"));
    if let Some(Endpoint { host, port }) = endpoint {
        set(&mut values, "k8sServiceHost", json!(host));
        set(&mut values, "k8sServicePort", json!(port));
    }
    let has_pools = at(&values, "ipam.mode").as_str().is_none_or(|mode| mode == "cluster-pool");
    for (pool, is_v6) in POOLS.into_iter().zip([false, true]).filter(|_| !ranges.pods.is_empty()) {
        let listed: Vec<_> = ranges
            .pods
            .iter()
            .filter(|it| it.addr().is_ipv6() == is_v6)
            .map(ToString::to_string)
            .collect();
        // Only what differs from the chart's default, so that adopting a release changes nothing.
        if listed.is_empty() != is_v6 {
            set(&mut values, if is_v6 { "ipv6.enabled" } else { "ipv4.enabled" }, json!(is_v6));
        }
        if has_pools && !listed.is_empty() {
            set(&mut values, pool, json!(listed));
        }
    }
    values
}

impl CiliumSettings {
    pub(crate) fn values_with(&self, default: Profile) -> Value {
        let mut values = self.values.clone();
        json_patch::merge(&mut values, &self.profile_values(default));
        values
    }

    fn digest(&self) -> String {
        let mut values = self.values.clone();
        values.sort_all_objects();
        crate::digest(&format!(
            "{} {values} {} {} {}",
            self.version, self.healthz, self.node_port_checks, self.salt
        ))
    }

    /// What the workloads bear once they are delivered with this default.
    pub(crate) fn stamp(&self, default: Profile) -> String {
        format!("{}-{}", self.digest(), default.label())
    }

    /// The complete values of the next revision, given the chart version and values of the last.
    pub(super) fn next_values(&self, default: Profile, installed: Option<(&str, &Value)>) -> Value {
        let (mut values, digest) = (self.values_with(default), self.digest());
        let old = installed.map_or(&Value::Null, |(_, old)| old);
        let replaced = matches!(text(&old["kubeProxyReplacement"]).as_str(), "true" | "strict");
        let listeners = (
            replaced,
            old["kubeProxyReplacementHealthzBindAddr"].as_str().unwrap_or_default(),
            *at(old, "nodePort.enableHealthCheck") != false,
        );
        // A change of profile is the handover's to roll out; other listeners need a restart.
        let listens_alike = Profile::ALL.iter().any(|it| self.switches(*it) == listeners)
            || (default != Profile::Full && old["annotations"][STAMP].is_null());
        let unchanged = listens_alike
            && installed.is_some_and(|(version, old)| {
                version == self.version.to_string() && leaves(old) == leaves(&self.values)
            });
        let kept = |path, also: bool| (unchanged && also).then(|| at(old, path)[STAMP].clone());
        // The operator reads the default once, at its start.
        let (was_full, is_full) = (
            listeners == self.switches(Profile::Full),
            self.switches(default) == self.switches(Profile::Full),
        );
        let stamps = [
            json!(self.stamp(default)),
            kept("podAnnotations", true).unwrap_or_else(|| json!(digest)),
            json!(self.stamp(default)),
            kept("operator.podAnnotations", was_full == is_full)
                .unwrap_or_else(|| json!(format!("{digest}-{is_full}"))),
        ];
        for (path, stamp) in STAMPED.into_iter().zip(stamps).filter(|(_, stamp)| !stamp.is_null()) {
            set(&mut values, path, json!({STAMP: stamp}));
        }
        values
    }

    /// Why replacing the installed values with these would do harm, if it would.
    pub(super) fn objection(&self, installed: &Value, live: Option<&LiveConfig>) -> Option<String> {
        let (old, new) = (leaves(installed), leaves(&self.values));
        for (pool, family) in POOLS.into_iter().zip(["ipv4", "ipv6"]) {
            // A release without a pool of its own has the chart's.
            let in_use = old.get(pool).map(String::as_str).or(live
                .filter(|_| new.contains_key(pool))
                .map(|it| it.get(&format!("cluster-pool-{family}-cidr"))));
            let [in_use, wanted] = [in_use, new.get(pool).map(String::as_str)]
                .map(|it| it.unwrap_or_default().split_whitespace().collect::<Vec<_>>());
            if !wanted.starts_with(&in_use) {
                return Some(format!(
                    "spec.podCIDRs: must begin with {}, since a pool can only grow",
                    in_use.join(", ")
                ));
            }
        }
        let fixed = [
            "ipv4.enabled",
            "ipv6.enabled",
            "ipam.operator.clusterPoolIPv4MaskSize",
            "ipam.operator.clusterPoolIPv6MaskSize",
        ];
        if let Some(key) = fixed.into_iter().find(|key| old.get(*key) != new.get(*key)) {
            return Some(format!(
                "spec.cilium: {key} would change, and the address families and mask sizes of a live cluster are fixed"
            ));
        }
        let is_ours = !installed["annotations"][STAMP].is_null();
        let mut lost: Vec<_> = old
            .keys()
            .filter(|key| !is_ours && !new.contains_key(*key))
            .map(String::as_str)
            .collect();
        let has = |key: &str| !text(at(installed, key)).is_empty();
        let owned = [
            (
                "k8sServiceHost",
                (has("k8sServiceHost") || has("k8sServiceHostRef.name"))
                    && self.values["k8sServiceHost"].is_null(),
            ),
            ("daemon.configSources", has("daemon.configSources")),
            ("daemon.allowedConfigOverrides", has("daemon.allowedConfigOverrides")),
            ("daemon.blockedConfigOverrides", has("daemon.blockedConfigOverrides")),
            (
                "nodePort.enableHealthCheck",
                !is_ours
                    && self.node_port_checks
                    && *at(installed, "nodePort.enableHealthCheck") == false,
            ),
            (
                "kubeProxyReplacementHealthzBindAddr",
                !is_ours
                    && has("kubeProxyReplacementHealthzBindAddr")
                    && installed["kubeProxyReplacementHealthzBindAddr"] != self.healthz,
            ),
        ];
        lost.extend(owned.into_iter().filter(|(_, is_lost)| *is_lost).map(|(key, _)| key));
        (!lost.is_empty()).then(|| format!("the release has values that would be lost: {}; `reconvoy init` prints a spec that keeps them", lost.join(", ")))
    }
}

pub(crate) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The ranges of a pool, which the chart takes as a list or as one string.
pub(crate) fn pool_ranges(pool: &Value) -> Vec<&str> {
    let listed = pool.as_array().map_or(std::slice::from_ref(pool), Vec::as_slice);
    listed.iter().filter_map(Value::as_str).flat_map(str::split_whitespace).collect()
}

/// The settings that reach an agent only through a restart of ours, by dotted path. The endpoint is
/// not among them, since it changes the pod template by itself.
fn leaves(values: &Value) -> BTreeMap<String, String> {
    fn walk(value: &Value, path: &str, out: &mut BTreeMap<String, String>) {
        let is_default = (path, value) == ("ipv4.enabled", &json!(true))
            || (path, value) == ("ipv6.enabled", &json!(false));
        match value {
            _ if POOLS.contains(&path) => out.extend(
                Some((path.into(), pool_ranges(value).join(" ")))
                    .filter(|(_, it): &(_, String)| !it.is_empty()),
            ),
            _ if is_default
                || path.ends_with(STAMP)
                || OWNED.iter().any(|(key, _)| *key == path) => {}
            Value::Object(fields) => fields.iter().for_each(|(name, it)| {
                walk(it, format!("{path}.{name}").trim_start_matches('.'), out)
            }),
            other => out.extend((!path.is_empty()).then(|| (path.into(), text(other)))),
        }
    }
    let mut all = BTreeMap::new();
    walk(values, "", &mut all);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(own: Value) -> CiliumSettings {
        let spec = serde_json::from_value(json!({"version": "1.19.4", "values": own})).unwrap();
        CiliumSettings::from_spec(
            &spec,
            &Ranges::parse(&["10.244.0.0/16".into()], &[]).unwrap(),
            None,
        )
        .unwrap()
        .unwrap()
    }

    fn installed() -> Value {
        json!({"ipam": {"operator": {"clusterPoolIPv4PodCIDRList": "10.244.0.0/16"}}})
    }

    #[test]
    fn only_a_real_change_restarts_agents() {
        let adopted = settings(json!({})).next_values(Profile::Off, Some(("1.19.4", &installed())));
        let switched = settings(json!({})).next_values(Profile::Full, Some(("1.19.4", &adopted)));
        let changed =
            settings(json!({"MTU": 1400})).next_values(Profile::Full, Some(("1.19.4", &switched)));
        let restarts = |values: &Value| {
            ["podAnnotations", "operator.podAnnotations"].map(|it| !at(values, it).is_null())
        };
        assert_eq!(
            [&adopted, &switched, &changed].map(restarts),
            [[false, false], [false, true], [true, true]]
        );
        assert_eq!(
            settings(json!({})).next_values(Profile::Full, Some(("1.19.4", &switched))),
            switched
        );
    }

    #[test]
    fn adoption_drops_no_value_and_shrinks_no_pool() {
        let mut theirs = installed();
        theirs["MTU"] = json!(1400);
        assert!(settings(json!({})).objection(&theirs, None).unwrap().contains("lost: MTU"));
        assert_eq!(settings(json!({"MTU": 1500})).objection(&theirs, None), None);
        theirs["ipam"]["operator"]["clusterPoolIPv4PodCIDRList"] = json!(["10.0.0.0/16"]);
        assert!(
            settings(json!({"MTU": 1400}))
                .objection(&theirs, None)
                .unwrap()
                .contains("can only grow")
        );
    }
}
