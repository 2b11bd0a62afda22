//! The parts of a workload's JSON that are parsed at all, and what they say of its health.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{model::Health, proxy_env::model::workload::Sort};

pub(super) type Texts = BTreeMap<String, String>;
/// The items of a list, not decoded yet. A manifest may have null for none.
pub(super) type Items<'a> = Option<Vec<&'a RawValue>>;

shapes! {
    pub(crate) struct Shape { pub(super) metadata: Metadata, spec: Spec, status: Status }
    pub(super) struct Metadata {
        pub(super) name: Option<String>,
        pub(super) namespace: Option<String>,
        pub(super) generation: i64,
        pub(super) labels: Option<Texts>,
        pub(super) annotations: Option<Texts>,
        pub(super) deletion_timestamp: Option<String>,
        pub(super) owner_references: Vec<Owner>,
        pub(super) managed_fields: Vec<Manager>,
    }
    pub(super) struct Owner { pub(super) kind: String, pub(super) name: String, pub(super) controller: bool }
    pub(super) struct Manager {
        pub(super) manager: String,
        pub(super) operation: String,
        pub(super) subresource: String,
        pub(super) time: String,
        pub(super) fields_v1: Option<Box<RawValue>>,
    }
    struct Spec {
        replicas: i64,
        paused: bool,
        update_strategy: Value,
        ordinals: Value,
        template: Option<Template>,
        job_template: Option<Box<Shape>>,
    }
    pub(crate) struct PodSpec<'a> {
        #[serde(borrow)] pub(super) init_containers: Option<Vec<ContainerSpec<'a>>>,
        #[serde(borrow)] pub(super) containers: Option<Vec<ContainerSpec<'a>>>,
        #[serde(borrow)] pub(super) volumes: Items<'a>,
    }
    pub(super) struct ContainerSpec<'a> {
        pub(super) name: String,
        #[serde(borrow)] pub(super) env: Items<'a>,
        #[serde(borrow)] pub(super) volume_mounts: Items<'a>,
        pub(super) env_from: Value,
    }
    /// What tells the items of those lists apart.
    pub(super) struct ItemKeys<'a> {
        #[serde(borrow)] pub(super) name: Cow<'a, str>,
        #[serde(borrow)] pub(super) mount_path: Cow<'a, str>,
    }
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
    struct Condition { reason: String, r#type: String, status: String }
}

#[derive(Deserialize)]
pub(crate) struct Template {
    pub(super) metadata: Option<Metadata>,
    spec: Box<RawValue>,
}

impl Template {
    /// It is parsed only for a workload that concerns us.
    pub(crate) fn pod(&self) -> Option<PodSpec<'_>> {
        serde_json::from_str(self.spec.get()).ok()
    }
}

impl Shape {
    /// Its pod template, and the JSON pointer to that.
    pub(crate) fn template(&self) -> Option<(&'static str, &Template)> {
        match &self.spec.job_template {
            Some(job) => Some(("/spec/jobTemplate/spec/template", job.spec.template.as_ref()?)),
            None => Some(("/spec/template", self.spec.template.as_ref()?)),
        }
    }

    pub(crate) fn is_finished_job(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|it| matches!(&*it.r#type, "Complete" | "Failed") && it.status == "True")
    }

    pub(super) fn sort(&self, kind: &str) -> Sort {
        let Self { metadata, spec, status } = self;
        let number = |it: &Value| it.as_i64().unwrap_or(0);
        let strategy = &spec.update_strategy;
        match kind {
            "Job" => Sort::Job,
            // Until then it would make a pod again from the template before.
            "StatefulSet"
                if strategy["type"] != "OnDelete"
                    && status.observed_generation >= metadata.generation =>
            {
                Sort::Ordered(
                    number(&spec.ordinals["start"])
                        + number(&strategy["rollingUpdate"]["partition"]),
                )
            }
            _ => Sort::Other,
        }
    }

    pub(crate) fn health(&self) -> Health {
        let Self { metadata, spec, status: it } = self;
        let (wanted, present, updated, available) = match it.desired_number_scheduled {
            Some(wanted) => (wanted, wanted, it.updated_number_scheduled, it.number_available),
            None => (spec.replicas, it.replicas, it.updated_replicas, it.available_replicas),
        };
        let has_finished = it.conditions.iter().any(|it| it.reason == "NewReplicaSetAvailable");
        let partition = spec.update_strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
        let is_current = updated >= wanted.saturating_sub(partition) && present <= wanted;
        let is_idle = spec.job_template.is_some() || spec.paused;
        match it.observed_generation >= metadata.generation {
            _ if is_idle || spec.update_strategy["type"] == "OnDelete" => Health::Idle,
            true if is_current && available >= wanted => Health::Sound,
            true if has_finished && present == updated => Health::Degraded,
            _ => Health::Rolling,
        }
    }
}
