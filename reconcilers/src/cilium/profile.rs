//! How an agent routes Services, set per node by a `CiliumNodeConfig` or for all by Helm.

use std::collections::BTreeMap;

use kube::{
    api::{ApiResource, GroupVersionKind},
    core::discovery::Scope,
};
use reconvoy::{Context, ErrorKind, Key, Outcome, Result, Source, SubReconciler, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    ClusterNetwork,
    config::CiliumSettings,
    handover::{PROFILE_LABEL, Plan},
};

const HEALTHZ: &str = "0.0.0.0:10256";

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
    const ALL: [Self; 3] = [Self::Off, Self::Overlap, Self::Full];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Overlap => "overlap",
            Self::Full => "full",
        }
    }

    fn switches(self) -> (String, &'static str, bool) {
        // A string, because older charts mishandle a boolean here.
        (
            (self != Self::Off).to_string(),
            if self == Self::Full { HEALTHZ } else { "" },
            self != Self::Overlap,
        )
    }

    pub(super) fn values(self) -> Value {
        let (replaces, healthz, node_port_checks) = self.switches();
        json!({
            "kubeProxyReplacement": replaces,
            "kubeProxyReplacementHealthzBindAddr": healthz,
            "nodePort": {"enableHealthCheck": node_port_checks},
        })
    }

    pub(super) fn of_values(values: &Value) -> Self {
        let replaces = &values["kubeProxyReplacement"];
        Self::of(
            *replaces == "true" || *replaces == true,
            values["nodePort"]["enableHealthCheck"] != false,
        )
    }

    /// What an agent without a profile of its own would start with.
    pub(crate) fn of_config(data: &BTreeMap<String, String>) -> Self {
        let is = |key: &str, value: &str| data.get(key).is_some_and(|it| it == value);
        let replaces =
            is("kube-proxy-replacement", "true") || is("kube-proxy-replacement", "strict");
        Self::of(replaces, !is("enable-health-check-nodeport", "false"))
    }

    fn of(replaces: bool, listens: bool) -> Self {
        match (replaces, listens) {
            (false, _) => Self::Off,
            (true, false) => Self::Overlap,
            (true, true) => Self::Full,
        }
    }

    fn spec(self) -> Value {
        let (replaces, healthz, node_port_checks) = self.switches();
        json!({
            "nodeSelector": {"matchLabels": {PROFILE_LABEL: self.label()}},
            "defaults": {
                "kube-proxy-replacement": replaces,
                "kube-proxy-replacement-healthz-bind-address": healthz,
                "enable-health-check-nodeport": node_port_checks.to_string(),
            },
        })
    }

    fn key(self, cilium: &CiliumSettings) -> Key {
        Key::new(&cilium.release.namespace, &format!("reconvoy-{}", self.label()))
    }
}

#[derive(PartialEq, Deserialize)]
struct NodeConfig {
    spec: Value,
}

fn source(cilium: &CiliumSettings) -> Source<NodeConfig> {
    let version = if cilium.version.minor >= 16 { "v2" } else { "v2alpha1" };
    let resource =
        ApiResource::from_gvk(&GroupVersionKind::gvk("cilium.io", version, "CiliumNodeConfig"));
    Source::dynamic(resource, Scope::Namespaced).namespace(&cilium.release.namespace).decoded_as()
}

/// Whether every profile's `CiliumNodeConfig` is as it should be.
pub(crate) async fn profiles_exist(cilium: &CiliumSettings, context: &Context) -> Result<bool> {
    let configs = context.read(&source(cilium)).await?;
    let is_right = |profile: Profile| {
        Ok(configs.get(profile.key(cilium))?.is_some_and(|it| it.spec == profile.spec()))
    };
    Profile::ALL
        .into_iter()
        .try_fold(true, |all, profile| is_right(profile).map(|right| all && right))
}

/// Keeps the `CiliumNodeConfig`s while a handover needs them.
pub(super) struct Profiles;

#[async_trait]
impl SubReconciler<ClusterNetwork> for Profiles {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        let Some(cilium) = &plan.cilium else { return Ok(Outcome::ready()) };
        if plan.stage.is_under_way() && !profiles_exist(cilium, context).await? {
            plan.confirm(context).await?;
        }
        let source = source(cilium);
        for profile in Profile::ALL {
            let key = profile.key(cilium);
            if plan.stage.is_under_way() {
                context
                    .apply_in(
                        &source,
                        json!({"metadata": {"name": key.name()}, "spec": profile.spec()}),
                    )
                    .await?;
                continue;
            }
            let leftover = match context.read(&source).await {
                Err(error) if error.kind() == ErrorKind::NotServed => None,
                configs => configs?.get(key)?,
            };
            if let Some(config) = leftover {
                plan.confirm(context).await?;
                context.delete(&config).await?;
            }
        }
        Ok(Outcome::ready())
    }
}
