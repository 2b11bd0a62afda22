//! Deployments, ReplicaSets, DaemonSets, StatefulSets and their disruption budgets.

use serde_json::{Value, json};

use super::{metadata, pod_spec};
use crate::{
    api::{
        error::{At, Problems},
        selector::Selector,
        store::Store,
    },
    json::Json,
};

pub(super) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub(super) fn default_template(workload: &mut Value) {
    pod_spec::defaults(workload.field("spec").field("template").field("spec"));
}

fn default_rolling_update(strategy: &mut Value, unavailable: Value, surge: Value) {
    if strategy["type"] == "RollingUpdate" {
        strategy.field("rollingUpdate").fill("maxUnavailable", unavailable);
        strategy.field("rollingUpdate").fill("maxSurge", surge);
    }
}

pub(super) fn default_deployment(deployment: &mut Value) {
    default_template(deployment);
    default_rolling_update(deployment.field("spec").field("strategy"), json!("25%"), json!("25%"));
}

pub(super) fn default_daemon_set(set: &mut Value) {
    default_template(set);
    default_rolling_update(set.field("spec").field("updateStrategy"), json!(1), json!(0));
    // The annotation stands for a field of the server's own type, and so is always there.
    set.field("metadata").field("annotations").fill(TEMPLATE_GENERATION, "0");
}

pub(super) fn count_template_generation(set: &mut Value, old: Option<&Value>, _: &Store) {
    let count = |set: &Value| {
        set["metadata"]["annotations"][TEMPLATE_GENERATION].text().parse().unwrap_or(0)
    };
    let generation: u32 = match old {
        None => count(set).max(1),
        Some(old) => {
            count(old).saturating_add((old["spec"]["template"] != set["spec"]["template"]).into())
        }
    };
    set.field("metadata").field("annotations").set(TEMPLATE_GENERATION, generation.to_string());
}

pub(super) fn default_stateful_set(set: &mut Value) {
    default_template(set);
    let spec = set.field("spec");
    let retention = spec.field("persistentVolumeClaimRetentionPolicy");
    retention.fill("whenDeleted", "Retain");
    retention.fill("whenScaled", "Retain");
    let strategy = spec.field("updateStrategy");
    if strategy["type"].is_null() {
        strategy.set("type", "RollingUpdate");
        strategy.fill("rollingUpdate", json!({}));
    }
    if strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"].is_object() {
        strategy.field("rollingUpdate").fill("partition", 0);
    }
    for claim in spec.get_mut("volumeClaimTemplates").into_iter().flat_map(Json::items_mut) {
        claim.set("apiVersion", "v1");
        claim.set("kind", "PersistentVolumeClaim");
    }
}

pub(super) fn validate_common(workload: &Value, old: Option<&Value>, out: &mut Problems) {
    let (spec, at) = (&workload["spec"], At::Root.field("spec"));
    for field in ["replicas", "minReadySeconds", "revisionHistoryLimit"] {
        out.not_negative(at.field(field), &spec[field]);
    }
    validate_selection(spec, out);
    pod_spec::validate_template(&spec["template"], &["Always"], &at.field("template"), out);
    if let Some(old) = old {
        out.immutable("spec.selector", &old["spec"]["selector"], &spec["selector"]);
    }
}

pub(super) fn validate_selection(spec: &Value, out: &mut Problems) {
    let (selector, labels) =
        (Selector::from_json(&spec["selector"]), &spec["template"]["metadata"]["labels"]);
    metadata::validate_selector(&spec["selector"], &At::Root.field("spec.selector"), out);
    if selector.is_empty() {
        out.required("spec.selector");
    } else if !selector.matches(labels) {
        let why = "`selector` does not match template `labels`";
        out.invalid("spec.template.metadata.labels", labels, why);
    }
}

fn is_zero(amount: &Value) -> bool {
    amount == 0 || amount == "0%"
}

fn validate_amount(field: &str, amount: &Value, out: &mut Problems) {
    out.not_negative(field, amount);
    let is_percent =
        |text: &str| text.strip_suffix('%').is_some_and(|it| it.parse::<u32>().is_ok());
    if amount.as_str().is_some_and(|text| !is_percent(text)) {
        out.invalid(field, amount, "must be a number or a percentage such as 25%");
    }
}

fn validate_rolling_update(at: &str, rolling: &Value, out: &mut Problems) {
    for field in ["maxUnavailable", "maxSurge"] {
        validate_amount(&format!("{at}.{field}"), &rolling[field], out);
    }
    if is_zero(&rolling["maxUnavailable"]) && is_zero(&rolling["maxSurge"]) {
        let field = format!("{at}.maxUnavailable");
        out.invalid(field, &rolling["maxUnavailable"], "may not be 0 when `maxSurge` is 0");
    }
}

