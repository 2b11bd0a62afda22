//! How an agent routes Services, set per node by a `CiliumNodeConfig` or for all by Helm.

use kube::{
    api::{ApiResource, GroupVersionKind},
    core::discovery::Scope,
};
use reconvoy::{
    Context, ErrorKind, Key, Outcome, Patch, Result, Source, SubReconciler, async_trait,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{CiliumSettings, live_config::ROUTING};
use crate::{
    ClusterNetwork,
    handover::{PROFILE_LABEL, Plan},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Profile {
    /// kube-proxy routes Services.
    Off,
    /// Cilium does too, but leaves the health ports to kube-proxy.
    Overlap,
    /// Cilium alone.
    Full,
}

impl Profile {
    pub(super) const ALL: [Self; 3] = [Self::Off, Self::Overlap, Self::Full];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Overlap => "overlap",
            Self::Full => "full",
        }
    }

    fn key(self, cilium: &CiliumSettings) -> Key {
        Key::new(&cilium.release.namespace, &format!("reconvoy-{}", self.label()))
    }
}

impl CiliumSettings {
    /// Whether a profile replaces kube-proxy, and its two health listeners.
    pub(super) fn switches(&self, profile: Profile) -> (bool, &str, bool) {
        let healthz = if profile == Profile::Full { self.healthz.as_str() } else { "" };
        (profile != Profile::Off, healthz, self.node_port_checks && profile != Profile::Overlap)
    }

    pub(super) fn profile_values(&self, profile: Profile) -> Value {
        let (replaces, healthz, node_port_checks) = self.switches(profile);
        json!({
            // A string, because older charts mishandle a boolean here.
            "kubeProxyReplacement": replaces.to_string(),
            "kubeProxyReplacementHealthzBindAddr": healthz,
            "nodePort": {"enableHealthCheck": node_port_checks},
        })
    }

    /// A profile as keys of `cilium-config`.
    pub(super) fn profile_keys(&self, profile: Profile) -> Value {
        let (replaces, healthz, node_port_checks) = self.switches(profile);
        let values = [replaces.to_string(), healthz.into(), node_port_checks.to_string()];
        ROUTING.into_iter().zip(values).collect()
    }

    fn node_config(&self, profile: Profile) -> Value {
        json!({
            "nodeSelector": {"matchLabels": {PROFILE_LABEL: profile.label()}},
            "defaults": self.profile_keys(profile),
        })
    }
}

/// Goes on a profile before it is deleted. A handover that needs the profile again takes the mark
/// off first, and so makes a deposed leader's late deletion conflict.
const RETIRED: &str = "reconvoy.dev/retired";

#[derive(PartialEq, Deserialize)]
#[serde(from = "Value")]
struct NodeConfig {
    spec: Value,
    is_retired: bool,
}

impl From<Value> for NodeConfig {
    fn from(object: Value) -> Self {
        let is_retired = object["metadata"]["annotations"].get(RETIRED).is_some();
        Self { spec: object["spec"].clone(), is_retired }
    }
}

fn retiring(is_retired: bool) -> Patch {
    Patch::Merge(json!({"metadata": {"annotations": {RETIRED: is_retired.then_some("true")}}}))
}

fn source(cilium: &CiliumSettings) -> Source<NodeConfig> {
    let version = if cilium.version.minor >= 16 { "v2" } else { "v2alpha1" };
    let resource =
        ApiResource::from_gvk(&GroupVersionKind::gvk("cilium.io", version, "CiliumNodeConfig"));
    Source::dynamic(resource, Scope::Namespaced).namespace(&cilium.release.namespace).decoded_as()
}

/// Whether every profile's `CiliumNodeConfig` is as it should be.
pub(crate) async fn profiles_exist(cilium: &CiliumSettings, context: &Context) -> Result<bool> {
    let configs = match context.read(&source(cilium)).await {
        // Cilium's operator registers the kind.
        Err(error) if error.kind() == ErrorKind::NotServed => return Ok(false),
        configs => configs?,
    };
    let is_right = |profile: Profile| {
        Ok(configs
            .get(profile.key(cilium))?
            .is_some_and(|it| !it.is_retired && it.spec == cilium.node_config(profile)))
    };
    Profile::ALL
        .into_iter()
        .try_fold(true, |all, profile| is_right(profile).map(|right| all && right))
}

/// Why our profiles would not count, if someone else's `CiliumNodeConfig` sets one of their keys.
/// Where the default is final, one that only says the same does no harm.
pub(crate) async fn rival_profile(
    cilium: &CiliumSettings,
    is_final: bool,
    context: &Context,
) -> Result<Option<String>> {
    let configs = match context.read(&source(cilium)).await {
        Err(error) if error.kind() == ErrorKind::NotServed => return Ok(None),
        configs => configs?.list(),
    };
    let full = cilium.profile_keys(Profile::Full);
    let mut others =
        configs.iter().filter(|it| Profile::ALL.iter().all(|ours| ours.key(cilium) != *it.key()));
    Ok(others.find_map(|config| {
        let is_harmless = |key: &str, value: &Value| is_final && (key != ROUTING[0] || *value == full[key]);
        let key = ROUTING.into_iter().find(|key| config.spec["defaults"].get(key).is_some_and(|it| !is_harmless(key, it)))?;
        Some(format!("the CiliumNodeConfig {} sets {key}, and so overrides what we steer; remove that key from it", config.key()))
    }))
}

/// Keeps the `CiliumNodeConfig`s while a handover needs them.
pub(super) struct Profiles;

#[async_trait]
impl SubReconciler<ClusterNetwork> for Profiles {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        let Some(cilium) = &plan.cilium else { return Ok(Outcome::ready()) };
        let is_needed = plan.stage.is_under_way() && plan.switches_agents();
        if is_needed && !profiles_exist(cilium, context).await? {
            plan.confirm(context).await?;
        }
        let source = source(cilium);
        for profile in Profile::ALL {
            let key = profile.key(cilium);
            let present = match context.read(&source).await {
                Err(error) if error.kind() == ErrorKind::NotServed => None,
                configs => configs?.get(key.clone())?,
            };
            if is_needed {
                if let Some(config) = present.filter(|it| it.is_retired) {
                    context.patch(&config, retiring(false)).await?;
                }
                let spec = cilium.node_config(profile);
                context
                    .apply_in(&source, json!({"metadata": {"name": key.name()}, "spec": spec}))
                    .await?;
            } else if let Some(config) = present {
                plan.confirm(context).await?;
                match config.is_retired {
                    true => context.delete_unchanged(&config).await?,
                    false => context.patch(&config, retiring(true)).await?,
                }
            }
        }
        Ok(Outcome::ready())
    }
}
