//! Looking at the whole cluster, through counts that cost the same however many nodes there are.

use reconvoy::{Context, Key, Result};

use super::{Plan, Stage, intruder, plan::Proof, stage::Facts};
use crate::{
    SYSTEM,
    cilium::{self, LiveConfig, Profile, custody::Custody},
    kube_proxy, node_config,
    node_report::Placement,
    observe::{Role, Sources, major_minor, split_image, term},
};

/// Gathers the facts, and fills in the plan from them.
pub(super) async fn gather(sources: &Sources, plan: &mut Plan, context: &Context) -> Result<Facts> {
    let nodes = context.read(&sources.nodes).await?;
    let states = nodes.terms("state:");
    let mut facts = Facts {
        default_set: true,
        rolled_out: true,
        may_switch: true,
        all_replaced: states.iter().all(|it| *it == format!("Kpr{}", plan.course.round)),
        all_at_rest: !nodes.has("state:Moving"),
        any_pinned: nodes.has("pinned"),
        any_unpinned: nodes.has("unpinned"),
        intruded: plan.course.round != plan.course.verified,
        ..Facts::default()
    };
    of_cilium(sources, plan, &mut facts, context).await?;
    plan.delays_repair = intruder::may_stay(sources, plan, context).await?;
    let steerable = match plan.settings.kube_proxy.on_host {
        true => of_host_services(sources, plan, &mut facts, context).await?,
        false => of_daemon_set(sources, plan, &mut facts, context).await?,
    };
    let has_profiles = match plan
        .cilium
        .as_ref()
        .filter(|_| plan.switches_agents() && plan.stage.is_under_way())
    {
        Some(cilium) => {
            cilium::profiles_exist(cilium, context).await?
                && sources.agents_read_profiles(cilium, context).await?
                && cilium::rival_profile(cilium, false, context).await?.is_none()
        }
        None => true,
    };
    facts.prepared = steerable && has_profiles;
    (plan.prepared, plan.has_profiles) = (facts.prepared, has_profiles);
    // With nodes of two kubelet versions, an upgrade is under way. A host service's may last.
    let is_upgrading = !plan.settings.kube_proxy.on_host && nodes.terms("kubelet:").len() > 1;
    // An uninvited kube-proxy has to go again, probe or no probe.
    let can_prove = plan.proof != Proof::Impossible || facts.intruded;
    plan.may_start =
        facts.prepared && facts.may_switch && can_prove && !is_upgrading && !plan.settings.frozen;
    plan.lacks_operator = facts.lacks_operator;
    Ok(facts)
}

async fn of_cilium(
    sources: &Sources,
    plan: &mut Plan,
    facts: &mut Facts,
    context: &Context,
) -> Result<()> {
    let Some(cilium) = &mut plan.cilium else { return Ok(()) };
    let config = LiveConfig::cached(cilium, context).await?;
    if plan.stage != Stage::Replaced {
        cilium.hold_back_features(config.as_deref());
    }
    if plan.settings.kube_proxy.enabled == Some(true)
        && plan.stage.default_profile() == Profile::Full
    {
        cilium.hold_back_direct_return();
    }
    cilium.keeps_listeners = plan.stage == Stage::Both;
    let (pods, sets) =
        (context.read(&sources.pods).await?, context.read(&sources.daemon_sets).await?);
    let (namespace, profile) = (&cilium.release.namespace, plan.stage.default_profile());
    let stamp = Some(cilium.stamp(profile));
    let agent = sets.get(Key::new(namespace, Role::Agent.app()))?;
    let envoy = sets.get(Key::new(namespace, Role::Envoy.app()))?.map_or(0, |set| set.template);
    let operator =
        context.read(&sources.operators).await?.get(Key::new(namespace, "cilium-operator"))?;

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
    let generations = |role| {
        pods.terms(&term(namespace, role, "template:"))
            .into_iter()
            .filter_map(|it| it.parse::<u64>().ok())
    };
    // A Helm that was killed may have written every object, and the next would restart the pods.
    let is_recorded = plan.stage.is_under_way() || Custody::recall(context).await?.is_ours;
    facts.default_set = is_recorded
        && plan.templates.is_some()
        && config.is_some_and(|it| it.has_default(cilium, profile));
    let is_updated = operator == Some(true)
        && plan.templates.is_some_and(|[agent, envoy]| {
            generations(Role::Agent).all(|it| it >= agent)
                && generations(Role::Envoy).all(|it| it >= envoy)
        });
    // A canary needs only its own agent to be new, and the others' restarts wait with their nodes.
    let has_canaries = !plan.settings.pace.nodes.selects_all()
        && matches!(plan.stage, Stage::Preparing | Stage::Nodes);
    facts.rolled_out = is_recorded && is_updated && !facts.lacks_operator;
    facts.may_switch =
        is_updated || (has_canaries && operator == Some(true) && plan.templates.is_some());
    plan.workers_first = plan.settings.pace.nodes.selects_all()
        && plan.templates.is_some_and(|[agent, _]| generations(Role::Agent).all(|it| it < agent))
        && context.read(&sources.nodes).await?.has("ready-worker");
    Ok(())
}

