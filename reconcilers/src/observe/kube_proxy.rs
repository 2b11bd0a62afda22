//! How far kube-proxy is from what the plan wants.

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::{Api, Client, ResourceExt};
use reconvoy::{Found, Key, Result};
use serde_json::Value;

use super::{
    cilium::agents_read_profiles, sources::Sources, terms::*, views::KubeadmConfig,
    workload::DaemonSetView,
};
use crate::{
    api::{ProxyConfig, names::*, proxy_config},
    model::{Earlier, KubeProxyFacts, Placement, Reconfiguration, Stage},
    spec::Plan,
    support::pages,
};

/// It also tells the plan of an image that kube-proxy's pods have yet to get.
pub(super) async fn facts(sources: &Sources, plan: &mut Plan) -> Result<KubeProxyFacts> {
    if plan.on_host() {
        return of_host_services(sources, plan).await;
    }
    let (set, stage) = (sources.kube_proxy().await?, plan.stage());
    let ours_to_restart = set.as_ref().filter(|it| it.was_rolling && it.on_delete);
    plan.kube_proxy_image = ours_to_restart.map(|it| it.image.clone());
    let mut facts = KubeProxyFacts {
        placement: set.as_ref().map(|it| it.placement),
        restarts_by_us: ours_to_restart.is_some(),
        ..KubeProxyFacts::default()
    };
    if let Some(set) = set.as_ref().filter(|_| plan.orders.may_reconfigure()) {
        facts.change = change(sources, set, plan).await?;
    }
    if plan.is_idle() {
        facts.runs = match &set {
            Some(set) => set.placement != Placement::Parked,
            None => runs_out_of_sight(sources, plan).await?,
        };
    } else if stage.is_under_way() {
        let (stamps, change) =
            (sources.pods.all.read().await?.terms(), plan.orders.course.change());
        let is_delivered = change.is_none_or(|it| set.iter().any(|set| set.config == it.stamp));
        let is_new = |ProxyStamp((stamp, restarted)): &_| {
            change.is_none_or(|it| it.is_met_by(stamp, *restarted))
        };
        facts.runs = !stamps.is_empty();
        facts.is_prepared = is_delivered && kubeadm_change(sources, plan).await?.is_none();
        facts.is_reconfigured = is_delivered && stamps.iter().all(is_new);
    }
    if let Some(change) = plan.orders.course.change() {
        let failed = sources.nodes.read().await?.find(&NodeFact::FailedWith(change.stamp.clone()));
        let first = failed.first().and_then(|node| Some((node.key(), &node.failure.as_ref()?.why)));
        facts.failure =
            first.map(|(node, why)| format!("its settings failed on {node}, where {why}"));
    }
    if let Some(set) = set.filter(|_| stage == Stage::BackToOverlap) {
        facts.is_fit = !(lacks_config_map(sources, &set).await?
            || plan.orders.is_free_of_kube_proxy()
                && new_config(sources, &set, plan).await?.is_some())
            && newer_image(&sources.lists.client(), &set.image).await?.is_none();
    }
    Ok(facts)
}

async fn of_host_services(sources: &Sources, plan: &Plan) -> Result<KubeProxyFacts> {
    let (nodes, stage) = (sources.nodes.read().await?, plan.stage());
    let has_k8sd = plan.settings.kubelet.as_ref().is_some_and(|it| it.k8sd_key.is_some());
    let hosts_follow = !nodes.has(&NodeFact::Silent)
        && !nodes.has(&NodeFact::Unacknowledged)
        && nodes.terms().into_iter().all(|ActedOn(it)| it == Some(stage.placement()))
        // Until then a k8sd that joins would start kube-proxy, and Cilium is about to take its ports.
        && (stage != Stage::Parking || !has_k8sd || sources.k8sd_is_told_off().await?);
    let runs =
        nodes.has(&NodeFact::RunsKubeProxy) || (plan.is_idle() && nodes.has(&NodeFact::Silent));
    Ok(KubeProxyFacts { hosts_follow, runs, is_fit: true, ..KubeProxyFacts::default() })
}

/// AKS shows its kube-proxy as a DaemonSet. Other distributions may not show theirs at all.
async fn runs_out_of_sight(sources: &Sources, plan: &Plan) -> Result<bool> {
    let is_hidden =
        sources.nodes.read().await?.terms().into_iter().any(|Distribution(it)| it != "AKS");
    Ok((is_hidden && plan.orders.wishes.kube_proxy != Some(false))
        || other_pod(&sources.lists.client()).await?.is_some())
}

/// The change that the spec asks for, unless the course has it.
async fn change(
    sources: &Sources,
    set: &DaemonSetView,
    plan: &Plan,
) -> Result<Option<Reconfiguration>> {
    let (course, under_way) = (&plan.orders.course, plan.orders.course.change());
    let stamp =
        plan.settings.kube_proxy.stamp().filter(|new| under_way.is_none_or(|it| !it.leads_to(new)));
    let Some(stamp) = stamp else { return Ok(None) };
    let Some(live) = config(sources, set, plan).await? else { return Ok(None) };
    // The spec may have gone back before the ConfigMap had changed.
    let unchanged = under_way.map(|_| live.parsed.clone());
    let Some(merged) = live.merged(&plan.settings.kube_proxy.configuration).or(unchanged) else {
        return Ok(None);
    };
    let can_bridge = match plan.cilium.as_ref().filter(|it| it.ignores_profiles().is_none()) {
        Some(cilium) => cilium.has_endpoint && agents_read_profiles(sources, cilium).await?,
        None => false,
    };
    let present = Earlier { settings: live.settings_like(&merged), stamp: set.config.clone() };
    let modes = [&live.parsed, &merged].map(proxy_config::mode);
    Ok(Some(course.change_to(&stamp, modes, present, can_bridge)))
}

