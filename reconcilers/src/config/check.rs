//! Validating a `ClusterNetwork` without a cluster.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::{
    ClusterNetwork, cilium::chart, model::Profile, proxy_env::Section, spec::NetworkSettings,
    support::secrecy::masked,
};

/// What a cluster will look like once a `ClusterNetwork` is fully in effect.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EndState {
    /// The variables that opted-in containers get.
    pub proxy_env: BTreeMap<String, String>,
    /// Where each entry of `NO_PROXY` comes from.
    pub no_proxy_origins: BTreeMap<String, &'static str>,
    /// kube-proxy's configuration as far as the resource sets it; null if kube-proxy is off.
    pub kube_proxy: Value,
    /// Cilium's Helm values, with secrets masked; null if Cilium is not managed.
    pub cilium_values: Value,
    /// What is valid but may surprise.
    pub warnings: Vec<String>,
}

/// What is wrong with a `ClusterNetwork`: a line for each invalid section, naming the field and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct CheckError(Vec<String>);

/// Validates a `ClusterNetwork` without a cluster, and works out its end state.
///
/// # Errors
/// If a section is invalid.
pub fn check(network: &ClusterNetwork) -> Result<EndState, CheckError> {
    let proxy = Section::from_spec(&network.spec).and_then(|it| Ok((it.preview(None)?, it)));
    let ((proxy, section), settings) = match (proxy, NetworkSettings::from_spec(&network.spec)) {
        (Ok(proxy), Ok(settings)) => (proxy, settings),
        (proxy, settings) => {
            let problems = proxy.err().into_iter().chain(settings.err());
            let mut problems: Vec<_> = problems.map(|it| it.to_string()).collect();
            problems.dedup();
            return Err(CheckError(problems));
        }
    };
    let mut warnings = [section.warnings, settings.warnings()].concat();
    let replaced = settings.kube_proxy.enabled == Some(false);
    if let Some(cilium) = &settings.cilium {
        warnings.extend(cilium.ignores_profiles().map(|it| format!("{it} before any handover")));
        if settings.kube_proxy.enabled.is_none() {
            warnings.push("spec.kubeProxy.enabled: is unset, so the cluster keeps what it has; shown here with kube-proxy".into());
            let effect = "stays off for as long as kube-proxy runs";
            warnings
                .extend(cilium.features().map(|it| format!("spec.cilium.values: {it} {effect}")));
        }
        let defaults = chart::local_defaults(&cilium.chart, &cilium.version.to_string());
        warnings.extend(defaults.and_then(|it| chart::unknown_keys(&cilium.values, &it)));
    }
    if section.from_openshift {
        warnings.push("spec.proxy.from: the values are in the cluster, so none are shown".into());
    }
    let profile = if replaced { Profile::Full } else { Profile::Off };
    Ok(EndState {
        proxy_env: proxy.variables(),
        no_proxy_origins: proxy.origins().map(|(entry, origin)| (entry.into(), origin)).collect(),
        kube_proxy: if replaced { Value::Null } else { settings.kube_proxy.document() },
        cilium_values: masked(settings.cilium.map_or(Value::Null, |it| it.values_with(profile))),
        warnings,
    })
}
