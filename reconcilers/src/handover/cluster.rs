//! Advancing the cluster's stage, and publishing the plan.

use std::sync::Arc;

use reconvoy::{Context, Input, Inputs, Key, Machine, Outcome, Output, Result, Stored};

use super::{NetworkSettings, Plan, Stage, facts, plan::Course, preflight, setbacks, stage::Facts};
use crate::{
    ClusterNetwork,
    cilium::LiveConfig,
    kube_proxy::{self, Reconfiguration},
    node_report::Placement,
    observe::{Kinds, Sources},
};

pub(super) struct Cluster {
    sources: Sources,
    settings: Arc<NetworkSettings>,
    stage: Stored<Machine<Stage>>,
    course: Stored<Course>,
    image: Option<String>,
}

impl Cluster {
    pub(super) fn declare(
        kinds: &Kinds,
        settings: Output<NetworkSettings>,
        image: Option<String>,
    ) -> Input<Self> {
        (kinds.sources(), settings, Stored::machine(), Stored::declare(Course::NAME)).given_as(
            move |(sources, settings, stage, course)| Self {
                sources,
                settings,
                stage,
                course,
                image: image.clone(),
            },
        )
    }

    pub(super) async fn reconcile(
        self,
        network: Arc<ClusterNetwork>,
        context: Context,
    ) -> Result<(Outcome, Plan)> {
        let (machine, course) = (self.stage.read().await?, self.course.recall().await?);
        let mut plan = Plan::new(
            *machine.state(),
            course.unwrap_or_default(),
            &self.settings,
            self.image.clone(),
        );
        let generation = network.metadata.generation.unwrap_or(0);
        if let Some(earlier) = plan.reconfiguration().and_then(|it| it.settings_instead(generation))
        {
            plan.settings.kube_proxy.configuration = earlier.clone();
        }
        let is_deleting = network.metadata.deletion_timestamp.is_some();
        (plan.is_deleting, plan.leaving) =
            (is_deleting, plan.cilium.clone().filter(|_| is_deleting));
        let needs_cni = plan.stage.is_under_way()
            && (plan.stage != Stage::Reconfiguring || plan.switches_agents());
        if plan.settings.frozen && !needs_cni {
            (plan.cilium, plan.settings.cilium) = (None, None);
            (plan.settings.external, plan.settings.frozen) = (false, is_deleting);
        }
        let outcome = match self.decide(&mut plan, &machine, generation, &context).await {
            Err(_) if is_deleting && !needs_cni => Outcome::ready(),
            outcome => outcome?,
        };
        let outcome = if is_deleting { Outcome::ready() } else { outcome };
        if *machine.state() != plan.stage {
            return Err(outcome.into());
        }
        context.report("kubeProxyEnabled", self.is_enabled(&plan).await?)?;
        context.report("stage", plan.stage)?;
        Ok((outcome, plan))
    }

    /// It moves `plan.stage` on if it can, and the pass then runs again.
    async fn decide(
        &self,
        plan: &mut Plan,
        machine: &Machine<Stage>,
        generation: i64,
        context: &Context,
    ) -> Result<Outcome> {
        self.follow_kube_proxy(plan).await?;
        setbacks::abandon_failed_settings(&self.sources, plan, generation, &self.course).await?;
        let is_managed = plan.cilium.is_some() || plan.settings.external;
        let (next, facts) = match plan.stage {
            Stage::Unknown if is_managed => {
                (preflight::adopt(&self.sources, &plan.settings).await?, Facts::default())
            }
            Stage::Proxy | Stage::Replaced if self.is_misjudged(plan).await? => {
                (Stage::Unknown, Facts::default())
            }
            _ => {
                let facts = facts::gather(&self.sources, plan).await?;
                if let Some(outcome) =
                    setbacks::hindrance(&self.sources, plan, facts, generation).await?
                {
                    return Ok(outcome);
                }
                match self.next(plan, facts, is_managed, context).await? {
                    Ok(next) => (next, facts),
                    Err(outcome) => return Ok(outcome),
                }
            }
        };
        let mut course = plan.course.clone();
        match next {
            Stage::Tidying if plan.stage == Stage::DefaultFull => course.verified = course.round,
            // Nodes that are about to be pinned as done may not be.
            Stage::Pinning if plan.stage == Stage::DefaultFull && !facts.all_replaced => {
                course.round += 1
            }
            Stage::Proxy | Stage::Unknown => {
                course = Course { reconfiguration: course.reconfiguration, ..Course::default() }
            }
            _ => {}
        }
        plan.store(course, &self.course).await?;
        self.stage.advance(machine, next).await?;
        if next.is_under_way() || plan.stage.is_under_way() {
            context
                .tell(
                    &format!("{next:?}"),
                    &format!(
                        "the handover goes from {:?} to {next:?}, for generation {generation}",
                        plan.stage
                    ),
                )
                .await;
        }
        plan.stage = next;
        Ok(Outcome::waiting(format!("{next:?}"), "has just begun"))
    }

