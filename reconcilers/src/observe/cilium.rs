//! How far Cilium is from what the plan wants.

use k8s_openapi::api::core::v1::Node;
use kube::{Api, api::ListParams};
use reconvoy::{ErrorKind, Reader, Result};
use serde_json::Value;
use strum::VariantArray;

use super::{sources::Sources, terms::NodeFact, views::NodeConfig};
use crate::{
    api::{LiveConfig, names::*},
    model::{CiliumFacts, Profile, Stage},
    spec::{CiliumSettings, Plan},
};

/// It also fits the plan to what runs.
pub(super) async fn facts(sources: &Sources, plan: &mut Plan) -> Result<CiliumFacts> {
    let Some(cilium) = &plan.cilium else { return Ok(CiliumFacts::default()) };
    let config = sources.live_config(cilium).await?;
    plan.fit_to(config.as_deref());
    let (stage, has_canaries) = (plan.stage(), plan.orders.wishes.has_canaries);
    let Some(cilium) = &plan.cilium else { return Ok(CiliumFacts::default()) };
    let (namespace, stamp) =
        (&cilium.release.namespace, Some(cilium.stamp(stage.default_profile())));
    let has_operator = cilium.values["operator"]["enabled"] != false;
    let operator = sources.operator(cilium).await?.filter(|_| has_operator);
    let set = sources.set(cilium, Role::Agent).await?;
    let envoy = sources.set(cilium, Role::Envoy).await?.map_or(0, |set| set.template);
    // Flux takes the chart's version from its own HelmRelease.
    let is_the_version = |image: &str| {
        cilium.config_map.is_none()
            || image_minor(image).is_none_or(|it| it == cilium.version.minor())
    };
    // Helm writes Deployments after DaemonSets, so with the operator's stamp both sets are in.
    let is_complete = !has_operator || operator.as_ref().is_some_and(|it| it.stamp == stamp);
    let delivered =
        set.as_ref().filter(|it| is_complete && it.stamp == stamp && is_the_version(&it.image));
    let templates = delivered.map(|agent| [agent.template, envoy]);
    let agents = sources.pods.templates(namespace, Role::Agent).await?;
    let envoys = sources.pods.templates(namespace, Role::Envoy).await?;
    let is_ready = templates.is_some() && operator.as_ref().is_none_or(|it| it.is_updated);
    let is_updated = is_ready
        && templates.is_some_and(|[agent, envoy]| {
            agents.iter().all(|it| *it >= agent) && envoys.iter().all(|it| *it >= envoy)
        });
    // A Helm that was killed may have written every object, and the next would restart the pods.
    let is_recorded =
        stage.is_under_way() || sources.custody.recall().await?.is_some_and(|it| it.is_ours);
    let has_default = config.iter().any(|it| cilium.is_default(stage.default_profile(), it));
    let lacks_operator = operator.is_some_and(|it| !it.is_available);
    let is_rolling = !is_recorded || !is_updated || lacks_operator;
    let (needs_profiles, is_final) = (plan.orders.needs_profiles(), stage == Stage::Replaced);
    let mut hindrance = None;
    if needs_profiles || is_final {
        hindrance = rival_profile(sources, cilium, is_final).await?;
    }
    let lacks_profiles = needs_profiles
        && !(hindrance.is_none()
            && profiles_exist(sources, cilium).await?
            && agents_read_profiles(sources, cilium).await?);
    if hindrance.is_none() && templates.is_some() && is_rolling {
        hindrance = crowded_operator(sources, cilium).await?;
    }
    plan.templates = templates;
    Ok(CiliumFacts {
        replaces: config.map(|it| it.replaces()),
        is_foreign: set.is_some_and(|it| it.stamp.is_none()),
        lacks_templates: templates.is_none(),
        lacks_default: !(is_recorded && templates.is_some() && has_default),
        holds_up_switches: !(is_updated || (is_ready && plan.orders.lets_canaries_go())),
        workers_first: !has_canaries
            && templates.is_some_and(|[agent, _]| agents.iter().all(|it| *it < agent))
            && sources.nodes.read().await?.has(&NodeFact::ReadyWorker),
        is_rolling,
        lacks_operator,
        lacks_profiles,
        hindrance,
    })
}

/// Whether Cilium's agents, if there are any yet, read their node's profile when they start.
pub(crate) async fn agents_read_profiles(
    sources: &Sources,
    cilium: &CiliumSettings,
) -> Result<bool> {
    Ok(sources.set(cilium, Role::Agent).await?.is_none_or(|it| it.reads_profiles))
}

/// Everyone's `CiliumNodeConfig`s; `None` until Cilium's operator has registered the kind.
pub(crate) async fn node_configs(
    sources: &Sources,
    cilium: &CiliumSettings,
) -> Result<Option<Reader<NodeConfig>>> {
    let all = &sources.node_configs[NodeConfig::version_for(cilium.version.minor())];
    match all.namespace(&cilium.release.namespace).read().await {
        Err(error) if error.kind() == ErrorKind::NotServed => Ok(None),
        configs => configs.map(Some),
    }
}

async fn profiles_exist(sources: &Sources, cilium: &CiliumSettings) -> Result<bool> {
    let Some(configs) = node_configs(sources, cilium).await? else { return Ok(false) };
    for &it in Profile::VARIANTS {
        if configs
            .get(cilium.profile_key(it))?
            .is_none_or(|live| live.spec != cilium.profile_spec(it))
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Why our profiles would not count, if someone else's `CiliumNodeConfig` sets one of their keys.
/// Where the default is final, one that only says the same does no harm.
pub(crate) async fn rival_profile(
    sources: &Sources,
    cilium: &CiliumSettings,
    is_final: bool,
) -> Result<Option<String>> {
    let mut others = node_configs(sources, cilium).await?.map(|it| it.list()).unwrap_or_default();
    others.retain(|it| Profile::VARIANTS.iter().all(|ours| cilium.profile_key(*ours) != *it.key()));
    let harms = |key: &str, value: &Value| {
        !value.is_null() && (!is_final || (key == LiveConfig::ROUTING[0] && value != "true"))
    };
    Ok(others.iter().find_map(|config| {
        let key = LiveConfig::ROUTING
            .into_iter()
            .find(|key| harms(key, &config.spec["defaults"][key]))?;
        let harm = "and so overrides what we steer; remove that key from it";
        Some(format!("the CiliumNodeConfig {} sets {key}, {harm}", config.key()))
    }))
}

/// Why Cilium's operator can never roll, if it cannot. Its replicas may not share a node, and the
/// chart replaces only half of them at a time.
pub(crate) async fn crowded_operator(
    sources: &Sources,
    cilium: &CiliumSettings,
) -> Result<Option<String>> {
    let replicas = sources.operator(cilium).await?.and_then(|it| it.short_of);
    let Some(replicas @ 2..) = replicas else { return Ok(None) };
    let some = ListParams::default().limit(replicas.div_ceil(2) + 1);
    let nodes = Api::<Node>::all(sources.lists.client()).list_metadata(&some).await?.items.len();
    Ok((1..=replicas.div_ceil(2) as usize).contains(&nodes).then(|| {
        format!("cilium-operator has {replicas} replicas, and cannot be restarted on {nodes} node(s); set operator.replicas to {nodes} in spec.cilium.values")
    }))
}
