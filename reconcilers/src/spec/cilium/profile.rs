//! What a profile means in Cilium's own terms, and how the values fit a Cilium that runs.

use std::collections::BTreeMap;

use reconvoy::Key;
use serde_json::{Value, json};

use super::{
    settings::CiliumSettings,
    values::{FAMILIES, Family, pool_ranges},
};
use crate::{
    api::{LiveConfig, names::PROFILE_LABEL},
    model::Profile,
    support::paths::{at, is_on, set, text},
};

impl CiliumSettings {
    /// Whether a profile replaces kube-proxy, and its two health listeners.
    pub(super) fn switches(&self, profile: Profile) -> (bool, &str, bool) {
        let healthz = if profile == Profile::Full { self.healthz.as_str() } else { "" };
        (profile != Profile::Off, healthz, self.node_port_checks && profile != Profile::Overlap)
    }

    /// A profile as keys of `cilium-config`.
    pub(crate) fn profile_keys(&self, profile: Profile) -> BTreeMap<String, String> {
        let (replaces, healthz, checks) = self.switches(profile);
        let values = [replaces.to_string(), healthz.into(), checks.to_string()];
        LiveConfig::ROUTING.into_iter().map(String::from).zip(values).collect()
    }

    /// The key of a profile's `CiliumNodeConfig`.
    pub(crate) fn profile_key(&self, profile: Profile) -> Key {
        self.key(&format!("reconvoy-{}", profile.label()))
    }

    pub(crate) fn profile_spec(&self, profile: Profile) -> Value {
        let selector = json!({"matchLabels": {PROFILE_LABEL: profile.label()}});
        json!({"nodeSelector": selector, "defaults": self.profile_keys(profile)})
    }

    pub(crate) fn is_default(&self, profile: Profile, live: &LiveConfig) -> bool {
        let ((replaces, healthz, checks), running) = (self.switches(profile), live.routing());
        live.replaces() == replaces
            && (!replaces || self.keeps_listeners || (running.1, running.2) == (healthz, checks))
    }

    pub(crate) fn values_with(&self, default: Profile) -> Value {
        let (mut values, (replaces, healthz, checks)) =
            (self.values.clone(), self.switches(default));
        // A string, because older charts mishandle a boolean here.
        set(&mut values, "kubeProxyReplacement", replaces.to_string().into());
        set(&mut values, "kubeProxyReplacementHealthzBindAddr", healthz.into());
        set(&mut values, "nodePort.enableHealthCheck", checks.into());
        values
    }

    /// The same, but whatever means the same as what runs is spelt as it runs, so that it
    /// changes nothing. `host` is the API server's, as the agents have it.
    pub(crate) fn values_beside(&self, default: Profile, live: &LiveConfig, host: &str) -> Value {
        let (mut values, bare_host) = (self.values_with(default), host.trim_matches(['[', ']']));
        if self.has_endpoint && text(&values["k8sServiceHost"]).eq_ignore_ascii_case(bare_host) {
            values["k8sServiceHost"] = host.into();
        }
        for family in &FAMILIES {
            let ours = pool_ranges(at(&values, family.pool));
            let theirs = live.get(&family.pool_key());
            if ours.join(" ") != theirs && ours == pool_ranges(&theirs.into()) {
                set(&mut values, family.pool, theirs.split_whitespace().collect());
            }
        }
        let (word, healthz, checks) = live.routing();
        if live.replaces() == (default != Profile::Off) {
            // Later charts know only true and false.
            if self.version.minor() <= 15 && !word.is_empty() {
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
        FAMILIES.iter().find_map(|family @ Family { name, .. }| {
            let in_use = pool_ranges(&live.get(&family.pool_key()).into());
            let pool = wanted(&family.pool_key(), family.pool, family.default_pool.into());
            if !pool_ranges(&pool).starts_with(&in_use) {
                let list = in_use.join(", ");
                return Some(format!(
                    "spec.podCIDRs: must begin with {list}, since a pool can only grow"
                ));
            }
            let fixed = [
                (format!("enable-{name}"), format!("{name}.enabled"), json!(!family.is_v6())),
                (
                    format!("cluster-pool-{name}-mask-size"),
                    family.mask.into(),
                    family.default_mask.into(),
                ),
            ];
            fixed.into_iter().find_map(|(key, path, default)| {
                let running =
                    live.value(&key).filter(|it| *it != text(&wanted(&key, &path, default)))?;
                let reason = "the address families and mask sizes of a live cluster are fixed";
                Some(format!("spec.cilium.values: {path} must stay {running}, since {reason}"))
            })
        })
    }

    /// Why agents cannot be switched node by node with these values, if they cannot.
    pub(crate) fn ignores_profiles(&self) -> Option<String> {
        let hiding = ["configSources", "allowedConfigOverrides", "blockedConfigOverrides"];
        let key = hiding.map(|it| format!("daemon.{it}"));
        let key = key.into_iter().find(|it| !at(&self.values, it).is_null());
        let key =
            key.or(is_on(&self.values["waitForKubeProxy"]).then(|| "waitForKubeProxy".into()))?;
        Some(format!(
            "spec.cilium.values: {key} could keep a node from following its profile; remove it"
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
        let found = CiliumSettings::sample(json!({}))
            .impossibility(&serde_json::from_value(json!({"metadata": {}, "data": data})).unwrap());
        assert_eq!(found.is_some(), refusal.is_some(), "{found:?}");
        assert!(found.unwrap_or_default().contains(refusal.unwrap_or_default()));
    }
}
