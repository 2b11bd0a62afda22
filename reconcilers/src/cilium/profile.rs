//! How an agent routes Services, set per node by a `CiliumNodeConfig` or for all by Helm.

use std::{collections::BTreeMap, sync::Arc};

use kube::{
    api::{ApiResource, DynamicObject, GroupVersionKind},
    core::discovery::Scope,
};
use reconvoy::{
    Context, Creates, Deletes, Editable, Edits, ErrorKind, Input, Inputs, Key, Output, Reader,
    Result, Source, Watched,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CiliumSettings, live_config::ROUTING};
use crate::{
    ClusterNetwork,
    handover::{PROFILE_LABEL, Plan},
    observe::{Kinds, Sources},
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
    pub(super) fn profile_keys(&self, profile: Profile) -> BTreeMap<String, String> {
        let (replaces, healthz, node_port_checks) = self.switches(profile);
        let values = [replaces.to_string(), healthz.into(), node_port_checks.to_string()];
        ROUTING.into_iter().map(String::from).zip(values).collect()
    }

    fn node_config(&self, profile: Profile) -> Value {
        json!({
            "nodeSelector": {"matchLabels": {PROFILE_LABEL: profile.label()}},
            "defaults": self.profile_keys(profile),
        })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct NodeConfig {
    #[serde(default)]
    spec: Value,
}

impl Editable for NodeConfig {
    fn fields(&self) -> impl Serialize {
        self
    }
}

/// The kind before Cilium 1.16, and since.
fn versions() -> [Source<DynamicObject>; 2] {
    ["v2alpha1", "v2"].map(|version| {
        let kind = GroupVersionKind::gvk("cilium.io", version, "CiliumNodeConfig");
        Source::dynamic(ApiResource::from_gvk(&kind), Scope::Namespaced)
    })
}

fn for_version<'a, T>((earlier, later): &'a (T, T), cilium: &CiliumSettings) -> &'a T {
    if cilium.version.minor >= 16 { later } else { earlier }
}

/// Everyone's `CiliumNodeConfig`s.
pub(crate) struct NodeConfigs((Watched<NodeConfig>, Watched<NodeConfig>));

impl NodeConfigs {
    pub(crate) fn declare() -> Input<Self> {
        <(_, _)>::from(versions().map(|it| Watched::on_demand(it.decoded_as()))).given_as(Self)
    }

    async fn read(&self, cilium: &CiliumSettings) -> Result<Reader<NodeConfig>> {
        for_version(&self.0, cilium).namespace(&cilium.release.namespace).read().await
    }

    /// `None` until Cilium's operator has registered the kind.
    async fn if_served(&self, cilium: &CiliumSettings) -> Result<Option<Reader<NodeConfig>>> {
        match self.read(cilium).await {
            Err(error) if error.kind() == ErrorKind::NotServed => Ok(None),
            configs => configs.map(Some),
        }
    }
}

/// Whether every profile's `CiliumNodeConfig` is as it should be.
pub(crate) async fn profiles_exist(sources: &Sources, cilium: &CiliumSettings) -> Result<bool> {
    let Some(configs) = sources.node_configs.if_served(cilium).await? else { return Ok(false) };
    let is_right = |profile: Profile| {
        Ok(configs
            .get(profile.key(cilium))?
            .is_some_and(|it| it.spec == cilium.node_config(profile)))
    };
    Profile::ALL
        .into_iter()
        .try_fold(true, |all, profile| is_right(profile).map(|right| all && right))
}

/// Why our profiles would not count, if someone else's `CiliumNodeConfig` sets one of their keys.
/// Where the default is final, one that only says the same does no harm.
pub(crate) async fn rival_profile(
    sources: &Sources,
    cilium: &CiliumSettings,
    is_final: bool,
) -> Result<Option<String>> {
    let configs =
        sources.node_configs.if_served(cilium).await?.map(|it| it.list()).unwrap_or_default();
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
pub(super) struct Profiles {
    sources: Sources,
    plan: Arc<Plan>,
    creates: (Creates<DynamicObject>, Creates<DynamicObject>),
    edits: Edits<NodeConfig>,
    deletes: Deletes<NodeConfig>,
}

impl Profiles {
    pub(super) fn declare(kinds: &Kinds, plan: &Output<Plan>) -> Input<Self> {
        // RBAC knows no versions.
        let [_, any] = versions().map(Source::decoded_as);
        let creates = <(_, _)>::from(versions().map(Creates::declare));
        (kinds.sources(), plan, creates, Edits::declare(&any), Deletes::declare(&any)).given_as(
            |(sources, plan, creates, edits, deletes)| Self {
                sources,
                plan,
                creates,
                edits,
                deletes,
            },
        )
    }

    pub(super) async fn reconcile(self, _: Arc<ClusterNetwork>, context: Context) -> Result<()> {
        let Some(cilium) = &self.plan.cilium else { return Ok(()) };
        if !(self.plan.stage.is_under_way() && self.plan.switches_agents()) {
            let Some(configs) = self.sources.node_configs.if_served(cilium).await? else {
                return Ok(());
            };
            let ours =
                Profile::ALL.into_iter().filter_map(|it| configs.get(it.key(cilium)).transpose());
            let ours: Vec<_> = ours.collect::<Result<_>>()?;
            return context.commit(self.deletes.delete_all(&ours)).await;
        }
        let configs = self.sources.node_configs.read(cilium).await?;
        for profile in Profile::ALL {
            let (key, spec) = (profile.key(cilium), cilium.node_config(profile));
            match configs.get(&key)? {
                Some(config) => {
                    context.commit(self.edits.edit(&config, |it| it.spec = spec)).await?
                }
                None => {
                    let config = DynamicObject {
                        types: None,
                        metadata: Default::default(),
                        data: json!({"spec": spec}),
                    };
                    context.commit(for_version(&self.creates, cilium).create(key, &config)).await?;
                }
            }
        }
        Ok(())
    }
}
