//! Observing the cluster, advancing its stage, and publishing the plan.

use k8s_openapi::api::core::v1::Node;
use kube::{Api, api::ListParams};
use reconvoy::{Context, Error, Key, Outcome, Result, SubReconciler, async_trait};

use super::{PROFILE_LABEL, Stage, stage::Facts};
use crate::{
    ClusterNetwork, cilium,
    config::{CiliumSettings, NetworkSettings, Pace},
    kube_proxy::{self, Placement},
    observe::{self, Role, Sources, term},
};

/// What the nodes, Cilium and kube-proxy should do now.
#[derive(PartialEq)]
pub(crate) struct Plan {
    pub(crate) stage: Stage,
    pub(crate) cilium: Option<CiliumSettings>,
    pub(crate) pace: Pace,
    /// The template generations of the agent and of Envoy, once Helm has delivered the wanted ones.
    pub(super) templates: Option<[u64; 2]>,
    /// Whether a node may begin its handover.
    pub(super) may_start: bool,
    /// Whether a node is on its way, so that the chart's version must not change.
    pub(crate) pins_chart: bool,
    pub(crate) agent_minors: Vec<u32>,
}

impl Plan {
    /// Asks the server whether this is still the plan. A new leader's cache may be behind.
    pub(crate) async fn confirm(&self, context: &Context) -> Result<()> {
        context.confirm_primary().await?;
        match *context.machine::<Stage>().await?.state() == self.stage {
            true => Ok(()),
            false => Err(Outcome::waiting("Replanning", "the handover has moved on").into()),
        }
    }
}

pub(super) struct Cluster(pub(super) Sources);

#[async_trait]
impl SubReconciler<ClusterNetwork> for Cluster {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let (settings, machine) =
            (context.input::<NetworkSettings>()?, context.machine::<Stage>().await?);
        let (stage, wanted) = (*machine.state(), settings.kube_proxy);
        let mut plan = Plan {
            stage,
            cilium: settings.cilium.clone(),
            pace: settings.pace.clone(),
            templates: None,
            may_start: false,
            pins_chart: false,
            agent_minors: Vec::new(),
        };
        let Some(cilium) = &settings.cilium else {
            let has_proxy = context.read(&self.0.daemon_sets).await?.get(kube_proxy::KEY)?;
            context.report(
                "kubeProxyEnabled",
                has_proxy.is_some_and(|it| Placement::of(&it) != Placement::Parked),
            )?;
            context.publish(plan);
            return Ok(Outcome::ready_with("Unmanaged", "there is no spec.cilium"));
        };
        if stage == Stage::Unknown {
            context.advance(&machine, self.adopt(cilium, wanted, context).await?).await?;
            return Ok(Outcome::waiting("Adopting", "the cluster has been looked at"));
        }
        context.report("kubeProxyEnabled", stage == Stage::Proxy)?;
        let facts = self.observe(cilium, &mut plan, context).await?;
        plan.may_start =
            stage.moves_nodes() && facts.rolled_out && facts.prepared && wanted != Some(true);
        let outcome = match stage.next(wanted, facts) {
            Ok(next) => {
                self.confirm(next, cilium, context).await?;
                context.advance(&machine, next).await?;
                plan.stage = next;
                Outcome::waiting(format!("{next:?}"), "has just begun")
            }
            Err(outcome) => outcome,
        };
        context.publish(plan);
        Ok(outcome)
    }
}

impl Cluster {
    async fn adopt(
        &self,
        cilium: &CiliumSettings,
        wanted: Option<bool>,
        context: &Context,
    ) -> Result<Stage> {
        // Read through the cache as well, so that a change to either brings another look.
        context.read(&self.0.daemon_sets).await?.get(kube_proxy::KEY)?;
        observe::default_profile(cilium, context).await?;
        let proxy = context.fetch(&self.0.daemon_sets, kube_proxy::KEY).await?;
        let default = observe::live_default_profile(cilium, context).await?;
        if default.is_none() {
            let message = format!(
                "Cilium is not installed in {}; this release only takes over an existing installation",
                cilium.release.namespace
            );
            return Err(Outcome::blocked("Unsupported", message).into());
        }
        Ok(Stage::adopt(
            proxy.is_some_and(|it| Placement::of(&it) != Placement::Parked),
            default,
            wanted,
        )?)
    }

