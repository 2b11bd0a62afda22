//! Deployments, ReplicaSets, DaemonSets and StatefulSets, and the core ReplicationController.

use serde_json::{Value, json};

use super::{
    core::PACKAGE,
    group::{Group, WORKLOAD},
};
use crate::{
    api::{
        formats::{LABEL, percentage},
        resource::{Generation, Preparation, Strategy},
        selector::Selector,
        validation::{Place, Rule::*, metadata::warn_of_name},
    },
    json::Json,
};

pub(super) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
const COUNTS: &str = "replicas updatedReplicas readyReplicas availableReplicas unavailableReplicas \
    fullyLabeledReplicas currentReplicas terminatingReplicas observedGeneration collisionCount \
    currentNumberScheduled numberMisscheduled desiredNumberScheduled numberReady \
    updatedNumberScheduled numberAvailable numberUnavailable";

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.apps.v1",
    kinds: &[
        (
            "deployments",
            Strategy {
                generation: Generation::Of(&["spec", "metadata.annotations"]),
                gated: &["status.terminatingReplicas"],
                defaults: default_deployment,
                ..WORKLOAD
            },
        ),
        (
            "replicasets",
            Strategy {
                selectable: &["status.replicas"],
                gated: &["status.terminatingReplicas"],
                ..WORKLOAD
            },
        ),
        (
            "daemonsets",
            Strategy {
                defaults: default_daemon_set,
                prepare: count_template_generation,
                ..WORKLOAD
            },
        ),
        (
            "statefulsets",
            Strategy {
                name: LABEL,
                gated: &["spec.updateStrategy.rollingUpdate.maxUnavailable"],
                defaults: default_stateful_set,
                ..WORKLOAD
            },
        ),
    ],
    types: &[
        ("Deployment ReplicaSet DaemonSet", &[Also(warn_of_name)]),
        (
            "DeploymentSpec ReplicaSetSpec DaemonSetSpec StatefulSetSpec",
            &[AtLeast("replicas minReadySeconds", 0), Also(selection), Also(runs_for_ever)],
        ),
        (
            "DeploymentSpec ReplicaSetSpec DaemonSetSpec",
            &[Fixed("selector"), AtLeast("revisionHistoryLimit", 0)],
        ),
        (
            "DeploymentSpec",
            &[Also(|it| {
                it.at("progressDeadlineSeconds").must(
                    it["progressDeadlineSeconds"].int() > it["minReadySeconds"].int(),
                    "must be greater than minReadySeconds",
                )
            })],
        ),
        (
            "DeploymentStrategy StatefulSetUpdateStrategy",
            &[OnlyIf("rollingUpdate", "type", "RollingUpdate")],
        ),
        ("RollingUpdateDeployment", &[Also(|it| pace(it, i64::MAX))]),
        ("DaemonSetUpdateStrategy", &[Also(daemon_set_pace)]),
        (
            "StatefulSetSpec",
            &[
                Also(|it| {
                    it.at("serviceName").must(
                        it["serviceName"] == "" || LABEL.allows(it["serviceName"].text()),
                        LABEL.1,
                    )
                }),
                AtLeast("ordinals.start updateStrategy.rollingUpdate.partition", 0),
                Also(stateful_set_update),
            ],
        ),
        (
            "StatefulSetPersistentVolumeClaimRetentionPolicy",
            &[Among("whenDeleted whenScaled", &["Retain", "Delete"])],
        ),
        (
            "ControllerRevision",
            &[
                Needs("data"),
                AtLeast("revision", 0),
                Fixed("data"),
                Also(|it| it.at("data").must(it["data"].is_object(), "must be a JSON object")),
            ],
        ),
        (
            "DeploymentStatus ReplicaSetStatus DaemonSetStatus StatefulSetStatus",
            &[AtLeast(COUNTS, 0), Also(counts)],
        ),
    ],
};

pub(super) const CORE: Group = Group {
    package: PACKAGE,
    kinds: &[(
        "replicationcontrollers",
        Strategy {
            orphans_by_default: true,
            selectable: &["status.replicas"],
            defaults: default_controller,
            ..WORKLOAD
        },
    )],
    types: &[
        ("ReplicationController", &[Also(warn_of_name)]),
        (
            "ReplicationControllerSpec",
            &[
                Needs("selector template"),
                AtLeast("replicas minReadySeconds", 0),
                Also(runs_for_ever),
                Also(|it| selects_template(it, &Selector::from_labels(&it["selector"]))),
            ],
        ),
        (
            "ReplicationControllerStatus",
            &[
                AtLeast(
                    "replicas readyReplicas availableReplicas fullyLabeledReplicas observedGeneration",
                    0,
                ),
                Also(counts),
            ],
        ),
    ],
};

