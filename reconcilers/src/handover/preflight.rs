//! Whether a cluster is one that we can act on, and what it would lose on the way.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, Pod, Service};
use kube::{Api, Client, ResourceExt, api::ListParams};
use reconvoy::{Context, Key, Outcome, Result};

use super::{NetworkSettings, Plan, Stage, stage::Found};
use crate::{
    cilium::{CiliumSettings, LiveConfig},
    kube_proxy::{self, Mode},
    node_report::Placement,
    observe::{Sources, major_minor, split_image},
    pages, stored,
};

/// How many objects a message names.
const NAMED: usize = 3;
const RECHECK: Duration = Duration::from_secs(60);

fn refused(why: impl Into<String>) -> Outcome {
    Outcome::blocked("Refused", why)
}

pub(super) async fn has_kube_proxy(
    sources: &Sources,
    settings: &NetworkSettings,
    context: &Context,
) -> Result<bool> {
    let nodes = context.read(&sources.nodes).await?;
    if settings.kube_proxy.on_host {
        return Ok(nodes.has("silent") || nodes.has("runs-kube-proxy"));
    }
    let set = context.read(&sources.daemon_sets).await?.get(kube_proxy::KEY)?;
    // AKS shows its kube-proxy as a DaemonSet; the others may run theirs out of sight.
    let is_hidden = set.is_none()
        && nodes.terms("managed:").iter().any(|it| it != "AKS")
        && settings.kube_proxy.enabled != Some(false);
    match set {
        Some(set) => Ok(set.placement != Placement::Parked),
        None => Ok(is_hidden || kube_proxy::other_pod(&context.client()).await?.is_some()),
    }
}

