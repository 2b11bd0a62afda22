//! Jobs and CronJobs.

mod schedule;

use serde_json::{Value, json};

use self::schedule::{SCHEDULE, TIME_ZONE};
use super::{
    apps::selects_template,
    core::pod_spec::containers,
    group::{Group, WITH_SPEC, WORKLOAD},
};
use crate::{
    api::{
        formats::{DOMAIN_PATH, LABEL, QUALIFIED},
        resource::{Preparation, Strategy},
        selector::Selector,
        validation::{Place, Rule::*, metadata::warn_of_name},
    },
    json::Json,
};

const CONTROLLER_UID: &str = "batch.kubernetes.io/controller-uid";

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.batch.v1",
    kinds: &[
        (
            "jobs",
            Strategy {
                orphans_by_default: true,
                selectable: &["status.successful"],
                defaults: default_job,
                prepare: generate_selector,
                ..WORKLOAD
            },
        ),
        ("cronjobs", Strategy { template: Some("spec.jobTemplate.spec.template"), ..WITH_SPEC }),
    ],
    types: &[
        ("Job CronJob", &[Also(warn_of_name)]),
        (
            "Job",
            &[
                Needs("spec.selector"),
                Also(job),
                Also(job_update),
                Fixed(
                    "spec.selector spec.completionMode spec.podFailurePolicy spec.backoffLimitPerIndex spec.managedBy spec.successPolicy",
                ),
            ],
        ),
        (
            "JobSpec",
            &[
                AtLeast(
                    "parallelism completions activeDeadlineSeconds backoffLimit ttlSecondsAfterFinished backoffLimitPerIndex maxFailedIndexes",
                    0,
                ),
                Is("managedBy", DOMAIN_PATH),
                Longest("managedBy", 63),
                OnlyIf(
                    "backoffLimitPerIndex maxFailedIndexes successPolicy",
                    "completionMode",
                    "Indexed",
                ),
                Among("template.spec.restartPolicy", &["OnFailure", "Never"]),
                Also(indexes),
                Also(failure_policy),
            ],
        ),
        ("PodFailurePolicy", &[Lax("rules"), Longest("rules", 20)]),
        (
            "PodFailurePolicyRule",
            &[ExactlyOne("onExitCodes onPodConditions"), Longest("onPodConditions", 20)],
        ),
        (
            "PodFailurePolicyOnExitCodesRequirement",
            &[Longest("values", 255), Unique("values", &[]), Also(exit_codes)],
        ),
        (
            "PodFailurePolicyOnPodConditionsPattern",
            &[Is("type", QUALIFIED), Among("status", &["True", "False", "Unknown"])],
        ),
        ("SuccessPolicy", &[Longest("rules", 20)]),
        ("JobStatus", &[AtLeast("active succeeded failed ready terminating", 0), Also(job_status)]),
        (
            "CronJob",
            &[Also(|it| {
                it.at("metadata.name").must(
                    it.is_update || it["metadata"]["name"].text().len() <= 52,
                    "must be no more than 52 characters",
                )
            })],
        ),
        (
            "CronJobSpec",
            &[
                Is("schedule", SCHEDULE),
                Is("timeZone", TIME_ZONE),
                AtLeast(
                    "startingDeadlineSeconds successfulJobsHistoryLimit failedJobsHistoryLimit",
                    0,
                ),
                Also(job_template),
            ],
        ),
    ],
};

fn default_job(job: &mut Value) {
    let labels = job["spec"]["template"]["metadata"]["labels"].clone();
    job.field("metadata").fill("labels", labels);
    let spec = job.field("spec");
    if spec["parallelism"].is_null() {
        spec.fill("completions", 1);
        spec.set("parallelism", 1);
    }
    spec.fill("backoffLimit", if spec["backoffLimitPerIndex"].is_null() { 6 } else { i32::MAX });
    spec.fill("completionMode", "NonIndexed");
    spec.fill("suspend", false);
    spec.fill("manualSelector", false);
    let replacement =
        if spec["podFailurePolicy"].is_null() { "TerminatingOrFailed" } else { "Failed" };
    spec.fill("podReplacementPolicy", replacement);
}