/// Returns whether kube-proxy can be kept off single nodes.
async fn of_daemon_set(
    sources: &Sources,
    plan: &mut Plan,
    facts: &mut Facts,
    context: &Context,
) -> Result<bool> {
    let set = context.read(&sources.daemon_sets).await?.get(kube_proxy::KEY)?;
    let (pods, placement) = (
        context.read(&sources.pods).await?,
        set.as_ref().map_or(Placement::Parked, |it| it.placement),
    );
    facts.placed = placement == plan.stage.placement();
    plan.has_daemon_set = set.is_some();
    plan.kube_proxy_image =
        set.as_ref().filter(|it| it.was_rolling && it.on_delete).map(|it| it.image.clone());
    if !plan.stage.is_under_way() {
        return Ok(false);
    }
    let configs = pods.terms(&term(SYSTEM, Role::KubeProxy, "config:"));
    facts.any_kube_proxy = !configs.is_empty();
    let wanted = plan.course.reconfiguration.as_ref();
    let is_delivered =
        wanted.is_none_or(|change| set.as_ref().is_some_and(|it| it.config == change.stamp));
    facts.reconfigured =
        is_delivered && configs.iter().all(|it| wanted.is_none_or(|change| change.is_met_by(it)));
    if plan.stage == Stage::BackToOverlap {
        facts.kube_proxy_current =
            kube_proxy::is_fit_to_start(set.as_deref(), plan, context).await?;
    }
    let is_steered = plan.course.steered
        && (facts.placed || (plan.stage == Stage::Parking && placement == Placement::Steerable));
    Ok(is_steered && is_delivered && kube_proxy::kubeadm_is_as_planned(plan, context).await?)
}

async fn of_host_services(
    sources: &Sources,
    plan: &Plan,
    facts: &mut Facts,
    context: &Context,
) -> Result<bool> {
    let nodes = context.read(&sources.nodes).await?;
    let wanted = format!("{:?}", Some(plan.stage.placement()));
    facts.placed = !nodes.has("silent")
        && !nodes.has("unacknowledged")
        && nodes.terms("placement:").iter().all(|it| *it == wanted);
    // Until then, a k8sd that joins would start kube-proxy, and Cilium is about to take its ports.
    if plan.stage == Stage::Parking
        && plan.settings.kubelet.as_ref().is_some_and(|it| it.k8sd_key.is_some())
    {
        facts.placed &= node_config::k8sd_is_told_off(context).await?;
    }
    facts.any_kube_proxy = nodes.has("runs-kube-proxy");
    facts.kube_proxy_current = true;
    // Each node's own report says whether that node can follow.
    Ok(true)
}
