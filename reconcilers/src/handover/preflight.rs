//! Whether a cluster is one that we can act on, and whether it may enter a stage. Most of this is
//! too dear to watch, so it is looked at only when the model wants to move.

use std::time::Duration;

use reconvoy::{Context, Result};

use crate::{
    api::names::*,
    model::{ClusterFacts, Course, Placement, Proof, Reconfiguration, Stage, Verdict},
    observe::{Sources, cilium, kube_proxy::other_pod, losses, terms::*},
    spec::{CiliumSettings, Mode, Plan, Risk},
};

const RECHECK: Duration = Duration::from_secs(60);

/// Why something is refused, if it is.
type Objection = Result<Option<String>>;

pub(super) struct Preflight<'a> {
    pub(super) sources: &'a Sources,
    pub(super) plan: &'a Plan,
    pub(super) context: &'a Context,
}

impl Preflight<'_> {
    /// Fails if the cluster cannot be taken over.
    pub(super) async fn of_adoption(&self, facts: &ClusterFacts, verdict: &Verdict) -> Result<()> {
        let (Self { sources, plan, .. }, replaces) = (self, facts.cilium.replaces);
        if let Some(cilium) = &plan.cilium
            && let Some(why) = self.other_cni(cilium).await?
        {
            block!("Refused", "{why}");
        }
        let is_install =
            plan.cilium.as_ref().is_some_and(|it| !it.has_endpoint) && replaces.is_none();
        match verdict {
            Verdict::Blocked(reason, why) => block!(*reason, "{why}"),
            Verdict::Advance(next) if next.stage == Stage::Replaced && is_install => {
                let need = "is needed to install Cilium in a cluster without kube-proxy";
                block!("Refused", "spec.apiServer: {need}; set its host")
            }
            _ if facts.kube_proxy.runs || replaces != Some(false) || plan.on_host() => Ok(()),
            _ => {
                // With a DaemonSet that was only deleted, its ConfigMap is still there.
                let is_unseen = sources.proxy_config.get(KUBE_PROXY).await?.is_none();
                sources.unseen_router.remember(is_unseen.then_some(&true)).await
            }
        }
    }

    async fn other_cni(&self, cilium: &CiliumSettings) -> Objection {
        if let Some(config) = self.sources.live_config(cilium).await? {
            let owner = config.release("name").filter(|it| *it != cilium.release.name);
            let remedy = "put that in spec.cilium.helm.release";
            let why = |it| format!("Cilium belongs to the Helm release {it:?}; {remedy}");
            return Ok(owner.filter(|_| cilium.config_map.is_none()).map(why));
        }
        Ok(self.sources.daemon_sets.read().await?.list().iter().find_map(|set| match set.key() {
            key if key.name() == "cilium" => Some(format!(
                "Cilium already runs as {key}; put that namespace in spec.cilium.helm.namespace"
            )),
            key => (set.is_other_cni && !cilium.is_chained()).then(|| {
                format!("the cluster has another CNI, the DaemonSet {key}; Cilium is not installed over it")
            }),
        }))
    }

    pub(super) async fn objection_to(&self, next: &Course) -> Objection {
        let course = &self.plan.orders.course;
        match next.change() {
            // What follows a failure or an intrusion only takes note of it.
            Some(change) if change.is_abandoned() || course.change() == Some(change) => Ok(None),
            Some(change) => self.of_change(change).await,
            None if next.stage == course.stage || next.stage == Stage::Unknown => Ok(None),
            None => self.of_stage(next.stage).await,
        }
    }

    async fn of_stage(&self, next: Stage) -> Objection {
        let (Self { sources, plan, .. }, client) = (self, &self.sources.lists.client());
        let (leaves_rest, pace) = (!plan.stage().is_under_way(), &plan.settings.pace);
        // An intruder has to go again, whatever else is wrong.
        let is_voluntary = leaves_rest && next != Stage::DefaultFull;
        if is_voluntary && let Some(why) = self.unsteerable().await?.or(self.without_probe()) {
            return Ok(Some(why));
        }
        let Some(cilium) = &plan.cilium else { return Ok(None) };
        let mut why = cilium.ignores_profiles().filter(|_| leaves_rest);
        if leaves_rest && !cilium::agents_read_profiles(sources, cilium).await? {
            why = Some("Cilium's agents have no build-config init container, so they cannot be switched node by node".into());
        }
        if is_voluntary {
            why = why.or(cilium::rival_profile(sources, cilium, false).await?);
            why = why.or(cilium::crowded_operator(sources, cilium).await?);
        }
        let lost = match (next, cilium.first_feature()) {
            _ if why.is_some() => return Ok(why),
            (Stage::Preparing, _) => losses::of_replacing(client, cilium, pace).await?,
            (Stage::Pinning, Some(it)) => {
                let need = "needs the replacement; turn it off first";
                return Ok(Some(format!("spec.cilium.values: {it} {need}")));
            }
            (Stage::Pinning, _) => match losses::of_going_back(client, cilium, pace).await? {
                Some(loss) => vec![loss],
                None => return self.unsupported_mode().await,
            },
            _ => Vec::new(),
        };
        let why = lost.into_iter().reduce(|a, b| a + "; also, " + &b);
        Ok(why.inspect(|_| self.context.recheck_after(RECHECK)))
    }

    async fn of_change(&self, change: &Reconfiguration) -> Objection {
        if self.plan.stage() == Stage::Both {
            return Ok(Some("spec.kubeProxy.mode: cannot change while Cilium's replacement runs too; set enabled first".into()));
        }
        let gap = "spec.kubeProxy.mode: a node routes no Services while its mode changes, so it must be drained; remove spec.rollout.drain, or set spec.cilium and spec.apiServer for Cilium to stand in";
        let has_gap = change.cleans && !change.bridged && !self.plan.settings.pace.drain;
        let why = self.unsteerable().await?.or(self.unsupported_mode().await?);
        Ok(why.or(has_gap.then(|| gap.into())).or(self.without_probe().filter(|_| change.cleans)))
    }

    async fn unsteerable(&self) -> Objection {
        let Self { sources, plan, context } = self;
        if plan.on_host() {
            return Ok(None);
        }
        let (set, other) = (sources.kube_proxy().await?, other_pod(&sources.lists.client()).await?);
        Ok(Some(
            match (sources.distribution().await?, set.as_ref().and_then(|it| it.manager), other) {
                (Some(name), ..) => format!(
                    "{name} runs kube-proxy by its own means, so we cannot steer it; configure it there"
                ),
                (_, Some(name), _) => format!(
                    "{name} owns kube-proxy's DaemonSet, and would undo our edits; configure it there"
                ),
                (.., Some(pod)) => {
                    context.recheck_after(RECHECK);
                    format!(
                        "the pod {pod} is a kube-proxy that we cannot steer, such as a static pod; replace it with the DaemonSet {KUBE_PROXY} first"
                    )
                }
                _ if set.is_some() || plan.stage().placement() != Placement::Everywhere => {
                    return Ok(None);
                }
                _ => format!(
                    "there is no DaemonSet {KUBE_PROXY} to steer; for a host service, set spec.kubeProxy.runsAs"
                ),
            },
        ))
    }

    async fn unsupported_mode(&self) -> Objection {
        let nodes = self.sources.nodes.read().await?;
        let set = self.sources.kube_proxy().await?.filter(|_| self.plan.stage() != Stage::Replaced);
        let kubelets = nodes.terms().into_iter().map(|KubeletMinor(minor)| minor);
        let mut minors = kubelets.chain(set.and_then(|it| image_minor(&it.image)));
        let nodes_run = |need: &str, minor| format!("{need}, and nodes run 1.{minor}");
        let why = match self.plan.settings.kube_proxy.mode {
            Some(Mode::Nftables) => match nodes.find(&NodeFact::KernelBeforeNftables).first() {
                Some(it) => {
                    Some(format!("NFTABLES needs Linux 5.13, and {} has an older kernel", it.key()))
                }
                None => minors
                    .find(|it| *it < 31)
                    .map(|it| nodes_run("NFTABLES needs Kubernetes 1.31", it)),
            },
            Some(Mode::Ipvs) => minors
                .find(|it| *it >= 40)
                .map(|it| nodes_run("IPVS is off from Kubernetes 1.40", it)),
            _ => None,
        };
        Ok(why.map(|why| format!("spec.kubeProxy.mode: {why}; choose another")))
    }

    fn without_probe(&self) -> Option<String> {
        let lack =
            "no probe can show that a node routes, since the operator does not know its image";
        (self.plan.orders.wishes.proof == Proof::Impossible)
            .then(|| format!("{lack}; give it --probe-image, or {}", Risk::NoProbe.waiver()))
    }
}