fn generate_selector(job: &mut Value, with: &mut Preparation) {
    if with.old.is_some() || job["spec"]["manualSelector"] == true {
        return;
    }
    let (uid, name) = (job["metadata"]["uid"].clone(), job["metadata"]["name"].clone());
    let spec = job.field("spec");
    spec.field("selector").field("matchLabels").fill(CONTROLLER_UID, uid.clone());
    let labels = spec.field("template").field("metadata").field("labels");
    let generated = json!({
        CONTROLLER_UID: uid, "controller-uid": uid,
        "batch.kubernetes.io/job-name": name, "job-name": name,
    });
    for (key, value) in generated.entries() {
        labels.fill(key, value.clone());
    }
    let labels = labels.clone();
    // The default is the template's own map, and so gains them too.
    if !with.has_labels {
        job.field("metadata").set("labels", labels);
    }
}

fn job(it: &Place) {
    let (spec, metadata) = (it.at("spec"), &it["metadata"]);
    selects_template(&spec, &Selector::from_json(&spec["selector"]));
    if spec["manualSelector"] != true && (!it.is_update || spec.at("manualSelector").has_changed())
    {
        let (uid, name) = (&metadata["uid"], &metadata["name"]);
        let generated = json!({CONTROLLER_UID: uid, "controller-uid": uid, "batch.kubernetes.io/job-name": name, "job-name": name});
        let labels = spec.at("template.metadata.labels");
        generated.entries().for_each(|(key, value)| {
            labels.key(key).must(labels[key] == *value, &format!("must be {value}"))
        });
        spec.at("selector").must(
            Selector::from_json(&spec["selector"]).matches(&generated),
            "`selector` not auto-generated",
        );
    }
    if spec["completionMode"] == "Indexed" && spec["completions"].int() > 0 {
        let last = format!("{}-{}", metadata["name"].text(), spec["completions"].int() - 1);
        it.at("metadata.name")
            .must(LABEL.allows(&last), "will not be able to create pods with valid host names");
    }
}

fn job_update(it: &Place) {
    let (spec, completions) = (it.at("spec"), it.at("spec.completions"));
    if spec["completionMode"] != "Indexed" {
        completions.fixed();
    }
    completions.must(
        !completions.has_changed() || *completions == spec["parallelism"],
        "can only be modified in tandem with spec.parallelism",
    );
    let template = spec.at("template");
    if !template.has_changed() {
        return;
    }
    let never_started = spec.old["suspend"] == true && it.old["status"]["startTime"].is_null();
    let [before, after] = [template.old, template.value].map(|template| {
        let mut template = template.clone();
        // Until a suspended Job first runs, a queue may still choose where.
        template
            .field("metadata")
            .make_map()
            .retain(|field, _| field != "labels" && field != "annotations");
        template.within("spec.affinity").make_map().remove("nodeAffinity");
        template.field("spec").make_map().retain(|field, _| {
            !["nodeSelector", "tolerations", "schedulingGates"].contains(&field.as_str())
        });
        template
    });
    template.must(never_started && before == after, "field is immutable");
}

fn indexes(spec: &Place) {
    let completions = spec["completions"].as_i64().unwrap_or(i64::MAX);
    if spec["completionMode"] == "Indexed" {
        spec.at("completions").need();
        spec.at("parallelism").between(0, 100_000);
        spec.at("maxFailedIndexes").between(0, completions.min(100_000));
        if completions > 100_000 && spec["backoffLimitPerIndex"].is_number() {
            spec.at("maxFailedIndexes").need();
            ["parallelism", "maxFailedIndexes"]
                .iter()
                .for_each(|it| spec.at(it).between(0, 10_000));
        }
    }
    if spec["maxFailedIndexes"].is_number() {
        spec.at("backoffLimitPerIndex").need();
    }
    for rule in spec.at("successPolicy.rules").each() {
        if rule.entries().next().is_none() {
            rule.missing();
        }
        let listed = rule["succeededIndexes"]
            .as_str()
            .map_or(Some(completions), |it| count_indexes(it, completions));
        rule.at("succeededIndexes")
            .must(listed.is_some(), "must be rising indexes below completions, as in 1,3-5");
        rule.at("succeededCount").between(0, listed.unwrap_or(completions));
    }
}