pub(super) fn validate_deployment(deployment: &Value, old: Option<&Value>, out: &mut Problems) {
    validate_common(deployment, old, out);
    let (spec, at) = (&deployment["spec"], "spec.strategy.rollingUpdate");
    let strategy = &spec["strategy"];
    out.one_of("spec.strategy.type", &strategy["type"], &["Recreate", "RollingUpdate"]);
    validate_rolling_update(at, &strategy["rollingUpdate"], out);
    if strategy["type"] == "Recreate" && strategy["rollingUpdate"].is_object() {
        out.forbidden(at, "may not be specified when strategy `type` is 'Recreate'");
    }
    let deadline = &spec["progressDeadlineSeconds"];
    if deadline.int() <= spec["minReadySeconds"].int() {
        out.invalid(
            "spec.progressDeadlineSeconds",
            deadline,
            "must be greater than minReadySeconds",
        );
    }
}

pub(super) fn validate_daemon_set(set: &Value, old: Option<&Value>, out: &mut Problems) {
    validate_common(set, old, out);
    let (strategy, at) = (&set["spec"]["updateStrategy"], "spec.updateStrategy.rollingUpdate");
    out.one_of("spec.updateStrategy.type", &strategy["type"], &["OnDelete", "RollingUpdate"]);
    if strategy["type"] == "RollingUpdate" {
        let rolling = &strategy["rollingUpdate"];
        validate_rolling_update(at, rolling, out);
        if !is_zero(&rolling["maxUnavailable"]) && !is_zero(&rolling["maxSurge"]) {
            out.forbidden(
                format!("{at}.maxSurge"),
                "may not be set when maxUnavailable is non-zero",
            );
        }
    }
}

pub(super) fn validate_stateful_set(set: &Value, old: Option<&Value>, out: &mut Problems) {
    let spec = &set["spec"];
    // A container may mount a claim as if it were among the volumes.
    let mut with_claims = set.clone();
    let volumes = with_claims.field("spec").field("template").field("spec").field("volumes");
    for name in spec["volumeClaimTemplates"].items().iter().map(|claim| &claim["metadata"]["name"])
    {
        if !volumes.items().iter().any(|volume| volume["name"] == *name) {
            volumes.push(json!({"name": name, "emptyDir": {}}));
        }
    }
    validate_common(&with_claims, old, out);
    out.one_of(
        "spec.podManagementPolicy",
        &spec["podManagementPolicy"],
        &["OrderedReady", "Parallel"],
    );
    let strategy = &spec["updateStrategy"];
    out.one_of("spec.updateStrategy.type", &strategy["type"], &["OnDelete", "RollingUpdate"]);
    if strategy["type"] == "OnDelete" && strategy["rollingUpdate"].is_object() {
        out.forbidden(
            "spec.updateStrategy.rollingUpdate",
            "only allowed for updateStrategy 'RollingUpdate'",
        );
    }
    let fixed = ["volumeClaimTemplates", "serviceName", "podManagementPolicy"];
    if old.is_some_and(|old| fixed.iter().any(|field| old["spec"][field] != spec[field])) {
        let why = "updates to statefulset spec for fields other than 'replicas', 'ordinals', \
                   'template', 'updateStrategy', 'revisionHistoryLimit', \
                   'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden";
        out.forbidden("spec", why);
    }
}

pub(super) fn validate_budget(budget: &Value, _: Option<&Value>, out: &mut Problems) {
    let spec = &budget["spec"];
    validate_amount("spec.minAvailable", &spec["minAvailable"], out);
    validate_amount("spec.maxUnavailable", &spec["maxUnavailable"], out);
    if !spec["minAvailable"].is_null() && !spec["maxUnavailable"].is_null() {
        out.invalid("spec", spec, "minAvailable and maxUnavailable cannot be both set");
    }
    metadata::validate_selector(&spec["selector"], &At::Root.field("spec.selector"), out);
}

pub(crate) fn validate_status(resource: &str, status: &Value, out: &mut Problems) {
    let at = At::Root.field("status");
    for (field, count) in status.entries() {
        out.not_negative(at.field(field), count);
    }
    if matches!(resource, "deployments.apps" | "replicasets.apps" | "statefulsets.apps") {
        let bounds = [
            ("updatedReplicas", "replicas"),
            ("readyReplicas", "replicas"),
            ("availableReplicas", "readyReplicas"),
        ];
        for (part, whole) in bounds.into_iter().filter(|(a, b)| status[a].int() > status[b].int()) {
            out.invalid(
                at.field(part),
                &status[part],
                &format!("cannot be greater than status.{whole}"),
            );
        }
    }
}
