//! Whether a cluster is one that we can act on, and whether it may enter a stage.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::{Api, api::ListParams};
use reconvoy::{Context, Key, Outcome, Result};

use super::{NetworkSettings, Plan, Risk, Stage, losses, plan::Proof, stage::Found};
use crate::{
    cilium::{self, CiliumSettings, LiveConfig},
    kube_proxy::{self, Mode, Reconfiguration},
    node_report::Placement,
    observe::{
        Sources, major_minor, split_image,
        terms::{Distribution, KubeletMinor, NodeFact},
    },
};

const RECHECK: Duration = Duration::from_secs(60);

fn refused(why: impl Into<String>) -> Outcome {
    Outcome::blocked("Refused", why)
}

pub(super) async fn has_kube_proxy(sources: &Sources, settings: &NetworkSettings) -> Result<bool> {
    let nodes = sources.nodes.read().await?;
    if settings.kube_proxy.on_host {
        return Ok(nodes.has(&NodeFact::Silent) || nodes.has(&NodeFact::RunsKubeProxy));
    }
    let set = sources.daemon_sets.get(kube_proxy::KEY).await?;
    // AKS shows its kube-proxy as a DaemonSet; the others may run theirs out of sight.
    let is_hidden = set.is_none()
        && nodes.terms().into_iter().any(|Distribution(name)| name != "AKS")
        && settings.kube_proxy.enabled != Some(false);
    match set {
        Some(set) => Ok(set.placement != Placement::Parked),
        None => Ok(is_hidden || kube_proxy::other_pod(&sources.client()).await?.is_some()),
    }
}

/// The stage of a cluster that is taken over.
pub(super) async fn adopt(sources: &Sources, settings: &NetworkSettings) -> Result<Stage> {
    let mut found = Found {
        has_kube_proxy: has_kube_proxy(sources, settings).await?,
        replaces: None,
        any_pinned: sources.nodes.read().await?.has(&NodeFact::Pinned),
    };
    if let Some(cilium) = &settings.cilium {
        let config = LiveConfig::cached(sources, cilium).await?;
        found.replaces = config.as_ref().map(|it| it.replaces());
        check_cni(sources, cilium, config.as_deref()).await?;
    } else if !found.has_kube_proxy {
        found.replaces = Some(true);
    }
    let stage = Stage::adopt(found, settings.kube_proxy.enabled).map_err(refused)?;
    // With a DaemonSet that was only deleted, its ConfigMap is still there.
    if !found.has_kube_proxy && found.replaces == Some(false) && !settings.kube_proxy.on_host {
        let is_unseen = sources.proxy_config.get(kube_proxy::KEY).await?.is_none();
        sources.unseen_router.remember(is_unseen.then_some(&true)).await?;
    }
    if settings.cilium.is_some()
        && found.replaces.is_none()
        && stage == Stage::Replaced
        && settings.endpoint.is_none()
    {
        return Err(refused("spec.apiServer: is needed to install Cilium in a cluster without kube-proxy; set its host").into());
    }
    Ok(stage)
}

async fn check_cni(
    sources: &Sources,
    cilium: &CiliumSettings,
    config: Option<&LiveConfig>,
) -> Result<()> {
    let release = &cilium.release.name;
    let refusal = match config.map(LiveConfig::release) {
        Some(Some(owner)) if owner != release && cilium.config_map.is_none() => {
            format!(
                "Cilium belongs to the Helm release {owner:?}; put that in spec.cilium.helm.release"
            )
        }
        Some(_) => return Ok(()),
        None => {
            let sets = sources.daemon_sets.read().await?.list();
            match sets.iter().find(|set| {
                set.key().name() == "cilium" || (set.is_other_cni && !cilium.is_chained())
            }) {
                Some(set) if set.is_other_cni => format!(
                    "the cluster has another CNI, the DaemonSet {}; Cilium is not installed over it",
                    set.key()
                ),
                Some(set) => format!(
                    "Cilium already runs as {}; put that namespace in spec.cilium.helm.namespace",
                    set.key()
                ),
                None => return Ok(()),
            }
        }
    };
    Err(refused(refusal).into())
}

/// Why kube-proxy is not ours to steer, if it is not.
async fn unsteerable(sources: &Sources, plan: &Plan, context: &Context) -> Result<Option<Outcome>> {
    if plan.settings.kube_proxy.on_host {
        return Ok(None);
    }
    let set = sources.daemon_sets.get(kube_proxy::KEY).await?;
    let distribution = sources.distribution().await?;
    let other = kube_proxy::other_pod(&sources.client()).await?;
    let why = match (distribution, set.as_ref().and_then(|it| it.manager), other) {
        (Some(name), ..) => format!("{name} runs kube-proxy by its own means, so we cannot steer it; configure it there"),
        (_, Some(manager), _) => format!("{manager} owns kube-proxy's DaemonSet, and would undo our edits; configure it there"),
        (.., Some(pod)) => {
            context.recheck_after(RECHECK);
            format!("the pod {pod} is a kube-proxy that we cannot steer, such as a static pod; replace it with the DaemonSet {} first", kube_proxy::KEY)
        }
        _ if set.is_none() && plan.stage.placement() == Placement::Everywhere => {
            "there is no DaemonSet kube-system/kube-proxy to steer; for a host service, set spec.kubeProxy.runsAs".into()
        }
        _ => return Ok(None),
    };
    Ok(Some(refused(why)))
}