fn count_indexes(text: &str, completions: i64) -> Option<i64> {
    let (mut next, mut count) = (0, 0);
    for interval in text.split(',').filter(|_| !text.is_empty()) {
        let ends: Vec<i64> =
            interval.split('-').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let (first, last) = (*ends.first()?, *ends.last()?);
        (next <= first
            && last < completions
            && (ends.len() == 1 || (ends.len() == 2 && first < last)))
            .then_some(())?;
        (next, count) = (last + 1, count + last - first + 1);
    }
    Some(count)
}

fn failure_policy(spec: &Place) {
    if spec["podFailurePolicy"].is_null() {
        return;
    }
    spec.at("template.spec.restartPolicy").among(&["Never"]);
    spec.at("podReplacementPolicy").among(&["Failed"]);
    for rule in spec.at("podFailurePolicy.rules").each() {
        let has_indexes = spec["backoffLimitPerIndex"].is_number();
        rule.at("action").must(
            has_indexes || rule["action"] != "FailIndex",
            "requires the backoffLimitPerIndex to be set",
        );
        rule.at("onExitCodes.containerName").names_one_of(containers(&spec["template"]["spec"]));
    }
}

fn exit_codes(it: &Place) {
    let codes = it.at("values");
    codes.must(codes.items().is_sorted_by_key(Json::int), "must be ordered");
    codes.each().for_each(|code| {
        code.must(code.int() != 0 || it["operator"] != "In", "must not be 0 for the In operator")
    });
}

/// What the real controller keeps to, and so any controller that takes its place must.
fn job_status(it: &Place) {
    let has = |status: &Value, kind: &str| {
        status["conditions"].items().iter().any(|it| it["type"] == kind && it["status"] == "True")
    };
    let (is_complete, is_failed, conditions) =
        (has(it, "Complete"), has(it, "Failed"), it.at("conditions"));
    for kind in ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"] {
        conditions.must(
            has(it, kind) || !has(it.old, kind),
            &format!("cannot disable the terminal {kind}=True condition"),
        );
    }
    if conditions.has_changed() {
        conditions.must(
            !is_complete || has(it, "SuccessCriteriaMet"),
            "Complete=True needs the SuccessCriteriaMet=True condition",
        );
        conditions.must(
            !is_failed || has(it, "FailureTarget"),
            "Failed=True needs the FailureTarget=True condition",
        );
        conditions.must(
            !has(it, "SuccessCriteriaMet") || !has(it, "FailureTarget"),
            "a Job cannot both succeed and fail",
        );
    }
    let (start, end, spec) = (it.at("startTime"), it.at("completionTime"), &it.object["spec"]);
    end.must(is_complete == end.is_set(), "is set exactly when there is a Complete=True condition");
    end.must(end.is_null() || end.text() >= start.text(), "must be equal to or after `startTime`");
    end.must(end.old.is_null() || !end.has_changed(), "field is immutable");
    start.must(
        start.old.is_null() || !start.has_changed() || spec["suspend"] == true,
        "cannot change while the Job is not suspended",
    );
    if is_complete || is_failed {
        start.need();
        ["active", "terminating"].iter().for_each(|count| it.at(count).between(0, 0));
        it.at("uncountedTerminatedPods").must(
            it["uncountedTerminatedPods"].entries().next().is_none(),
            "must be empty for a finished Job",
        );
    }
    it.at("ready")
        .must(it["ready"].int() <= it["active"].int(), "cannot set more ready pods than active");
    let is_elastic =
        spec["completionMode"] == "Indexed" && spec["completions"] == spec["parallelism"];
    for count in ["failed", "succeeded"].map(|count| it.at(count)).iter().take(if is_elastic {
        1
    } else {
        2
    }) {
        count.must(count.int() >= count.old.int(), "cannot decrease");
    }
    for (list, needs) in [
        ("completedIndexes", spec["completionMode"] == "Indexed"),
        ("failedIndexes", spec["backoffLimitPerIndex"].is_number()),
    ] {
        let is_valid = needs && count_indexes(it[list].text(), spec["completions"].int()).is_some();
        it.at(list).must(is_valid || it[list].is_null(), "must be indexes of an Indexed Job");
    }
}

fn job_template(spec: &Place) {
    let job = spec.at("jobTemplate.spec");
    job.at("selector").ban("`selector` will be auto-generated");
    job.at("manualSelector").must(job["manualSelector"] != true, "must be false");
}
