//! From a `ClusterNetwork` as written to settings that are known to be valid.

mod fields;
mod file;
mod network;

use reconvoy::{Context, Outcome, Result, SubReconciler, async_trait};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::file::{FileError, parse};
pub(crate) use self::{
    fields::{Checked, Problem, Ranges, budget, duration, unsupported},
    network::{CiliumSettings, NetworkSettings, Pace},
};
use crate::{
    ClusterNetwork, ClusterNetworkSpec,
    cilium::{self, Profile},
    proxy_env::ProxySettings,
    resource,
};

/// Checks each section, and publishes it. One that is invalid runs on as it was last accepted, and
/// does not affect the others.
pub(crate) struct Config;

/// The spec under which each section was last valid.
#[derive(Default, Serialize, Deserialize)]
struct Accepted {
    proxy: Option<ClusterNetworkSpec>,
    network: Option<ClusterNetworkSpec>,
}

#[async_trait]
impl SubReconciler<ClusterNetwork> for Config {
    async fn reconcile(&self, network: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        if network.metadata.name.as_deref() != Some(resource::NAME) {
            return Ok(Outcome::blocked(
                "Invalid",
                "metadata.name: must be \"cluster\"; this one is ignored",
            ));
        }
        let mut accepted: Accepted = context.recall("accepted").await?.unwrap_or_default();
        let (spec, mut problems, mut warnings) = (&network.spec, Vec::new(), Vec::new());
        match ProxySettings::from_spec(spec, &mut warnings) {
            Ok(_) => accepted.proxy = Some(ClusterNetworkSpec { cilium: None, ..spec.clone() }),
            Err(problem) => problems.push(problem.to_string()),
        }
        match NetworkSettings::from_spec(spec, &mut warnings) {
            Ok(_) => accepted.network = Some(ClusterNetworkSpec { proxy: None, ..spec.clone() }),
            Err(problem) => problems.push(problem.to_string()),
        }
        context.remember("accepted", Some(&accepted)).await?;
        if let Some(Ok(settings)) =
            accepted.proxy.map(|spec| ProxySettings::from_spec(&spec, &mut Vec::new()))
        {
            context.publish(settings);
        }
        if let Some(Ok(settings)) =
            accepted.network.map(|spec| NetworkSettings::from_spec(&spec, &mut Vec::new()))
        {
            context.publish(settings);
        }
        Ok(match problems.is_empty() {
            true => Outcome::ready_with("Valid", warnings.join("; ")),
            false => Outcome::blocked("Invalid", problems.join("; ")),
        })
    }
}

/// What a cluster will look like once a `ClusterNetwork` is fully in effect.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EndState {
    /// The variables that opted-in containers get.
    pub proxy_env: std::collections::BTreeMap<String, String>,
    /// kube-proxy's configuration as far as the resource sets it; null if kube-proxy is off.
    pub kube_proxy: Value,
    /// Cilium's Helm values, with secrets masked; null if Cilium is not managed.
    pub cilium_values: Value,
    /// What is valid but may surprise.
    pub warnings: Vec<String>,
}

/// Validates a `ClusterNetwork` without a cluster, and works out its end state.
///
/// # Errors
/// One line for each invalid section, naming the field and the remedy.
pub fn check(network: &ClusterNetwork) -> Result<EndState, Vec<String>> {
    let (spec, mut warnings) = (&network.spec, Vec::new());
    let (proxy, settings) = match (
        ProxySettings::from_spec(spec, &mut warnings),
        NetworkSettings::from_spec(spec, &mut warnings),
    ) {
        (Ok(proxy), Ok(settings)) => (proxy, settings),
        (proxy, settings) => {
            let mut problems: Vec<_> =
                proxy.err().into_iter().chain(settings.err()).map(|it| it.to_string()).collect();
            problems.dedup();
            return Err(problems);
        }
    };
    let replaced = settings.kube_proxy == Some(false);
    if settings.kube_proxy.is_none() && settings.cilium.is_some() {
        warnings.push("spec.kubeProxy.enabled: is unset, so the cluster keeps what it has; shown here with kube-proxy".into());
    }
    let profile = if replaced { Profile::Full } else { Profile::Off };
    let configuration = serde_json::json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"});
    Ok(EndState {
        proxy_env: proxy.variables().iter().cloned().collect(),
        kube_proxy: if replaced { Value::Null } else { configuration },
        cilium_values: settings
            .cilium
            .map(|it| cilium::masked(it.values_with(profile)))
            .unwrap_or_default(),
        warnings,
    })
}
