//! Jobs and CronJobs.

use serde_json::{Value, json};

use super::{pod_spec, workloads};
use crate::{
    api::{
        error::{At, Problems},
        store::Store,
    },
    json::Json,
};

const CONTROLLER_UID: &str = "batch.kubernetes.io/controller-uid";

pub(super) fn default_job(job: &mut Value) {
    workloads::default_template(job);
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

pub(super) fn generate_selector(job: &mut Value, old: Option<&Value>, _: &Store) {
    if old.is_some() || job["spec"]["manualSelector"] == true {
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
    job.field("metadata").fill("labels", labels);
}

fn validate_spec(spec: &Value, at: &At, out: &mut Problems) {
    for field in ["parallelism", "completions", "backoffLimit", "ttlSecondsAfterFinished"] {
        out.not_negative(at.field(field), &spec[field]);
    }
    if spec["completionMode"] == "Indexed" && spec["completions"].is_null() {
        out.required(at.field("completions"));
    }
    pod_spec::validate_template(
        &spec["template"],
        &["OnFailure", "Never"],
        &at.field("template"),
        out,
    );
}

pub(super) fn validate_job(job: &Value, old: Option<&Value>, out: &mut Problems) {
    let (spec, at) = (&job["spec"], At::Root.field("spec"));
    validate_spec(spec, &at, out);
    workloads::validate_selection(spec, out);
    let Some(old) = old else {
        let generated = json!({"matchLabels": {CONTROLLER_UID: job["metadata"]["uid"]}});
        if spec["manualSelector"] != true && spec["selector"] != generated {
            out.invalid("spec.selector", &spec["selector"], "`selector` not auto-generated");
        }
        return;
    };
    for field in ["selector", "completions", "completionMode"] {
        out.immutable(at.field(field), &old["spec"][field], &spec[field]);
    }
    let never_started = old["spec"]["suspend"] == true && old["status"]["startTime"].is_null();
    let [before, after] = [&old["spec"], spec].map(|spec| {
        let mut template = spec["template"].clone();
        // Until a suspended Job first runs, a queue may still choose where.
        if never_started {
            template.unset("metadata");
            for field in ["affinity", "nodeSelector", "tolerations", "schedulingGates"] {
                template.field("spec").unset(field);
            }
        }
        template
    });
    out.immutable("spec.template", &before, &after);
}

pub(super) fn default_cron_job(cron_job: &mut Value) {
    workloads::default_template(cron_job.field("spec").field("jobTemplate"));
}

pub(super) fn validate_cron_job(cron_job: &Value, _: Option<&Value>, out: &mut Problems) {
    let (spec, name) = (&cron_job["spec"], &cron_job["metadata"]["name"]);
    let schedule = spec["schedule"].text();
    if schedule.is_empty() {
        out.required("spec.schedule");
    } else if !schedule.starts_with('@') && schedule.split_whitespace().count() != 5 {
        out.invalid("spec.schedule", &spec["schedule"], "expected exactly 5 fields");
    }
    if name.text().len() > 52 {
        out.invalid("metadata.name", name, "must be no more than 52 characters");
    }
    out.one_of(
        "spec.concurrencyPolicy",
        &spec["concurrencyPolicy"],
        &["Allow", "Forbid", "Replace"],
    );
    validate_spec(&spec["jobTemplate"]["spec"], &At::Root.field("spec.jobTemplate.spec"), out);
}