/// The stage of a cluster that is taken over.
pub(super) async fn adopt(
    sources: &Sources,
    settings: &NetworkSettings,
    context: &Context,
) -> Result<Stage> {
    context.fetch(&sources.daemon_sets, kube_proxy::KEY).await?;
    let mut found = Found {
        has_kube_proxy: has_kube_proxy(sources, settings, context).await?,
        replaces: None,
        any_pinned: context.read(&sources.nodes).await?.has("pinned"),
    };
    if let Some(cilium) = &settings.cilium {
        LiveConfig::cached(cilium, context).await?;
        let config = LiveConfig::fetch(cilium, context).await?;
        found.replaces = config.as_ref().map(|it| it.replaces());
        check_cni(sources, cilium, config.as_deref(), context).await?;
    } else if !found.has_kube_proxy {
        found.replaces = Some(true);
    }
    let stage = Stage::adopt(found, settings.kube_proxy.enabled).map_err(refused)?;
    // With a DaemonSet that was only deleted, its ConfigMap is still there.
    if !found.has_kube_proxy && found.replaces == Some(false) && !settings.kube_proxy.on_host {
        let source = stored::source::<ConfigMap>(&kube_proxy::KEY.into());
        let is_unseen = context.fetch(&source, kube_proxy::KEY).await?.is_none();
        context.remember(kube_proxy::UNSEEN_ROUTER, is_unseen.then_some(&true)).await?;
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
    context: &Context,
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
            let sets = context.read(&sources.daemon_sets).await?.list();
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
    let set = context.read(&sources.daemon_sets).await?.get(kube_proxy::KEY)?;
    let distribution = context.read(&sources.nodes).await?.terms("managed:").pop();
    let other = kube_proxy::other_pod(&context.client()).await?;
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
        && let Some(refusal) = unsteerable(sources, plan, context).await?
    {
        return Ok(Some(refusal));
    }
    let Some(cilium) = &plan.cilium else { return Ok(None) };
    if !plan.stage.is_under_way() && !sources.agents_read_profiles(cilium, context).await? {
        return Ok(Some(refused(
            "Cilium's agents have no build-config init container, so they cannot be switched node by node",
        )));
    }
    if let Some(problem) = cilium.ignores_profiles().filter(|_| !plan.stage.is_under_way()) {
        return Ok(Some(refused(problem.to_string())));
    }
    if (plan.stage, next) == (Stage::Proxy, Stage::Preparing) {
        for loss in losses(&context.client(), cilium).await? {
            context.warn("Lost", &loss).await;
        }
    }
    if next == Stage::Pinning {
        if let Some(feature) = cilium.needing_replacement().next() {
            return Ok(Some(refused(format!(
                "spec.cilium.values: {} needs the replacement; turn it off first",
                feature.value
            ))));
        }
        if let Some(why) = stranded_host_ports(&context.client(), cilium).await? {
            context.recheck_after(RECHECK);
            return Ok(Some(refused(why)));
        }
        return unsupported_mode(sources, plan, context).await;
    }
    Ok(None)
}

pub(super) async fn of_reconfiguration(
    sources: &Sources,
    plan: &Plan,
    context: &Context,
) -> Result<Option<Outcome>> {
    if plan.stage == Stage::Both {
        return Ok(Some(refused(
            "spec.kubeProxy.mode: cannot change while Cilium's replacement runs too; set enabled first",
        )));
    }
    match unsteerable(sources, plan, context).await? {
        None => unsupported_mode(sources, plan, context).await,
        refusal => Ok(refusal),
    }
}

async fn unsupported_mode(
    sources: &Sources,
    plan: &Plan,
    context: &Context,
) -> Result<Option<Outcome>> {
    let nodes = context.read(&sources.nodes).await?;
    let set = context
        .read(&sources.daemon_sets)
        .await?
        .get(kube_proxy::KEY)?
        .filter(|_| plan.stage != Stage::Replaced);
    let own = set.and_then(|it| major_minor(split_image(&it.image).1)).map(|(_, minor)| minor);
    let mut minors =
        nodes.terms("kubelet:").into_iter().filter_map(|it| it.parse::<u32>().ok()).chain(own);
    let why = match plan.settings.kube_proxy.mode {
        Some(Mode::Nftables) if nodes.has("kernel-before-nftables") => {
            let old = nodes.find("kernel-before-nftables");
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

fn host_ports(pod: &Pod) -> impl Iterator<Item = i32> {
    let spec = pod.spec.iter().filter(|spec| spec.host_network != Some(true));
    spec.flat_map(|it| &it.containers)
        .flat_map(|it| it.ports.iter().flatten())
        .filter_map(|it| it.host_port)
        .filter(|it| *it > 0)
}

async fn pods_that(client: &Client, holds: impl Fn(&Pod) -> bool) -> Result<Vec<String>> {
    let pick = |pod: Pod| holds(&pod).then(|| Key::of(&pod).to_string());
    Ok(pages::collect(
        &Api::all(client.clone()),
        ListParams::default().fields(pages::UNFINISHED),
        NAMED,
        pick,
    )
    .await?)
}

/// kube-proxy does not implement `hostPort`.
async fn stranded_host_ports(client: &Client, cilium: &CiliumSettings) -> Result<Option<String>> {
    if cilium.is_chained() {
        return Ok(None);
    }
    let pods = pods_that(client, |pod| host_ports(pod).next().is_some()).await?;
    let remedy = "set cni.chainingMode to portmap in spec.cilium.values, and make those pods anew";
    Ok((!pods.is_empty())
        .then(|| format!("hostPort would stop working for {}; {remedy}", pods.join(", "))))
}

/// What in this cluster may stop working once Cilium replaces kube-proxy.
pub(crate) async fn losses(client: &Client, cilium: &CiliumSettings) -> Result<Vec<String>> {
    let is_sctp = |service: &Service| {
        service
            .spec
            .iter()
            .flat_map(|it| it.ports.iter().flatten())
            .any(|it| it.protocol.as_deref() == Some("SCTP"))
    };
    let sctp =
        pages::collect(&Api::all(client.clone()), ListParams::default(), NAMED, |it: Service| {
            is_sctp(&it).then(|| Key::of(&it).to_string())
        })
        .await?;
    let is_shared = |volume: &PersistentVolume| {
        volume.spec.as_ref().is_some_and(|it| {
            it.nfs.is_some()
                || it
                    .csi
                    .as_ref()
                    .is_some_and(|it| it.driver.contains("nfs") || it.driver.contains("smb"))
        })
    };
    let volumes = pages::collect(
        &Api::all(client.clone()),
        ListParams::default(),
        NAMED,
        |it: PersistentVolume| is_shared(&it).then(|| it.name_any()),
    )
    .await?;
    let clashing =
        pods_that(client, |pod| host_ports(pod).any(|port| (30000..=32767).contains(&port)))
            .await?;
    let has_sidecar = |pod: &Pod| {
        let containers = pod
            .spec
            .iter()
            .flat_map(|it| it.containers.iter().chain(it.init_containers.iter().flatten()));
        containers
            .into_iter()
            .any(|it| ["istio-proxy", "linkerd-proxy"].contains(&it.name.as_str()))
    };
    let meshed =
        if cilium.spares_sidecars() { Vec::new() } else { pods_that(client, has_sidecar).await? };
    let found = [
        (sctp, "SCTP Services are not supported by the replacement"),
        (volumes, "NFS and SMB mounts through a ClusterIP fail on unpatched kernels"),
        (clashing, "a hostPort in the NodePort range stops working"),
        (meshed, "a sidecar mesh needs socketLB.hostNamespaceOnly in spec.cilium.values"),
    ];
    Ok(found
        .into_iter()
        .filter(|(names, _)| !names.is_empty())
        .map(|(names, why)| format!("{why}: {}", names.join(", ")))
        .collect())
}
