//! Cilium's Helm values: the user's, ours, and the marks by which we see them take effect.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::Profile;
use crate::config::{Checked, CiliumSettings, Problem};

/// On Cilium's workloads: a digest of the chart version and values that they came from. On their pod
/// templates it changes only when pods must restart, which the chart does not see to by itself.
pub(crate) const STAMP: &str = "reconvoy.dev/values";

/// Values that only we may set.
const OWNED: [&str; 15] = [
    "kubeProxyReplacement",
    "kubeProxyReplacementHealthzBindAddr",
    "nodePort.enableHealthCheck",
    "k8sServiceHost",
    "k8sServicePort",
    "rollOutCiliumPods",
    "waitForKubeProxy",
    "updateStrategy.type",
    "envoy.updateStrategy.type",
    "ipam.operator.clusterPoolIPv4PodCIDRList",
    "ipam.operator.clusterPoolIPv6PodCIDRList",
    "extraConfig.kube-proxy-replacement",
    "extraConfig.kube-proxy-replacement-healthz-bind-address",
    "extraConfig.enable-health-check-nodeport",
    "daemon.configSources",
];

/// Features that work only where Cilium replaces kube-proxy.
const NEED_REPLACEMENT: [&str; 5] = [
    "gatewayAPI.enabled",
    "ingressController.enabled",
    "l2announcements.enabled",
    "egressGateway.enabled",
    "installNoConntrackIptablesRules",
];

const STAMPED: [&str; 4] =
    ["annotations", "podAnnotations", "operator.annotations", "operator.podAnnotations"];

fn at<'a>(values: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(values, |value, step| &value[step])
}

fn set(values: &mut Value, path: &str, value: Value) {
    json_patch::merge(values, &path.rsplit('.').fold(value, |inner, step| json!({step: inner})));
}

pub(crate) fn needs_replacement(values: &Value) -> Option<&'static str> {
    NEED_REPLACEMENT.into_iter().find(|key| *at(values, key) == true)
}

pub(crate) fn base_values(
    mut values: Value,
    pods: &[IpNet],
    endpoint: Option<(String, u16)>,
) -> Checked<Value> {
    if let Some(key) = OWNED.iter().find(|key| !at(&values, key).is_null()) {
        return Err(Problem(
            "cilium.values",
            format!("{key} is computed from the other fields; remove it"),
        ));
    }
    // Restarts are ours to pace.
    set(&mut values, "updateStrategy.type", json!("OnDelete"));
    set(&mut values, "envoy.updateStrategy.type", json!("OnDelete"));
    if let Some((host, port)) = endpoint {
        set(&mut values, "k8sServiceHost", json!(host));
        set(&mut values, "k8sServicePort", json!(port));
    }
    for (family, is_v6) in [("4", false), ("6", true)].into_iter().filter(|_| !pods.is_empty()) {
        let pool: Vec<_> = pods
            .iter()
            .filter(|it| it.addr().is_ipv6() == is_v6)
            .map(ToString::to_string)
            .collect();
        // Only what differs from the chart's default, so that adopting a release changes nothing.
        if pool.is_empty() != is_v6 {
            set(&mut values, &format!("ipv{family}.enabled"), json!(is_v6));
        }
        if !pool.is_empty() {
            set(
                &mut values,
                &format!("ipam.operator.clusterPoolIPv{family}PodCIDRList"),
                json!(pool),
            );
        }
    }
    Ok(values)
}

impl CiliumSettings {
    pub(crate) fn values_with(&self, default: Profile) -> Value {
        let mut values = self.values.clone();
        json_patch::merge(&mut values, &default.values());
        values
    }

    pub(crate) fn stamp(&self) -> String {
        let mut values = self.values.clone();
        values.sort_all_objects();
        crate::digest(&format!("{} {values}", self.version))
    }