    async fn observe(
        &self,
        cilium: &CiliumSettings,
        plan: &mut Plan,
        context: &Context,
    ) -> Result<Facts> {
        let (nodes, pods) = (context.read(&self.0.nodes).await?, context.read(&self.0.pods).await?);
        let (sets, namespace) =
            (context.read(&self.0.daemon_sets).await?, &cilium.release.namespace);
        let numbers = |role, detail| {
            pods.terms(&term(namespace, role, detail))
                .into_iter()
                .filter_map(|it| it.parse::<u64>().ok())
        };
        let stamp = Some(cilium.stamp());

        let agent =
            sets.get(Key::new(namespace, Role::Agent.app()))?.filter(|set| set.stamp == stamp);
        let envoy = sets.get(Key::new(namespace, Role::Envoy.app()))?.map_or(0, |set| set.template);
        let operator =
            context.read(&self.0.operators).await?.get(Key::new(namespace, "cilium-operator"))?;
        // Helm writes Deployments after DaemonSets, so with the operator's stamp both sets are in.
        let operator = operator.filter(|operator| operator.stamp == stamp);
        plan.templates =
            agent.as_ref().filter(|_| operator.is_some()).map(|agent| [agent.template, envoy]);
        plan.agent_minors =
            numbers(Role::Agent, "minor:").filter_map(|it| it.try_into().ok()).collect();
        let states = nodes.terms("state:");
        let rolled_out = plan.templates.is_some_and(|[agent, envoy]| {
            numbers(Role::Agent, "template:").all(|it| it >= agent)
                && numbers(Role::Envoy, "template:").all(|it| it >= envoy)
        });
        let mut facts = Facts {
            default: observe::default_profile(cilium, context).await?,
            rolled_out: rolled_out
                && operator.is_some_and(|it| it.rolled_out)
                && !states.iter().any(|it| it == "Restarting"),
            ..Facts::default()
        };
        if !plan.stage.is_under_way() {
            return Ok(facts);
        }
        if agent.is_some_and(|set| !set.reads_profiles()) {
            let message = "Cilium's agents have no build-config init container, so they cannot be switched node by node";
            return Err(Outcome::blocked("Unsupported", message).into());
        }
        let placement =
            sets.get(kube_proxy::KEY)?.map_or(Placement::Parked, |set| Placement::of(&set));
        plan.pins_chart =
            plan.stage.moves_nodes() && !context.slot_holders("handover/nodes").await?.is_empty();
        facts.rolled_out &= nodes.terms("kubelet:").len() <= 1;
        facts.prepared = placement != Placement::Everywhere
            && cilium::profiles_exist(cilium, context).await?
            && kube_proxy::kubeadm_is_told(context).await?;
        facts.all_nodes_done = states.iter().all(|state| state == "Kpr");
        facts.any_node_pinned = nodes.count("pinned") > 0;
        facts.proxy_gone = placement == Placement::Parked
            && pods.terms(&term("kube-system", Role::KubeProxy, "")).is_empty();
        Ok(facts)
    }

    /// Asks the server itself before a stage that would hurt a node which the cache has not shown.
    async fn confirm(&self, next: Stage, cilium: &CiliumSettings, context: &Context) -> Result<()> {
        if !matches!(next, Stage::Parking | Stage::Tidying) {
            return Ok(());
        }
        let default = observe::live_default_profile(cilium, context).await?;
        let unpinned = ListParams::default()
            .labels(&format!("!{PROFILE_LABEL},kubernetes.io/os!=windows"))
            .limit(1);
        let late = Api::<Node>::all(context.client()).list_metadata(&unpinned).await?;
        match default == Some(next.default_profile()) && late.items.is_empty() {
            true => Ok(()),
            false => Err(Error::from(Outcome::waiting(
                "LateNode",
                "a node has just joined, or the default has changed",
            ))),
        }
    }
}
