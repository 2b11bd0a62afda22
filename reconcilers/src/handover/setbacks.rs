//! What stops the whole cluster's stage, or turns it round.

use reconvoy::{Outcome, Result, Stored};

use super::{Plan, Stage, plan::Course, preflight, stage::Facts};
use crate::{
    cilium,
    kube_proxy::Abandoned,
    observe::{Sources, terms::NodeFact},
};

/// What keeps the stage from ending, until someone acts.
pub(super) async fn hindrance(
    sources: &Sources,
    plan: &Plan,
    facts: Facts,
    generation: i64,
) -> Result<Option<Outcome>> {
    if plan.settings.frozen {
        return Ok(None);
    }
    let abandoned = plan.reconfiguration().and_then(|it| it.abandoned.as_ref());
    if let Some(abandoned) = abandoned.filter(|it| it.generation == generation) {
        let is_back = facts.reconfigured && facts.all_at_rest;
        let message = format!(
            "spec.kubeProxy: {}; the nodes {} to the earlier settings, and any change to the spec tries again",
            abandoned.why,
            if is_back { "have returned" } else { "are returning" },
        );
        return Ok(Some(Outcome::blocked("Halted", message)));
    }
    let Some(cilium) = &plan.cilium else { return Ok(None) };
    let is_final = plan.stage == Stage::Replaced;
    if (is_final || (plan.stage.is_under_way() && !plan.has_profiles))
        && let Some(why) = cilium::rival_profile(sources, cilium, is_final).await?
    {
        return Ok(Some(Outcome::blocked("Refused", why)));
    }
    match plan.templates.is_some() && !facts.rolled_out {
        true => preflight::crowded_operator(sources, plan).await,
        false => Ok(None),
    }
}

/// Turns a change of kube-proxy's settings round, once a node has failed with them.
pub(super) async fn abandon_failed_settings(
    sources: &Sources,
    plan: &mut Plan,
    generation: i64,
    course: &Stored<Course>,
) -> Result<()> {
    let Some(change) = plan.reconfiguration() else { return Ok(()) };
    let failed = sources.nodes.read().await?.find(&NodeFact::FailedWith(change.stamp.clone()));
    let why = failed.iter().find_map(|node| {
        Some(format!("its settings failed on {}, where {}", node.key(), node.failure.as_ref()?.why))
    });
    if let Some(back) = why.and_then(|why| change.reversed(Abandoned { why, generation })) {
        plan.settings.kube_proxy.configuration =
            back.settings_instead(generation).cloned().unwrap_or_default();
        plan.store(Course { reconfiguration: Some(back), ..plan.course.clone() }, course).await?;
    }
    Ok(())
}