/// Why the cluster may not enter a stage, if it may not.
pub(super) async fn of_stage(
    sources: &Sources,
    plan: &Plan,
    next: Stage,
    context: &Context,
) -> Result<Option<Outcome>> {
    if !plan.stage.is_under_way()
        && next != Stage::DefaultFull
        && let Some(refusal) = unsteerable(sources, plan, context).await?.or(without_probe(plan))
    {
        return Ok(Some(refusal));
    }
    let Some(cilium) = &plan.cilium else { return Ok(None) };
    if !plan.stage.is_under_way() && !sources.agents_read_profiles(cilium).await? {
        return Ok(Some(refused(
            "Cilium's agents have no build-config init container, so they cannot be switched node by node",
        )));
    }
    if let Some(problem) = cilium.ignores_profiles().filter(|_| !plan.stage.is_under_way()) {
        return Ok(Some(refused(problem.to_string())));
    }
    if !plan.stage.is_under_way() && next != Stage::DefaultFull {
        let rival = cilium::rival_profile(sources, cilium, false).await?.map(refused);
        if let Some(refusal) = rival.or(crowded_operator(sources, plan).await?) {
            return Ok(Some(refusal));
        }
    }
    if next == Stage::Preparing {
        let lost = losses::of_replacing(&sources.client(), cilium, &plan.settings.pace).await?;
        if !lost.is_empty() {
            context.recheck_after(RECHECK);
            return Ok(Some(refused(lost.join("; also, "))));
        }
    }
    if next == Stage::Pinning {
        if let Some(feature) = cilium.needing_replacement().next() {
            return Ok(Some(refused(format!(
                "spec.cilium.values: {} needs the replacement; turn it off first",
                feature.value
            ))));
        }
        if let Some(why) =
            losses::of_going_back(&sources.client(), cilium, &plan.settings.pace).await?
        {
            context.recheck_after(RECHECK);
            return Ok(Some(refused(why)));
        }
        return unsupported_mode(sources, plan).await;
    }
    Ok(None)
}

pub(super) async fn of_reconfiguration(
    sources: &Sources,
    plan: &Plan,
    change: &Reconfiguration,
    context: &Context,
) -> Result<Option<Outcome>> {
    if plan.stage == Stage::Both {
        return Ok(Some(refused(
            "spec.kubeProxy.mode: cannot change while Cilium's replacement runs too; set enabled first",
        )));
    }
    let has_gap = change.cleans && !change.bridged && !plan.settings.pace.drain;
    let gap = has_gap.then(|| {
        refused("spec.kubeProxy.mode: a node routes no Services while its mode changes, so it must be drained; remove spec.rollout.drain, or set spec.cilium and spec.apiServer for Cilium to stand in")
    });
    let refusal =
        unsteerable(sources, plan, context).await?.or(unsupported_mode(sources, plan).await?);
    Ok(refusal.or(gap).or(without_probe(plan).filter(|_| change.cleans)))
}

async fn unsupported_mode(sources: &Sources, plan: &Plan) -> Result<Option<Outcome>> {
    let nodes = sources.nodes.read().await?;
    let set =
        sources.daemon_sets.get(kube_proxy::KEY).await?.filter(|_| plan.stage != Stage::Replaced);
    let own = set.and_then(|it| major_minor(split_image(&it.image).1)).map(|(_, minor)| minor);
    let mut minors = nodes.terms().into_iter().map(|KubeletMinor(minor)| minor).chain(own);
    let why = match plan.settings.kube_proxy.mode {
        Some(Mode::Nftables) if nodes.has(&NodeFact::KernelBeforeNftables) => {
            let old = nodes.find(&NodeFact::KernelBeforeNftables);
            old.first().map(|node| {
                format!("NFTABLES needs Linux 5.13, and {} has an older kernel", node.key())
            })
        }
        Some(Mode::Nftables) => minors
            .find(|it| *it < 31)
            .map(|old| format!("NFTABLES needs Kubernetes 1.31, and nodes run 1.{old}")),
        Some(Mode::Ipvs) => minors
            .find(|it| *it >= 40)
            .map(|new| format!("IPVS is off from Kubernetes 1.40, and nodes run 1.{new}")),
        _ => None,
    };
    Ok(why.map(|why| refused(format!("spec.kubeProxy.mode: {why}; choose another"))))
}

/// Why Cilium's operator can never roll, if it cannot. Its replicas may not share a node, and the
/// chart replaces only half of them at a time.
pub(super) async fn crowded_operator(sources: &Sources, plan: &Plan) -> Result<Option<Outcome>> {
    let Some(cilium) = &plan.cilium else { return Ok(None) };
    let operator =
        sources.operators.get(Key::new(&cilium.release.namespace, "cilium-operator")).await?;
    let Some(replicas) = operator.and_then(|it| it.short_of).filter(|it| *it > 1) else {
        return Ok(None);
    };
    let kept = replicas - replicas / 2;
    let nodes = Api::<Node>::all(sources.client())
        .list_metadata(&ListParams::default().limit(kept + 1))
        .await?
        .items
        .len();
    Ok((nodes > 0 && nodes <= kept as usize).then(|| {
        refused(format!("cilium-operator has {replicas} replicas, and cannot be restarted on {nodes} node(s); set operator.replicas to {nodes} in spec.cilium.values"))
    }))
}

fn without_probe(plan: &Plan) -> Option<Outcome> {
    (plan.proof == Proof::Impossible).then(|| {
        refused(format!("no probe can show that a node routes, since the operator does not know its image; give it --probe-image, or {}", Risk::NoProbe.waiver()))
    })
}
