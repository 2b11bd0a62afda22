//! Looking at the whole cluster, through counts that cost the same however many nodes there are.

use reconvoy::{Key, Result};

use super::{Plan, Stage, plan::Proof, stage::Facts};
use crate::{
    cilium::{self, LiveConfig, Profile},
    kube_proxy, node_config,
    node_report::Placement,
    observe::{
        Role, Sources, major_minor, split_image,
        terms::{ActedOn, Configuration, KubeletMinor, NodeFact, Standing},
    },
};

/// Gathers the facts, and fills in the plan from them.
pub(super) async fn gather(sources: &Sources, plan: &mut Plan) -> Result<Facts> {
    let nodes = sources.nodes.read().await?;
    let standings = nodes.terms::<Standing>();
    let mut facts = Facts {
        default_set: true,
        rolled_out: true,
        may_switch: true,
        all_replaced: standings.iter().all(|it| *it == Standing::Kpr(plan.course.round)),
        all_at_rest: !standings.contains(&Standing::Moving),
        any_pinned: nodes.has(&NodeFact::Pinned),
        any_unpinned: nodes.has(&NodeFact::Unpinned),
        intruded: plan.course.round != plan.course.verified,
        ..Facts::default()
    };
    of_cilium(sources, plan, &mut facts).await?;
    let steerable = match plan.settings.kube_proxy.on_host {
        true => of_host_services(sources, plan, &mut facts).await?,
        false => of_daemon_set(sources, plan, &mut facts).await?,
    };
    let has_profiles = match plan
        .cilium
        .as_ref()
        .filter(|_| plan.switches_agents() && plan.stage.is_under_way())
    {
        Some(cilium) => {
            cilium::profiles_exist(sources, cilium).await?
                && sources.agents_read_profiles(cilium).await?
                && cilium::rival_profile(sources, cilium, false).await?.is_none()
        }
        None => true,
    };
    facts.prepared = steerable && has_profiles;
    (plan.prepared, plan.has_profiles) = (facts.prepared, has_profiles);
    // With nodes of two kubelet versions, an upgrade is under way. A host service's may last.
    let is_upgrading = !plan.settings.kube_proxy.on_host && nodes.terms::<KubeletMinor>().len() > 1;
    // An uninvited kube-proxy has to go again, probe or no probe.
    let can_prove = plan.proof != Proof::Impossible || facts.intruded;
    plan.may_start =
        facts.prepared && facts.may_switch && can_prove && !is_upgrading && !plan.settings.frozen;
    plan.lacks_operator = facts.lacks_operator;
    Ok(facts)
}

async fn of_cilium(sources: &Sources, plan: &mut Plan, facts: &mut Facts) -> Result<()> {
    let Some(cilium) = &mut plan.cilium else { return Ok(()) };
    let config = LiveConfig::cached(sources, cilium).await?;
    if plan.stage != Stage::Replaced {
        cilium.hold_back_features(config.as_deref());
    }
    if plan.settings.kube_proxy.enabled == Some(true)
        && plan.stage.default_profile() == Profile::Full
    {
        cilium.hold_back_direct_return();
    }
    cilium.keeps_listeners = plan.stage == Stage::Both;
    let sets = sources.daemon_sets.read().await?;
    let (namespace, profile) = (&cilium.release.namespace, plan.stage.default_profile());
    let stamp = Some(cilium.stamp(profile));
    let agent = sets.get(Key::new(namespace, Role::Agent.app()))?;
    let envoy = sets.get(Key::new(namespace, Role::Envoy.app()))?.map_or(0, |set| set.template);
    let operator = sources.operators.get(Key::new(namespace, "cilium-operator")).await?;

    facts.lacks_operator = operator.as_ref().is_some_and(|it| !it.is_available)
        && cilium.values["operator"]["enabled"] != false;
    // Helm writes Deployments after DaemonSets, so with the operator's stamp both sets are in.
    let operator = match cilium.values["operator"]["enabled"] == false {
        true => Some(true),
        false => operator.filter(|it| it.stamp == stamp).map(|it| it.is_updated),
    };
    // Flux takes the chart's version from its own HelmRelease.
    let is_the_version = |image: &str| {
        major_minor(split_image(image).1).is_none_or(|(_, minor)| minor == cilium.version.minor)
    };
    let agent = agent.filter(|set| {
        set.stamp == stamp && (cilium.config_map.is_none() || is_the_version(&set.image))
    });
    plan.templates = agent.filter(|_| operator.is_some()).map(|agent| [agent.template, envoy]);
    let agents = sources.templates(namespace, Role::Agent).await?;
    let envoys = sources.templates(namespace, Role::Envoy).await?;
    // A Helm that was killed may have written every object, and the next would restart the pods.
    let is_recorded =
        plan.stage.is_under_way() || sources.custody.recall().await?.is_some_and(|it| it.is_ours);
    facts.default_set = is_recorded
        && plan.templates.is_some()
        && config.is_some_and(|it| it.has_default(cilium, profile));
    let is_updated = operator == Some(true)
        && plan.templates.is_some_and(|[agent, envoy]| {
            agents.iter().all(|it| *it >= agent) && envoys.iter().all(|it| *it >= envoy)
        });
    // A canary needs only its own agent to be new, and the others' restarts wait with their nodes.
    let has_canaries = !plan.settings.pace.nodes.selects_all()
        && matches!(plan.stage, Stage::Preparing | Stage::Nodes);
    facts.rolled_out = is_recorded && is_updated && !facts.lacks_operator;
    facts.may_switch =
        is_updated || (has_canaries && operator == Some(true) && plan.templates.is_some());
    plan.workers_first = plan.settings.pace.nodes.selects_all()
        && plan.templates.is_some_and(|[agent, _]| agents.iter().all(|it| *it < agent))
        && sources.nodes.read().await?.has(&NodeFact::ReadyWorker);
    Ok(())
}