/// Its ConfigMap and the new content, if that has yet to get our settings.
pub(crate) async fn new_config(
    sources: &Sources,
    set: &DaemonSetView,
    plan: &Plan,
) -> Result<Option<(Found<ProxyConfig>, Value)>> {
    let (live, settings) = (config(sources, set, plan).await?, &plan.settings.kube_proxy);
    Ok(live.and_then(|it| it.merged(&settings.configuration).map(|merged| (it, merged))))
}

/// Its ConfigMap, if we have settings for that.
async fn config(
    sources: &Sources,
    set: &DaemonSetView,
    plan: &Plan,
) -> Result<Option<Found<ProxyConfig>>> {
    if plan.settings.kube_proxy.mode.is_none() || !proxy_config::is_read(&set.pod_spec) {
        return Ok(None);
    }
    let Some(live) = sources.proxy_config.get(KUBE_PROXY).await? else { return Ok(None) };
    if live.parsed.is_null() {
        let lack = format!("no KubeProxyConfiguration under the key {}", proxy_config::FILE);
        block!("Refused", "the ConfigMap {KUBE_PROXY} has {lack}, so we cannot set a mode");
    }
    Ok(Some(live))
}

pub(crate) async fn lacks_config_map(sources: &Sources, set: &DaemonSetView) -> Result<bool> {
    Ok(proxy_config::is_mounted(&set.pod_spec)
        && sources.proxy_config.get(KUBE_PROXY).await?.is_none())
}

/// The image of the cluster's own version, if that is another minor version than this one's.
pub(crate) async fn newer_image(client: &Client, image: &str) -> Result<Option<String>> {
    let (version, (repository, tag)) =
        (client.apiserver_version().await?.git_version, split_image(image));
    let release = version.split(['-', '+']).next().unwrap_or_default();
    let is_other = (tag.is_empty() && !image.contains('@'))
        || major_minor(tag).is_some_and(|it| Some(it) != major_minor(release));
    Ok(is_other.then(|| format!("{repository}:{release}")))
}

/// kubeadm's ConfigMap and the value of `proxy.disabled` that it has yet to get.
pub(crate) async fn kubeadm_change(
    sources: &Sources,
    plan: &Plan,
) -> Result<Option<(Found<KubeadmConfig>, bool)>> {
    if plan.is_idle() || plan.on_host() {
        return Ok(None);
    }
    let Some(stored) = sources.kubeadm.get(KubeadmConfig::KEY).await? else { return Ok(None) };
    // Before v1beta4 there is no such field, and kubeadm would refuse it.
    let knows_it = stored.parsed["apiVersion"].as_str().is_some_and(|it| !it.ends_with("v1beta3"));
    let disables = plan.stage().placement() != Placement::Everywhere;
    let changes = match disables {
        true => knows_it && stored.parsed["proxy"]["disabled"] != true,
        false => stored.disabled_by_us && plan.stage() == Stage::Proxy,
    };
    Ok(changes.then_some((stored, disables)))
}

/// Whether kube-proxy runs on a node that follows the default, or would on a new one. kubeadm may
/// have brought it back since the stage began.
pub(crate) async fn meets_the_default(sources: &Sources) -> Result<bool> {
    let set = sources.kube_proxy().await?;
    let (pods, nodes) = (sources.pods.all.read().await?, sources.nodes.read().await?);
    let mut running = pods.terms::<ProxyStamp>().into_iter().flat_map(|it| pods.find(&it));
    let is_unpinned = |node: &str| {
        nodes.get(node).is_ok_and(|it| it.is_some_and(|it| !it.labels.contains_key(PROFILE_LABEL)))
    };
    let (placement, is_unused) =
        set.map_or((Placement::Parked, true), |it| (it.placement, it.wants_no_pods));
    Ok(placement.meets_the_default(is_unused, running.any(|pod| is_unpinned(&pod.node))))
}

fn runs_kube_proxy(container: &Container) -> bool {
    let words: Vec<_> = container.command.iter().chain(&container.args).flatten().collect();
    let image = split_image(container.image.as_deref().unwrap_or_default()).0;
    let paths = [image, &container.name].into_iter().chain(words.first().map(|it| it.as_str()));
    let known = ["kube-proxy", "kube-proxy-amd64", "kube-proxy-arm64"];
    paths.filter_map(|it| it.rsplit('/').next()).any(|it| known.contains(&it))
        && words.iter().all(|it| *it != "--cleanup")
}

/// A kube-proxy that is not of the DaemonSet, such as a static pod, and so not ours to steer.
pub(crate) async fn other_pod(client: &Client) -> Result<Option<Key>> {
    let other = |pod: Pod| {
        let spec = pod.spec.as_ref()?;
        let os = spec.node_selector.as_ref().and_then(|it| it.get("kubernetes.io/os"));
        let is_ours = pod
            .owner_references()
            .iter()
            .any(|it| it.kind == "DaemonSet" && it.name == "kube-proxy");
        let runs_it = spec.containers.iter().any(runs_kube_proxy);
        (runs_it && os.is_none_or(|it| it == "linux") && !is_ours).then(|| Key::of(&pod))
    };
    let pods = Api::namespaced(client.clone(), SYSTEM);
    Ok(pages::collect(pods, pages::UNFINISHED, 1, other).await?.pop())
}
