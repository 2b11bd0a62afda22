//! What the pods have in common that we run on nodes.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::*, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use crate::api::names::Role;

pub(super) fn one_entry(key: &str, value: &str) -> Option<BTreeMap<String, String>> {
    Some([(key.into(), value.into())].into())
}

pub(super) fn metadata(role: Role) -> ObjectMeta {
    ObjectMeta { labels: one_entry("k8s-app", role.app()), ..ObjectMeta::default() }
}

/// An environment with one variable, which is a field of the pod.
pub(super) fn env_from(name: &str, field: &str) -> Option<Vec<EnvVar>> {
    let field_ref = Some(ObjectFieldSelector { field_path: field.into(), api_version: None });
    let value_from = Some(EnvVarSource { field_ref, ..EnvVarSource::default() });
    Some(vec![EnvVar { name: name.into(), value: None, value_from }])
}

/// A container that runs `reconvoy`, and leaves its last words in the pod's status.
pub(super) fn reconvoy(name: &str, image: &str, arguments: Vec<String>) -> Container {
    let termination_message_policy = Some("FallbackToLogsOnError".into());
    let (name, image, args) = (name.into(), Some(image.into()), Some(arguments));
    Container { name, image, args, termination_message_policy, ..Container::default() }
}

/// A pod that no taint keeps off a node.
pub(super) fn tolerant(container: Container) -> PodSpec {
    let everything = Toleration { operator: Some("Exists".into()), ..Toleration::default() };
    PodSpec {
        tolerations: Some(vec![everything]),
        containers: vec![container],
        ..PodSpec::default()
    }
}

/// The same pod, to run once on this node.
pub(super) fn once_on(node: &str, mut spec: PodSpec) -> PodSpec {
    (spec.node_name, spec.restart_policy) = (Some(node.into()), Some("Never".into()));
    PodSpec { automount_service_account_token: Some(false), ..spec }
}

pub(super) fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() }
}

/// What kube-proxy and its clean-up both need of their host.
pub(super) fn host_pod(mut container: Container) -> PodSpec {
    let (lock, modules) =
        (mount("xtables-lock", "/run/xtables.lock"), mount("modules", "/lib/modules"));
    let volumes = [(&lock, "FileOrCreate"), (&modules, "")].map(|(mount, kind)| {
        let path =
            HostPathVolumeSource { path: mount.mount_path.clone(), type_: Some(kind.into()) };
        Volume { name: mount.name.clone(), host_path: Some(path), ..Volume::default() }
    });
    let mounts = container.volume_mounts.get_or_insert_default();
    mounts.splice(..0, [lock, VolumeMount { read_only: Some(true), ..modules }]);
    container.security_context.get_or_insert_default().privileged = Some(true);
    PodSpec {
        host_network: Some(true),
        priority_class_name: Some("system-node-critical".into()),
        volumes: Some(volumes.into()),
        ..tolerant(container)
    }
}
