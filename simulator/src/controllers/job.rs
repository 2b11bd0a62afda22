//! The Job controller, and the one that deletes finished Jobs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::json;

use super::{Controller, pods, writer};
use crate::{
    Object, World,
    api::{error::Result, kinds::set_condition},
    json::Json,
};

pub(super) const CONTROLLER: Controller = Controller { resource: "jobs.batch", kind: "Job", sync };

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Finished pods stay counted after they are deleted. The real controller uses a finalizer.
#[derive(Clone, Default)]
pub(super) struct Tallies(BTreeMap<String, Tally>);

#[derive(Clone, Default)]
struct Tally {
    /// Indexes, or UIDs where the Job has none.
    succeeded: BTreeSet<String>,
    failed: BTreeSet<String>,
    retry_at: crate::Moment,
}

fn sync(world: &mut World, job: &Arc<Object>) -> Result<()> {
    if job.has_condition("Complete") || job.has_condition("Failed") {
        world.state_mut::<Tallies>().0.remove(job.uid());
        return expire(world, job);
    }
    let (spec, now) = (&job["spec"], world.server.timestamp());
    let mut active = pods::claim(world, job, "pods")?;
    let tally = count_finished(world, job, &active);
    active.retain(|pod| pods::is_active(pod));
    let (succeeded, failed) = (tally.succeeded.len() as i64, tally.failed.len() as i64);
    let restarts =
        active.iter().map(|pod| pod["status"]["containerStatuses"][0]["restartCount"].int());

    let mut status = job["status"].clone();
    let suspended = spec["suspend"] == true;
    status.fill("startTime", (!suspended).then_some(now.as_str()));
    let deadline =
        spec["activeDeadlineSeconds"].as_u64().map(Duration::from_secs).filter(|_| !suspended);
    let remaining = deadline.map(|it| it.saturating_sub(pods::age(world, &status["startTime"])));
    let verdict = if failed + restarts.sum::<i64>() > spec["backoffLimit"].int() {
        Some(("Failed", "BackoffLimitExceeded"))
    } else if remaining.is_some_and(|it| it.is_zero()) {
        Some(("Failed", "DeadlineExceeded"))
    } else {
        let complete = succeeded >= spec["completions"].as_i64().unwrap_or(1) && active.is_empty();
        complete.then_some(("Complete", "CompletionsReached"))
    };
    if let Some((kind, reason)) = verdict {
        for kind in [if kind == "Complete" { "SuccessCriteriaMet" } else { "FailureTarget" }, kind]
        {
            set_condition(
                &mut status,
                json!({"type": kind, "status": "True", "reason": reason}),
                &now,
            );
        }
        status.set("completionTime", (kind == "Complete").then_some(now));
    } else if let Some(remaining) = remaining {
        CONTROLLER.enqueue_after(world, job, remaining);
    }
    for (name, count) in
        [("active", active.len() as i64), ("succeeded", succeeded), ("failed", failed)]
    {
        status.set(
            name,
            Some(count).filter(|count| *count > 0 && (name != "active" || verdict.is_none())),
        );
    }
    status
        .set("ready", pods::count(&active, |pod| verdict.is_none() && pod.has_condition("Ready")));
    writer(world).set_status(job, status)?;

    let wanted = match spec["completions"].as_i64() {
        _ if verdict.is_some() || suspended => 0,
        Some(completions) => (completions - succeeded).min(spec["parallelism"].int()),
        None if succeeded > 0 => active.len() as i64,
        None => spec["parallelism"].int(),
    };
    let wanted = usize::try_from(wanted).unwrap_or(0);
    active.iter().skip(wanted).try_for_each(|pod| writer(world).delete(pod))?;
    if job.is_deleting() || world.now() < tally.retry_at {
        return Ok(());
    }
    let busy = |index: &String| {
        tally.succeeded.contains(index) || active.iter().any(|it| it.label(INDEX) == Some(index))
    };
    for index in (0_u64..)
        .map(|it| it.to_string())
        .filter(|it| !busy(it))
        .take(wanted.saturating_sub(active.len()))
    {
        let mut pod = pods::from_template(job, &spec["template"]);
        if spec["completionMode"] == "Indexed" {
            pod.field("metadata").field("labels").set(INDEX, index.as_str());
            pod.field("metadata").field("annotations").set(INDEX, index);
        }
        writer(world).create(pod)?;
    }
    Ok(())
}

fn count_finished(world: &mut World, job: &Object, all: &[Arc<Object>]) -> Tally {
    let now = world.now();
    let tally = world.state_mut::<Tallies>().0.entry(job.uid().into()).or_default();
    for pod in all {
        if pod["status"]["phase"] == "Succeeded" {
            tally.succeeded.insert(pod.label(INDEX).unwrap_or(pod.uid()).into());
        } else if pod["status"]["phase"] == "Failed" && tally.failed.insert(pod.uid().into()) {
            tally.retry_at = now + Duration::from_secs((5 << tally.failed.len().min(7)).min(600));
        }
    }
    let tally = tally.clone();
    if tally.retry_at > now {
        CONTROLLER.enqueue_after(world, job, tally.retry_at.since(now));
    }
    tally
}

fn expire(world: &mut World, job: &Object) -> Result<()> {
    let Some(lifetime) = job["spec"]["ttlSecondsAfterFinished"].as_u64() else { return Ok(()) };
    let finished = job["status"]["conditions"].items().last().map(|it| &it["lastTransitionTime"]);
    let age = finished.map(|it| pods::age(world, it)).unwrap_or_default();
    match Duration::from_secs(lifetime).saturating_sub(age) {
        Duration::ZERO => writer(world).delete_with(job, "Foreground", None)?,
        remaining => CONTROLLER.enqueue_after(world, job, remaining),
    }
    Ok(())
}
