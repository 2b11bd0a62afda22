//! The annotations by which we see values take effect, and by which we restart Cilium's pods.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    settings::CiliumSettings,
    values::{ENDPOINT, FAMILIES, OWNED, pool_ranges},
    version::Version,
};
use crate::{
    api::names::{STAMP, WAS_ON_DELETE},
    model::{Profile, digest},
    support::paths::{at, join, remove, set, text, texts},
};

/// The values that annotate the agents' DaemonSet and Envoy's.
pub(crate) const OF_DAEMON_SETS: [&str; 2] = ["annotations", "envoy.annotations"];
pub(crate) const OF_WORKLOADS: [&str; 2] = ["annotations", "operator.annotations"];
const COMPATIBILITY: &str = "upgradeCompatibility";

/// A chart version with its values.
#[derive(Clone, Copy)]
pub(crate) struct Installed<'a> {
    pub(crate) version: &'a str,
    pub(crate) values: &'a Value,
}

/// Whether the next revision restarts Cilium's pods.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Restart {
    /// If the values differ from the last ones, which were ours.
    IfChanged,
    Never,
    Always,
}

impl Installed<'_> {
    pub(crate) fn stamp(&self) -> Option<&str> {
        self.values["annotations"][STAMP].as_str()
    }
}

/// Takes off the stamps that say that the release is ours. Those of the pods stay, or they would restart.
pub(crate) fn unstamp(values: &mut Value) {
    OF_WORKLOADS.iter().for_each(|path| remove(values, &join(path, STAMP)));
    OF_DAEMON_SETS.iter().for_each(|path| remove(values, &join(path, WAS_ON_DELETE)));
}

/// Whether the value at this path is one of our annotations.
pub(crate) fn is_stamp(path: &str) -> bool {
    [STAMP, WAS_ON_DELETE].iter().any(|name| path.ends_with(&join("", name)))
}

impl CiliumSettings {
    fn digest(&self) -> String {
        let mut values = self.values.clone();
        values.sort_all_objects();
        let Self { version, healthz, node_port_checks, salt, .. } = self;
        digest(&format!("{version} {values} {healthz} {node_port_checks} {salt}"))
    }

    /// What the workloads bear once they are delivered with this default.
    pub(crate) fn stamp(&self, default: Profile) -> String {
        format!("{}-{}", self.digest(), default.label())
    }

    /// Whether these values claim to be the spec's, and are not: `--reuse-values` keeps a stamp.
    pub(crate) fn is_forged(&self, installed: Installed) -> bool {
        installed.stamp().is_some_and(|it| it.starts_with(&self.digest()))
            && !self.has_settings_of(installed)
    }

    fn has_settings_of(&self, installed: Installed) -> bool {
        let mut ours = self.values.clone();
        self.keep_compatibility(&mut ours, installed);
        installed.version == self.version.to_string()
            && settings(installed.values) == settings(&ours)
    }

    /// Across minor versions, the chart keeps the defaults of the first only if it is told which that was.
    pub(crate) fn keep_compatibility(&self, values: &mut Value, installed: Installed) {
        let minor_of = |text: &str| Version::parse(&format!("{text}.0")).map(|it| it.minor());
        let first = minor_of(&text(&installed.values[COMPATIBILITY]))
            .or(Version::parse(installed.version).map(|it| it.minor()))
            .filter(|first| *first < self.version.minor() && values[COMPATIBILITY].is_null());
        first.into_iter().for_each(|minor| values[COMPATIBILITY] = format!("1.{minor}").into());
    }