    /// The complete values of the next revision, given the chart version and values of the last.
    pub(super) fn next_values(&self, default: Profile, installed: Option<(&str, &Value)>) -> Value {
        let (mut values, stamp) = (self.values_with(default), self.stamp());
        let unchanged = installed.filter(|(version, old)| {
            *version == self.version.to_string() && leaves(old) == leaves(&self.values)
        });
        let kept = |path, also: bool| {
            unchanged.filter(|_| also).map(|(_, old)| at(old, path)[STAMP].clone())
        };
        // The operator reads the default once, at its start.
        let was_full = installed.is_some_and(|(_, old)| Profile::of_values(old) == Profile::Full);
        let operator = kept("operator.podAnnotations", was_full == (default == Profile::Full));
        let stamps = [
            json!(stamp),
            kept("podAnnotations", true).unwrap_or_else(|| json!(stamp)),
            json!(stamp),
            operator.unwrap_or_else(|| json!(format!("{stamp}-{}", default == Profile::Full))),
        ];
        for (path, stamp) in STAMPED.into_iter().zip(stamps).filter(|(_, stamp)| !stamp.is_null()) {
            set(&mut values, path, json!({STAMP: stamp}));
        }
        values
    }

    /// Why replacing the installed values with these would do harm, if it would.
    pub(super) fn objection(&self, installed: &Value) -> Option<String> {
        for pool in OWNED.iter().filter(|key| key.ends_with("PodCIDRList")) {
            let [old, new] = [installed, &self.values].map(|it| ranges(at(it, pool)));
            if !new.starts_with(&old) {
                return Some(format!(
                    "spec.podCIDRs: must begin with {}, since a pool can only grow",
                    old.join(", ")
                ));
            }
        }
        let (wanted, is_ours) = (leaves(&self.values), !installed["annotations"][STAMP].is_null());
        let lost = leaves(installed)
            .into_iter()
            .map(|(key, _)| key)
            .filter(|key| !wanted.iter().any(|(it, _)| it == key));
        let lost: Vec<_> = lost.filter(|key| !is_ours || key.starts_with("k8sService")).collect();
        (!lost.is_empty()).then(|| {
            format!("the release has values that would be lost: {}; put them in spec.cilium.values or spec.apiServer", lost.join(", "))
        })
    }
}

fn ranges(pool: &Value) -> Vec<&str> {
    let listed = pool.as_array().map_or(std::slice::from_ref(pool), Vec::as_slice);
    listed.iter().filter_map(Value::as_str).filter(|range| !range.is_empty()).collect()
}

/// Every setting that agents run with, by dotted path: not the profile's, the strategy or our stamps.
fn leaves(values: &Value) -> Vec<(String, String)> {
    fn walk(value: &Value, path: String, out: &mut Vec<(String, String)>) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| walk(it, format!("{path}.{name}"), out))
            }
            Value::String(text) => out.push((path, text.clone())),
            other => out.push((path, other.to_string())),
        }
    }
    let mut all = Vec::new();
    walk(values, String::new(), &mut all);
    let all = all.into_iter().map(|(path, value)| (path.trim_start_matches('.').to_owned(), value));
    let mut kept: Vec<_> = all
        .filter(|(path, _)| {
            !(path.is_empty()
                || OWNED[..3].contains(&&**path)
                || path.ends_with(STAMP)
                || path.ends_with("updateStrategy.type"))
        })
        .collect();
    kept.sort();
    kept
}

/// Hides the values whose names suggest a secret.
pub(crate) fn masked(values: Value) -> Value {
    let Value::Object(fields) = values else {
        return values
            .as_array()
            .map_or(values.clone(), |items| items.iter().cloned().map(masked).collect());
    };
    let mask = |(name, value): (String, Value)| {
        let lower = name.to_lowercase();
        let secret = ["key", "password", "token", "secret", "credentials"]
            .iter()
            .any(|word| lower.ends_with(word));
        (name, if secret && value.is_string() { json!("***") } else { masked(value) })
    };
    fields.into_iter().map(mask).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cilium::{Release, Version};

    fn settings(own: Value) -> CiliumSettings {
        CiliumSettings {
            release: Release { name: "cilium".into(), namespace: "kube-system".into() },
            chart: String::new(),
            version: Version::parse("1.19.4").unwrap(),
            values: base_values(own, &["10.244.0.0/16".parse().unwrap()], None).unwrap(),
        }
    }

    fn installed() -> Value {
        json!({"ipam": {"operator": {"clusterPoolIPv4PodCIDRList": ["10.244.0.0/16"]}}})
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
        assert!(settings(json!({})).objection(&theirs).unwrap().contains("lost: MTU"));
        assert_eq!(settings(json!({"MTU": 1500})).objection(&theirs), None);
        theirs["ipam"]["operator"]["clusterPoolIPv4PodCIDRList"] = json!("10.0.0.0/16");
        assert!(
            settings(json!({"MTU": 1400})).objection(&theirs).unwrap().contains("can only grow")
        );
    }
}
