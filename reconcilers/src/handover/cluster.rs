//! Advancing the cluster's course, and publishing the plan.

use std::sync::Arc;

use reconvoy::{Context, Machine, Outcome, Output, Result, Stored};

use super::preflight::Preflight;
use crate::{
    ClusterNetwork,
    api::StoredCourse,
    model::{Cni, Course, Stage, Verdict},
    observe::{self, Kinds, Sources},
    spec::{NetworkSettings, Plan},
    support::macros::constant,
};

inputs! {
    pub(super) struct Cluster(kinds: &Kinds, settings: Output<NetworkSettings>, image: Option<String>) {
        sources: Sources = Sources::declare(kinds),
        settings: Arc<NetworkSettings> = settings,
        course: Stored<Machine<StoredCourse>> = Stored::machine(),
        rest_of_version_1: Stored<Course> = Stored::declare(StoredCourse::REST_OF_VERSION_1),
        image: Option<String> = constant(image),
    }
}

impl Cluster {
    pub(super) async fn reconcile(
        self,
        network: Arc<ClusterNetwork>,
        context: Context,
    ) -> Result<(Outcome, Plan)> {
        let (machine, rest) = (self.course.read().await?, self.rest_of_version_1.recall().await?);
        let course = machine.state().open(rest.clone());
        let whole = StoredCourse::of(course.clone());
        if whole != *machine.state() || rest.is_some() {
            // In two writes, each of which leaves the same course to be read.
            match whole == *machine.state() {
                true => self.rest_of_version_1.remember(None).await?,
                false => drop(self.course.advance(&machine, whole).await?),
            }
            return Err(waiting!("Migrating", "the stored course gets its new format").into());
        }
        let mut plan = Plan::new(&network, (*self.settings).clone(), course, self.image.clone());
        let (stage, generation) = (plan.stage(), plan.orders.wishes.generation);
        let outcome = match self.decide(&mut plan, &context).await {
            // Nothing that is wrong with a cluster at rest may keep the ClusterNetwork from going.
            Err(_) if plan.is_deleting && !plan.orders.course.needs_cni() => Outcome::ready(),
            Err(error) => return Err(error),
            Ok(Verdict::Rest) => at_rest(&plan),
            Ok(Verdict::Await(what)) => waiting!(format!("{stage:?}"), "waits for {what}"),
            Ok(Verdict::Paused) => waiting!("Paused", "spec.rollout.paused is set"),
            Ok(Verdict::Blocked(reason, why)) => Outcome::blocked(reason, why),
            Ok(Verdict::Advance(course @ Course { stage: next, .. })) => {
                self.course.advance(&machine, StoredCourse::of(course)).await?;
                if next != stage && (next.is_under_way() || stage.is_under_way()) {
                    let step = format!("from {stage:?} to {next:?}, for generation {generation}");
                    context.tell(&format!("{next:?}"), &format!("the handover goes {step}")).await;
                }
                return Err(waiting!(format!("{next:?}"), "has just begun").into());
            }
        };
        context.report("stage", stage)?;
        Ok((if plan.is_deleting { Outcome::ready() } else { outcome }, plan))
    }

    async fn decide(&self, plan: &mut Plan, context: &Context) -> Result<Verdict> {
        let facts = observe::cluster::facts(&self.sources, plan).await?;
        context.report("kubeProxyEnabled", facts.enables_kube_proxy(plan.stage()))?;
        let (verdict, preflight) =
            (plan.orders.decide(&facts), Preflight { sources: &self.sources, plan, context });
        Ok(match verdict {
            // Nothing acts on a cluster that cannot be taken over, so a refusal leaves no plan.
            _ if plan.is_idle() && plan.orders.wishes.cni != Cni::Unnamed => {
                preflight.of_adoption(&facts, &verdict).await.map(|()| verdict)?
            }
            Verdict::Advance(ref next) => match preflight.objection_to(next).await? {
                Some(why) => Verdict::Blocked("Refused", why),
                None => verdict,
            },
            _ => verdict,
        })
    }
}

fn at_rest(plan: &Plan) -> Outcome {
    let is_on =
        |feature: &&str| plan.cilium.iter().flat_map(|it| it.features()).any(|it| it == *feature);
    let held = plan.settings.cilium.iter().flat_map(|it| it.features()).find(|it| !is_on(it));
    match (held, plan.stage()) {
        _ if plan.orders.wishes.cni == Cni::Unnamed => {
            ready!("Unmanaged", "there is no spec.cilium")
        }
        (Some(feature), _) => {
            let need = "needs kube-proxy replaced, and is left off; set kubeProxy.enabled to false";
            blocked!("NeedsReplacement", "spec.cilium.values: {feature} {need}")
        }
        (_, Stage::Replaced) => ready!("Replaced", "the CNI routes Services"),
        (_, Stage::Both) => {
            let remedy = "set spec.kubeProxy.enabled to keep one";
            ready!("Both", "kube-proxy and Cilium both route Services; {remedy}")
        }
        _ => ready!("KubeProxy", "kube-proxy routes Services"),
    }
}