fn default_rolling_update(strategy: &mut Value, unavailable: Value, surge: Value) {
    if strategy["type"] == "RollingUpdate" {
        strategy.field("rollingUpdate").fill("maxUnavailable", unavailable);
        strategy.field("rollingUpdate").fill("maxSurge", surge);
    }
}

fn default_deployment(deployment: &mut Value) {
    default_rolling_update(deployment.field("spec").field("strategy"), json!("25%"), json!("25%"));
}

fn default_daemon_set(set: &mut Value) {
    default_rolling_update(set.field("spec").field("updateStrategy"), json!(1), json!(0));
    // The annotation stands for a field of the server's own type, and so is always there.
    set.field("metadata").field("annotations").fill(TEMPLATE_GENERATION, "0");
}

fn default_stateful_set(set: &mut Value) {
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

fn count_template_generation(set: &mut Value, with: &mut Preparation) {
    let count = |set: &Value| {
        set["metadata"]["annotations"][TEMPLATE_GENERATION].text().parse().unwrap_or(0)
    };
    let generation: u32 = match with.old {
        None => count(set).max(1),
        Some(old) => {
            count(old).saturating_add((old["spec"]["template"] != set["spec"]["template"]).into())
        }
    };
    set.field("metadata").field("annotations").set(TEMPLATE_GENERATION, generation.to_string());
}

fn default_controller(controller: &mut Value) {
    let labels = controller["spec"]["template"]["metadata"]["labels"].clone();
    controller.field("spec").fill("selector", labels.clone());
    controller.field("metadata").fill("labels", labels);
}

fn selection(spec: &Place) {
    let selector = Selector::from_json(&spec["selector"]);
    spec.at("selector").must(!selector.is_empty(), "empty selector is invalid");
    selects_template(spec, &selector);
}

pub(super) fn selects_template(spec: &Place, selector: &Selector) {
    let labels = spec.at("template.metadata.labels");
    labels.must(
        spec["selector"].is_object() && selector.matches(&labels),
        "`selector` does not match template `labels`",
    );
}

fn runs_for_ever(spec: &Place) {
    spec.at("template.spec.restartPolicy").among(&["Always"]);
    spec.at("template.spec.activeDeadlineSeconds").ban("is not supported in this kind of workload");
}

fn is_zero(amount: &Value) -> bool {
    amount == 0 || percentage(amount.text()) == Some(0)
}

fn pace(it: &Place, most_surge: i64) {
    let (unavailable, surge) = (it.at("maxUnavailable"), it.at("maxSurge"));
    unavailable.is_share(100);
    surge.is_share(most_surge);
    unavailable
        .must(!is_zero(&unavailable) || !is_zero(&surge), "may not be 0 when `maxSurge` is 0");
}

fn daemon_set_pace(strategy: &Place) {
    let it = strategy.at("rollingUpdate");
    if strategy["type"] == "RollingUpdate" {
        pace(&it, 100);
        it.at("maxSurge").must(
            is_zero(&it["maxUnavailable"]) || is_zero(&it["maxSurge"]),
            "may not be set when maxUnavailable is non-zero",
        );
    }
}

fn stateful_set_update(spec: &Place) {
    if ["selector", "volumeClaimTemplates", "serviceName", "podManagementPolicy"]
        .iter()
        .any(|it| spec.at(it).has_changed())
    {
        spec.forbidden(
            "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', \
             'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and \
             'minReadySeconds' are forbidden",
        );
    }
}

fn counts(status: &Place) {
    for part in [
        "updatedReplicas",
        "readyReplicas",
        "availableReplicas",
        "fullyLabeledReplicas",
        "currentReplicas",
    ] {
        status.at(part).must(
            status[part].int() <= status["replicas"].int(),
            "cannot be greater than status.replicas",
        );
    }
    let (available, collisions) = (status.at("availableReplicas"), status.at("collisionCount"));
    available.must(
        available.int() <= status["readyReplicas"].int(),
        "cannot be greater than readyReplicas",
    );
    collisions.must(collisions.as_i64() >= collisions.old.as_i64(), "cannot be decremented");
}