/// Returns whether kube-proxy can be kept off single nodes.
async fn of_daemon_set(sources: &Sources, plan: &mut Plan, facts: &mut Facts) -> Result<bool> {
    let set = sources.daemon_sets.get(kube_proxy::KEY).await?;
    let (pods, placement) =
        (sources.pods.read().await?, set.as_ref().map_or(Placement::Parked, |it| it.placement));
    facts.placed = placement == plan.stage.placement();
    plan.has_daemon_set = set.is_some();
    plan.kube_proxy_image =
        set.as_ref().filter(|it| it.was_rolling && it.on_delete).map(|it| it.image.clone());
    if !plan.stage.is_under_way() {
        return Ok(false);
    }
    let configs = pods.terms::<Configuration>();
    facts.any_kube_proxy = !configs.is_empty();
    let wanted = plan.course.reconfiguration.as_ref();
    let is_delivered =
        wanted.is_none_or(|change| set.as_ref().is_some_and(|it| it.config == change.stamp));
    facts.reconfigured = is_delivered
        && configs.iter().all(|it| wanted.is_none_or(|change| change.is_met_by(&it.0)));
    if plan.stage == Stage::BackToOverlap {
        facts.kube_proxy_current =
            kube_proxy::is_fit_to_start(sources, set.as_deref(), plan).await?;
    }
    let is_steered = plan.course.steered
        && (facts.placed || (plan.stage == Stage::Parking && placement == Placement::Steerable));
    Ok(is_steered && is_delivered && kube_proxy::kubeadm_is_as_planned(sources, plan).await?)
}

async fn of_host_services(sources: &Sources, plan: &Plan, facts: &mut Facts) -> Result<bool> {
    let nodes = sources.nodes.read().await?;
    facts.placed = !nodes.has(&NodeFact::Silent)
        && !nodes.has(&NodeFact::Unacknowledged)
        && nodes.terms().into_iter().all(|ActedOn(it)| it == Some(plan.stage.placement()));
    facts.placed &= plan.stage != Stage::Parking || !facts.any_unpinned;
    // Until then, a k8sd that joins would start kube-proxy, and Cilium is about to take its ports.
    if plan.stage == Stage::Parking
        && plan.settings.kubelet.as_ref().is_some_and(|it| it.k8sd_key.is_some())
    {
        facts.placed &= node_config::k8sd_is_told_off(sources).await?;
    }
    facts.any_kube_proxy = nodes.has(&NodeFact::RunsKubeProxy);
    facts.kube_proxy_current = true;
    // Each node's own report says whether that node can follow.
    Ok(true)
}