    /// Completes the values of the next revision, given those of the last.
    pub(crate) fn stamped(
        &self,
        mut values: Value,
        default: Profile,
        last: Option<Installed>,
        restart: Restart,
    ) -> Value {
        let (digest, old) = (self.digest(), last.map_or(&Value::Null, |it| it.values));
        let listeners = (
            matches!(text(&old["kubeProxyReplacement"]).as_str(), "true" | "strict"),
            old["kubeProxyReplacementHealthzBindAddr"].as_str().unwrap_or_default(),
            *at(old, "nodePort.enableHealthCheck") != false,
        );
        let full = self.switches(Profile::Full);
        // A change of profile is the handover's to roll out; other listeners need a restart.
        let listens_alike = match last.as_ref().and_then(|it| it.stamp()?.rsplit('-').next()) {
            Some("full") => listeners == full,
            Some("off") => listeners.2 == self.node_port_checks,
            _ => true,
        };
        let keeps_pods = match restart {
            Restart::IfChanged => listens_alike && last.is_some_and(|it| self.has_settings_of(it)),
            other => other == Restart::Never,
        };
        // The operator reads the default once, at its start.
        let is_full = self.switches(default) == full || (self.keeps_listeners && listeners == full);
        let keeps_operator = restart == Restart::Never || (listeners == full) == is_full;
        let of_operator = format!("{digest}-{is_full}");
        let pods = [
            ("podAnnotations", keeps_pods, digest.clone()),
            ("envoy.podAnnotations", keeps_pods, digest.clone()),
            ("operator.podAnnotations", keeps_pods && keeps_operator, of_operator),
        ];
        for (path, is_kept, fresh) in pods {
            let stamp = match &at(old, path)[STAMP] {
                kept if is_kept => kept.clone(),
                same if *same == fresh && restart == Restart::Always => json!(fresh + "-again"),
                _ => json!(fresh),
            };
            set(&mut values, &join(path, STAMP), stamp);
        }
        for path in OF_WORKLOADS {
            set(&mut values, &join(path, STAMP), json!(self.stamp(default)));
        }
        for path in OF_DAEMON_SETS.map(|it| join(it, WAS_ON_DELETE)) {
            set(&mut values, &path, at(old, &path).clone());
        }
        last.into_iter().for_each(|last| self.keep_compatibility(&mut values, last));
        values
    }
}

/// The settings that reach an agent only through a restart of ours, by path. The endpoint is not
/// among them, since it changes the pod template by itself.
fn settings(values: &Value) -> BTreeMap<String, String> {
    let mut all = texts(values);
    all.retain(|path, value| {
        let is_default =
            matches!((&**path, &**value), ("ipv4.enabled", "true") | ("ipv6.enabled", "false"));
        let is_ours = OWNED.iter().any(|(key, _)| key == path) || ENDPOINT.contains(&&**path);
        !(is_default || is_ours || is_stamp(path))
    });
    for family in &FAMILIES {
        all.insert(family.pool.into(), pool_ranges(at(values, family.pool)).join(" "));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(own: Value, default: Profile, last: (&str, &Value), restart: Restart) -> Value {
        let (cilium, (version, values)) = (CiliumSettings::sample(own), last);
        cilium.stamped(
            cilium.values_with(default),
            default,
            Some(Installed { version, values }),
            restart,
        )
    }

    #[test]
    fn only_a_real_change_restarts_pods() {
        let adopted =
            next(json!({"qps": 10}), Profile::Off, ("1.19.4", &json!({})), Restart::Never);
        let after =
            |last: &Value, own| next(own, Profile::Full, ("1.19.4", last), Restart::IfChanged);
        let switched = after(&adopted, json!({"qps": 10.0}));
        let changed = after(&switched, json!({"qps": 11}));
        let restarts = |values: &Value| {
            ["podAnnotations", "envoy.podAnnotations", "operator.podAnnotations"]
                .map(|it| !at(values, it).is_null())
        };
        assert_eq!(
            [&adopted, &switched, &changed].map(restarts),
            [[false, false, false], [false, false, true], [true, true, true]]
        );
        assert_eq!(after(&switched, json!({"qps": 10.0})), switched);
    }

    #[test]
    fn listeners_that_are_kept_as_found_restart_no_operator() {
        let mut cilium = CiliumSettings::sample(json!({}));
        cilium.keeps_listeners = true;
        let values = &cilium.values_with(Profile::Full);
        let last = Some(Installed { version: "1.19.4", values });
        let next = cilium.stamped(values.clone(), Profile::Overlap, last, Restart::IfChanged);
        assert_eq!(at(&next, "operator.podAnnotations")[STAMP], Value::Null);
    }

    #[test]
    fn a_repair_restarts_pods_that_have_the_stamp_already() {
        let first = next(json!({}), Profile::Off, ("1.19.4", &json!({})), Restart::Always);
        let second = next(json!({}), Profile::Off, ("1.19.4", &first), Restart::Always);
        assert_ne!(first["podAnnotations"], second["podAnnotations"]);
    }

    #[test]
    fn an_upgrade_keeps_the_defaults_of_the_first_minor() {
        let after =
            |own, last| next(own, Profile::Off, last, Restart::IfChanged)[COMPATIBILITY].take();
        let (plain, earlier) = (json!({}), json!({COMPATIBILITY: "1.15"}));
        assert_eq!(after(json!({}), ("1.19.1", &plain)), Value::Null);
        assert_eq!(after(json!({}), ("1.18.4", &plain)), "1.18");
        assert_eq!(after(json!({}), ("1.19.4", &earlier)), "1.15");
        assert_eq!(after(json!({COMPATIBILITY: "1.19"}), ("1.19.4", &earlier)), "1.19");
    }
}
