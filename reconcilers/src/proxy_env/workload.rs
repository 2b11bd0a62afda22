//! The little that is kept of each workload, and nothing of one that never opted in.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::NAMES;

/// The annotations by which a workload names the containers that want the proxy.
const OPT_IN: [&str; 2] = ["reconvoy.dev/inject-proxy", "capi-operator.openshift.io/inject-proxy"];

type Annotations = BTreeMap<String, String>;

/// A Deployment, DaemonSet, StatefulSet or CronJob, as far as injection cares.
#[derive(Debug, PartialEq)]
pub struct Workload {
    /// The JSON pointer of its pod template.
    pub(super) template: &'static str,
    pub(super) opted_in: Vec<String>,
    pub(super) containers: Vec<Container>,
    /// Our annotations on the template and on the workload itself; `None` where it has no map.
    pub(super) template_notes: Option<Annotations>,
    pub(super) notes: Option<Annotations>,
    pub(super) health: Health,
}

#[derive(Debug, PartialEq)]
pub(super) struct Container {
    pub(super) name: String,
    /// Its JSON pointer within the pod spec.
    pub(super) path: String,
    /// How many entries its `env` has.
    pub(super) entries: usize,
    /// The position, name and literal value of each proxy variable among them.
    pub(super) variables: Vec<(usize, String, Option<String>)>,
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

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Shape {
    metadata: Metadata,
    spec: Spec,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    generation: i64,
    annotations: Option<Annotations>,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: i64,
    paused: bool,
    update_strategy: Value,
    template: Option<Box<Shape>>,
    job_template: Option<Box<Shape>>,
    containers: Vec<ContainerShape>,
    init_containers: Vec<ContainerShape>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerShape {
    name: String,
    env: Vec<Variable>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    value: Option<String>,
}

impl Workload {
    pub(super) fn project(mut shape: Shape) -> Option<Self> {
        let health = health(&shape);
        let (pointer, template) = match shape.spec.job_template.take() {
            Some(job) => ("/spec/jobTemplate/spec/template", job.spec.template?),
            None => ("/spec/template", shape.spec.template?),
        };
        let [on_template, on_itself] = [template.metadata.annotations, shape.metadata.annotations];
        let lists = [&on_template, &on_itself]
            .into_iter()
            .flatten()
            .flat_map(|all| OPT_IN.iter().filter_map(|key| all.get(*key)));
        let opted_in: Vec<_> = lists
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(String::from)
            .collect();
        let [template_notes, notes] = [on_template, on_itself].map(|all| {
            all.map(|all| {
                all.into_iter()
                    .filter(|(key, _)| key.contains("/proxy-env"))
                    .collect::<Annotations>()
            })
        });
        let injected = template_notes.as_ref().is_some_and(|notes| !notes.is_empty());
        if (opted_in.is_empty() && !injected) || shape.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let lists = [
            ("initContainers", template.spec.init_containers),
            ("containers", template.spec.containers),
        ];
        let containers = lists.into_iter().flat_map(|(list, all)| {
            all.into_iter().enumerate().map(move |(index, ContainerShape { name, env })| {
                Container {
                    name,
                    path: format!("/{list}/{index}"),
                    entries: env.len(),
                    variables: (env.into_iter().enumerate())
                        .filter(|(_, it)| {
                            NAMES.iter().any(|name| name.eq_ignore_ascii_case(&it.name))
                        })
                        .map(|(position, it)| (position, it.name, it.value))
                        .collect(),
                }
            })
        });
        Some(Self {
            template: pointer,
            opted_in,
            containers: containers.collect(),
            template_notes,
            notes,
            health,
        })
    }
}

fn health(Shape { metadata, spec, status }: &Shape) -> Health {
    let count = |name: &str| status[name].as_i64().unwrap_or(0);
    let (wanted, present, updated, available) = match status["desiredNumberScheduled"].as_i64() {
        Some(wanted) => (wanted, wanted, count("updatedNumberScheduled"), count("numberAvailable")),
        None => {
            (spec.replicas, count("replicas"), count("updatedReplicas"), count("availableReplicas"))
        }
    };
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let finished =
        conditions.any(|it| it["reason"] == "NewReplicaSetAvailable") && present == updated;
    let partition = spec.update_strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    if spec.job_template.is_some() || spec.paused || spec.update_strategy["type"] == "OnDelete" {
        Health::Idle
    } else if count("observedGeneration") < metadata.generation {
        Health::Rolling
    } else if updated >= wanted - partition && present <= wanted && available >= wanted {
        Health::Sound
    } else if finished {
        Health::Degraded
    } else {
        Health::Rolling
    }
}