    /// The next stage, or else how things stand.
    async fn next(
        &self,
        plan: &mut Plan,
        facts: Facts,
        is_managed: bool,
        context: &Context,
    ) -> Result<Result<Stage, Outcome>> {
        let (stage, wanted) = (plan.stage, plan.settings.kube_proxy.enabled);
        let waiting =
            |what: &str| Outcome::waiting(format!("{stage:?}"), format!("waits for {what}"));
        if plan.settings.frozen && stage.is_under_way() {
            return Ok(Err(Outcome::blocked(
                "Unfinished",
                "spec.cilium was removed in the middle of a change; nodes come to rest until it is back",
            )));
        }
        let reconfigures = match stage {
            Stage::Unknown | Stage::Proxy => wanted != Some(false) || !is_managed,
            Stage::Both => wanted.is_none(),
            _ => stage == Stage::Reconfiguring,
        };
        if reconfigures && let Some(change) = Reconfiguration::needed(&self.sources, plan).await? {
            if let Some(refusal) =
                preflight::of_reconfiguration(&self.sources, plan, &change, context).await?
            {
                return Ok(Err(refusal));
            }
            plan.store(
                Course { reconfiguration: Some(change), ..plan.course.clone() },
                &self.course,
            )
            .await?;
            plan.may_start = false;
            return Ok(if stage == Stage::Reconfiguring {
                Err(waiting("kube-proxy's configuration"))
            } else {
                Ok(Stage::Reconfiguring)
            });
        }
        if !stage.is_under_way() {
            // A second leader may have written it again just before the stage changed.
            let kept = if matches!(stage, Stage::Proxy | Stage::Unknown) {
                Course::default()
            } else {
                plan.course.clone()
            };
            plan.store(Course { reconfiguration: None, ..kept }, &self.course).await?;
        }
        if !is_managed && stage != Stage::Reconfiguring {
            return Ok(Err(match wanted == Some(true) && !self.is_enabled(plan).await? {
                true => Outcome::blocked(
                    "Unmanaged",
                    "kube-proxy does not run; to bring it back, say in spec.cilium what routes Services now",
                ),
                false => Outcome::ready_with("Unmanaged", "there is no spec.cilium"),
            }));
        }
        // With the goal turned, a late node's only business in these stages is to wait.
        plan.may_start &=
            !(matches!(stage, Stage::DefaultOverlap | Stage::DefaultFull) && wanted == Some(true));
        Ok(match stage.next(wanted, facts) {
            Ok(next)
                if plan.settings.pace.paused
                    && !matches!(
                        next,
                        Stage::Preparing
                            | Stage::Nodes
                            | Stage::NodesBack
                            | Stage::Proxy
                            | Stage::Replaced
                    ) =>
            {
                Err(Outcome::waiting("Paused", "spec.rollout.paused is set"))
            }
            Ok(next) => {
                preflight::of_stage(&self.sources, plan, next, context).await?.map_or(Ok(next), Err)
            }
            Err(Some(what)) => Err(waiting(what)),
            Err(None) => Err(at_rest(plan)),
        })
    }

    /// Counts each time that kube-proxy's DaemonSet loses our affinity, before anything repairs it.
    async fn follow_kube_proxy(&self, plan: &mut Plan) -> Result<()> {
        if plan.stage.placement() == Placement::Everywhere || plan.settings.kube_proxy.on_host {
            return Ok(());
        }
        let set = self.sources.daemon_sets.get(kube_proxy::KEY).await?;
        let steered = set.is_none_or(|it| it.placement != Placement::Everywhere);
        if steered != plan.course.steered {
            let round = plan.course.round + u32::from(!steered);
            plan.store(Course { steered, round, ..plan.course.clone() }, &self.course).await?;
        }
        Ok(())
    }

    /// Whether someone else has installed a Cilium whose default contradicts the stage. The cluster is
    /// then taken over anew, which brings a parked kube-proxy back where nothing else routes.
    async fn is_misjudged(&self, plan: &Plan) -> Result<bool> {
        let Some(cilium) = &plan.cilium else { return Ok(false) };
        let config = LiveConfig::cached(&self.sources, cilium).await?;
        let agents =
            self.sources.daemon_sets.get(Key::new(&cilium.release.namespace, "cilium")).await?;
        Ok(config.is_some_and(|it| it.replaces() != (plan.stage == Stage::Replaced))
            && agents.is_some_and(|set| set.stamp.is_none()))
    }

    async fn is_enabled(&self, plan: &Plan) -> Result<bool> {
        match plan.is_idle() {
            true => preflight::has_kube_proxy(&self.sources, &plan.settings).await,
            false => Ok(plan.stage.enables_kube_proxy()),
        }
    }
}

fn at_rest(plan: &Plan) -> Outcome {
    let wanted = plan.settings.cilium.iter().flat_map(|it| it.needing_replacement());
    let mut held = wanted.filter(|feature| {
        plan.cilium
            .iter()
            .flat_map(|it| it.needing_replacement())
            .all(|it| it.value != feature.value)
    });
    match (held.next(), plan.stage) {
        (Some(feature), _) => {
            let message = format!(
                "spec.cilium.values: {} needs kube-proxy replaced, and is left off; set kubeProxy.enabled to false",
                feature.value
            );
            Outcome::blocked("NeedsReplacement", message)
        }
        (_, Stage::Replaced) => Outcome::ready_with("Replaced", "the CNI routes Services"),
        (_, Stage::Both) => Outcome::ready_with(
            "Both",
            "kube-proxy and Cilium both route Services; set spec.kubeProxy.enabled to keep one",
        ),
        _ => Outcome::ready_with("KubeProxy", "kube-proxy routes Services"),
    }
}
