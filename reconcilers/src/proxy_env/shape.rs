//! The parts of a workload's JSON that are parsed at all, and what they say of its health.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

pub(super) type Texts = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Shape {
    pub(super) metadata: Metadata,
    pub(super) spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) namespace: Option<String>,
    generation: i64,
    pub(super) labels: Option<Texts>,
    pub(super) annotations: Option<Texts>,
    pub(super) deletion_timestamp: Option<String>,
    pub(super) owner_references: Vec<Owner>,
    pub(super) managed_fields: Vec<Manager>,
}

#[derive(Deserialize)]
pub(super) struct Owner {
    pub(super) kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Manager {
    pub(super) manager: String,
    pub(super) operation: String,
    pub(super) subresource: String,
    pub(super) time: String,
    #[serde(rename = "fieldsV1")]
    pub(super) fields: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    replicas: i64,
    paused: bool,
    update_strategy: Value,
    template: Option<Template>,
    job_template: Option<Box<Shape>>,
}

#[derive(Deserialize)]
pub(super) struct Template {
    pub(super) metadata: Option<Metadata>,
    /// Parsed only for a workload that concerns us.
    pub(super) spec: Box<RawValue>,
}

/// The items of a list, not decoded yet. A manifest may have null for none.
pub(super) type Items<'a> = Option<Vec<&'a RawValue>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSpec<'a> {
    #[serde(borrow)]
    pub(super) init_containers: Option<Vec<ContainerSpec<'a>>>,
    #[serde(borrow)]
    pub(super) containers: Option<Vec<ContainerSpec<'a>>>,
    #[serde(borrow)]
    pub(super) volumes: Items<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerSpec<'a> {
    pub(super) name: String,
    #[serde(borrow)]
    pub(super) env: Items<'a>,
    #[serde(borrow)]
    pub(super) volume_mounts: Items<'a>,
    pub(super) env_from: Value,
}

/// What tells the items of those lists apart.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ItemKeys<'a> {
    #[serde(borrow)]
    pub(super) name: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) mount_path: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    replicas: i64,
    updated_replicas: i64,
    available_replicas: i64,
    desired_number_scheduled: Option<i64>,
    updated_number_scheduled: i64,
    number_available: i64,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Health {
    /// Every pod is current and available.
    Sound,
    /// Its pods are being replaced, or have not come up.
    Rolling,
    /// Its rollout is over, but some pod has failed since.
    Degraded,
    /// Changing it restarts nothing.
    Idle,
}

impl Shape {
    /// Its pod template, and the JSON pointer to that.
    pub(super) fn template(&self) -> Option<(&'static str, &Template)> {
        match &self.spec.job_template {
            Some(job) => Some(("/spec/jobTemplate/spec/template", job.spec.template.as_ref()?)),
            None => Some(("/spec/template", self.spec.template.as_ref()?)),
        }
    }

    pub(super) fn health(&self) -> Health {
        let Self { metadata, spec, status } = self;
        let (wanted, present, updated, available) = match status.desired_number_scheduled {
            Some(wanted) => {
                (wanted, wanted, status.updated_number_scheduled, status.number_available)
            }
            None => {
                (spec.replicas, status.replicas, status.updated_replicas, status.available_replicas)
            }
        };
        let finished = status.conditions.iter().any(|it| it.reason == "NewReplicaSetAvailable")
            && present == updated;
        let partition = spec.update_strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
        if spec.job_template.is_some() || spec.paused || spec.update_strategy["type"] == "OnDelete"
        {
            Health::Idle
        } else if status.observed_generation < metadata.generation {
            Health::Rolling
        } else if updated >= wanted.saturating_sub(partition)
            && present <= wanted
            && available >= wanted
        {
            Health::Sound
        } else if finished {
            Health::Degraded
        } else {
            Health::Rolling
        }
    }
}
