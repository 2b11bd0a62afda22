//! Validating a `ClusterNetwork` without a cluster.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::{
    ClusterNetwork,
    cilium::{Profile, chart},
    handover::NetworkSettings,
    proxy_env::source::Section,
    secrecy::masked,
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
    let (spec, mut warnings) = (&network.spec, Vec::new());
    let (proxy, settings) = match (
        Section::from_spec(spec, &mut warnings).and_then(|it| it.preview(None)),
        NetworkSettings::from_spec(spec, &mut warnings),
    ) {
        (Ok(proxy), Ok(settings)) => (proxy, settings),
        (proxy, settings) => {
            let mut problems: Vec<_> =
                proxy.err().into_iter().chain(settings.err()).map(|it| it.to_string()).collect();
            problems.dedup();
            return Err(CheckError(problems));
        }
    };
    let replaced = settings.kube_proxy.enabled == Some(false);
    if let Some(cilium) = &settings.cilium {
        warnings.extend(cilium.ignores_profiles().map(|it| format!("{it} before any handover")));
        if settings.kube_proxy.enabled.is_none() {
            warnings.push("spec.kubeProxy.enabled: is unset, so the cluster keeps what it has; shown here with kube-proxy".into());
            warnings.extend(cilium.needing_replacement().map(|it| {
                format!("spec.cilium.values: {} stays off for as long as kube-proxy runs", it.value)
            }));
        }
        let defaults = chart::local_defaults(&cilium.chart, &cilium.version.to_string());
        warnings
            .extend(defaults.and_then(|defaults| chart::unknown_keys(&cilium.values, &defaults)));
    }
    if spec.proxy.as_ref().is_some_and(|it| it.from.is_some()) {
        warnings.push("spec.proxy.from: the values are in the cluster, so none are shown".into());
    }
    let profile = if replaced { Profile::Full } else { Profile::Off };
    Ok(EndState {
        proxy_env: proxy.variables(),
        no_proxy_origins: proxy.origins().map(|(entry, origin)| (entry.into(), origin)).collect(),
        kube_proxy: if replaced { Value::Null } else { settings.kube_proxy.document() },
        cilium_values: settings
            .cilium
            .map(|it| masked(it.values_with(profile)))
            .unwrap_or_default(),
        warnings,
    })
}
