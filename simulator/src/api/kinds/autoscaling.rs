//! HorizontalPodAutoscalers.

use serde_json::{Value, json};

use super::{
    core::resources::CONTAINER_RESOURCE,
    group::{Group, PLAIN},
};
use crate::{
    api::{
        formats::{LABEL, PATH_SEGMENT},
        resource::Strategy,
        validation::{Place, Rule::*, choice},
    },
    json::Json,
};

const SOURCES: [(&str, &str); 5] = [
    ("Object", "object"),
    ("Pods", "pods"),
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
    ("External", "external"),
];
/// Marks a view in the first version that could not hold everything.
const CUT_SHORT: &str = "autoscaling.alpha.kubernetes.io/metrics";

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.autoscaling.v2",
    kinds: &[(
        "horizontalpodautoscalers",
        Strategy {
            gated: &["spec.behavior.scaleUp.tolerance", "spec.behavior.scaleDown.tolerance"],
            defaults,
            convert,
            ..PLAIN
        },
    )],
    types: &[
        ("HorizontalPodAutoscalerSpec", &[Also(replicas)]),
        ("CrossVersionObjectReference", &[Is("kind name", PATH_SEGMENT)]),
        ("MetricSpec", &[Also(metric)]),
        ("MetricIdentifier", &[Is("name", PATH_SEGMENT), Opaque("selector")]),
        (
            "ContainerResourceMetricSource",
            &[Is("container", LABEL), Is("name", CONTAINER_RESOURCE)],
        ),
        (
            "MetricTarget",
            &[
                Among("type", &["Utilization", "Value", "AverageValue"]),
                AtLeast("averageUtilization", 1),
                Also(|it| {
                    ["value", "averageValue"].map(|field| it.at(field)).iter().for_each(|it| {
                        it.must(it.amount().is_none_or(|it| it > 0), "must be positive")
                    })
                }),
            ],
        ),
        (
            "HPAScalingRules",
            &[
                Needs("policies"),
                Between("stabilizationWindowSeconds", 0, 3600),
                Among("selectPolicy", &["Max", "Min", "Disabled"]),
            ],
        ),
        (
            "HPAScalingPolicy",
            &[
                Among("type", &["Pods", "Percent"]),
                AtLeast("value", 1),
                Between("periodSeconds", 1, 1800),
            ],
        ),
        ("HorizontalPodAutoscalerStatus", &[AtLeast("currentReplicas desiredReplicas", 0)]),
    ],
};

pub(super) const FIRST_VERSION: Group = Group {
    package: "io.k8s.api.autoscaling.v1",
    kinds: &[],
    types: &[
        (
            "HorizontalPodAutoscaler",
            &[Also(|it| {
                if it["metadata"]["annotations"][CUT_SHORT].is_string() {
                    it.at("metadata.annotations").not_modelled(
                        "writing other metrics than CPU through autoscaling/v1; use v2",
                    )
                }
            })],
        ),
        (
            "HorizontalPodAutoscalerSpec",
            &[AtLeast("targetCPUUtilizationPercentage", 1), Also(replicas)],
        ),
        ("CrossVersionObjectReference", &[Is("kind name", PATH_SEGMENT)]),
        ("HorizontalPodAutoscalerStatus", &[AtLeast("currentReplicas desiredReplicas", 0)]),
    ],
};

fn cpu_metric(percent: &Value) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": percent});
    json!([{"type": "Resource", "resource": {"name": "cpu", "target": target}}])
}

fn defaults(scaler: &mut Value) {
    if scaler["apiVersion"] == "autoscaling/v1" {
        return;
    }
    let spec = scaler.field("spec");
    spec.fill("metrics", cpu_metric(&json!(80)));
    let Some(behavior) = spec.get_mut("behavior") else { return };
    let policy =
        |kind: &str, value: i64| json!({"type": kind, "value": value, "periodSeconds": 15});
    behavior.field("scaleUp").fill("stabilizationWindowSeconds", 0);
    behavior.field("scaleUp").fill("policies", vec![policy("Pods", 4), policy("Percent", 100)]);
    behavior.field("scaleDown").fill("policies", vec![policy("Percent", 100)]);
    behavior.make_map().values_mut().for_each(|it| it.fill("selectPolicy", "Max"));
}

fn convert(scaler: &mut Value, to: &str) {
    let spec = scaler.field("spec");
    if to != "autoscaling/v1" {
        let percent = spec.unset("targetCPUUtilizationPercentage");
        return spec.set("metrics", percent.is_number().then(|| cpu_metric(&percent)));
    }
    let metrics = spec.unset("metrics");
    let cpu = metrics.items().iter().map(|it| &it["resource"]).find(|it| it["name"] == "cpu");
    let percent = cpu.map_or(&Value::Null, |it| &it["target"]["averageUtilization"]);
    spec.set("targetCPUUtilizationPercentage", percent.clone());
    if metrics != cpu_metric(percent) || spec["behavior"].is_object() {
        scaler.within("metadata.annotations").set(CUT_SHORT, "[]");
    }
}

fn replicas(spec: &Place) {
    spec.at("minReplicas").at_least(1);
    spec.at("maxReplicas").at_least(spec["minReplicas"].int().max(1));
    let target = spec.at("scaleTargetRef");
    let steps: Vec<_> = target["apiVersion"].text().split('/').collect();
    let has_group = matches!(steps[..], [group, _] if !group.is_empty());
    let is_known = has_group || (steps.len() == 1 && target["kind"] == "ReplicationController");
    target.at("apiVersion").must(is_known, "must name an API group and a version");
}

fn metric(it: &Place) {
    it.at("type").among(&SOURCES.map(|it| it.0));
    for (kind, field) in SOURCES {
        let source = it.at(field);
        if it["type"] != kind {
            source.ban("must populate the given metric source only");
            continue;
        }
        source.need();
        let target = source.at("target");
        match kind {
            _ if source.is_null() => {}
            "Pods" => target.at("averageValue").need(),
            "Object" if target["value"].is_null() => target.at("averageValue").need(),
            "Object" => {}
            "External" => choice(&target, "value averageValue", true),
            _ => choice(&target, "averageUtilization averageValue", true),
        }
    }
}
