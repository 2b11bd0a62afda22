//! Pods, as far as injection cares.

use k8s_openapi::api::core::v1::Pod;
use kube::core::Expression;
use reconvoy::{Index, Key, Source};
use serde_json::Value;

use super::{
    project::{Uses, edition},
    shape::Metadata,
};
use crate::{
    proxy_env::{
        model::member::{Condition, Label, Member},
        spec::Identity,
    },
    support::paths::items,
};

shapes! {
    struct PodShape { metadata: Metadata, spec: Value, status: Value }
}

/// The workload that a pod belongs to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Of {
    pub(crate) kind: String,
    pub(crate) key: Key,
}

impl Index<Member> for Of {
    fn terms(pod: &Member) -> Vec<Self> {
        pod.owner
            .iter()
            .map(|(kind, name)| Self { kind: kind.clone(), key: Key::new(&pod.namespace, name) })
            .collect()
    }
}

impl Index<Member> for Uses {
    fn terms(pod: &Member) -> Vec<Self> {
        pod.copies.iter().map(|name| Self(Key::new(&pod.namespace, name))).collect()
    }
}

/// The Secrets and ConfigMaps that a pod spec refers to in the ways that we inject them.
pub(crate) fn references(spec: &Value) -> Vec<String> {
    let containers = ["containers", "initContainers"].into_iter().flat_map(|it| items(&spec[it]));
    let secrets =
        containers.flat_map(|it| items(&it["env"])).map(|it| &it["valueFrom"]["secretKeyRef"]);
    let maps = items(&spec["volumes"]).iter().map(|it| &it["configMap"]);
    secrets.chain(maps).filter_map(|it| it["name"].as_str().map(String::from)).collect()
}

/// The pods that did not get their entries by a pin. In a sound cluster those are only the bare ones.
pub(crate) fn strays(identity: &Identity) -> Source<Member> {
    let values = [Label::Wanted, Label::Unpinned].map(|it| it.text().to_owned());
    members(identity).labels(Expression::In(identity.manager.clone(), values.into()))
}

pub(crate) fn members(identity: &Identity) -> Source<Member> {
    let identity = identity.clone();
    Source::<Pod>::all().project(move |pod| member(pod, &identity))
}

fn member(PodShape { metadata, spec, status }: PodShape, identity: &Identity) -> Option<Member> {
    if metadata.deletion_timestamp.is_some()
        || matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"))
    {
        return None;
    }
    let label = |key: &str| metadata.labels.as_ref()?.get(key).map(String::as_str);
    let owner = metadata.owner_references.iter().find(|it| it.controller).map(|it| {
        let hash = label("pod-template-hash").filter(|_| it.kind == "ReplicaSet");
        match hash.and_then(|hash| it.name.strip_suffix(hash)?.strip_suffix('-')) {
            Some(name) => ("Deployment".into(), name.into()),
            None => (it.kind.clone(), it.name.clone()),
        }
    });
    let condition = |it: &Value| match it["state"]["waiting"]["reason"].as_str() {
        Some("CrashLoopBackOff" | "CreateContainerConfigError") => Condition::Failing,
        _ if it["state"]["running"].is_object() && it["ready"] != true => Condition::Slow,
        _ => Condition::Sound,
    };
    let containers = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|it| items(&status[it]));
    let is_ready = items(&status["conditions"])
        .iter()
        .any(|it| it["type"] == "Ready" && it["status"] == "True");
    Some(Member {
        owner,
        edition: edition(metadata.annotations.as_ref(), identity),
        has_missed: label(&identity.manager) == Some(Label::Wanted.text()),
        copies: references(&spec),
        ordinal: metadata.name.as_ref().and_then(|it| it.rsplit('-').next()?.parse().ok()),
        condition: containers
            .map(condition)
            .max()
            .filter(|_| !is_ready)
            .unwrap_or(Condition::Sound),
        namespace: metadata.namespace.unwrap_or_default(),
    })
}
