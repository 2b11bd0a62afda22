//! A kube-proxy for a cluster that has none, under the names that kubeadm uses.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy},
        core::v1::{
            ConfigMap, ConfigMapVolumeSource, Container, EnvVar, EnvVarSource,
            HostPathVolumeSource, ObjectFieldSelector, PodSpec, PodTemplateSpec, SecurityContext,
            ServiceAccount, Toleration, Volume, VolumeMount,
        },
        rbac::v1::{ClusterRoleBinding, RoleRef, Subject},
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use reconvoy::Result;
use serde_json::json;

use super::{WAS_ROLLING, configuration::FILE, placement::place};
use crate::{
    SYSTEM,
    handover::{Endpoint, NetworkSettings},
    node_report::Placement,
};

pub(super) const NAME: &str = "kube-proxy";
const FOLDER: &str = "/var/lib/kube-proxy";
pub(super) const REPOSITORY: &str = "registry.k8s.io/kube-proxy";
pub(super) const ROLE: &str = "system:node-proxier";
pub(super) const BINDING: &str = "reconvoy:node-proxier";

pub(super) fn one_entry(key: &str, value: &str) -> Option<BTreeMap<String, String>> {
    Some([(key.into(), value.into())].into())
}

fn metadata() -> ObjectMeta {
    ObjectMeta { labels: one_entry("k8s-app", NAME), ..ObjectMeta::default() }
}

pub(super) fn service_account() -> ServiceAccount {
    ServiceAccount { metadata: metadata(), ..ServiceAccount::default() }
}

pub(super) fn binding() -> ClusterRoleBinding {
    let (api_group, kind) = ("rbac.authorization.k8s.io".into(), "ClusterRole".into());
    let account = Subject {
        kind: "ServiceAccount".into(),
        name: NAME.into(),
        namespace: Some(SYSTEM.into()),
        api_group: None,
    };
    ClusterRoleBinding {
        metadata: ObjectMeta::default(),
        role_ref: RoleRef { api_group, kind, name: ROLE.into() },
        subjects: Some(vec![account]),
    }
}

pub(super) fn config_map(settings: &NetworkSettings, endpoint: &Endpoint) -> ConfigMap {
    let account = "/var/run/secrets/kubernetes.io/serviceaccount";
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "default",
        "clusters": [{"name": "default", "cluster": {"server": endpoint.to_string(), "certificate-authority": format!("{account}/ca.crt")}}],
        "users": [{"name": "default", "user": {"tokenFile": format!("{account}/token")}}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
    });
    let mut configuration = settings.kube_proxy.document();
    configuration["clientConnection"] = json!({"kubeconfig": format!("{FOLDER}/kubeconfig.conf")});
    // It takes one range of each family.
    let first = |is_v6| {
        settings.ranges.pods.iter().find(|it| it.addr().is_ipv6() == is_v6).map(ToString::to_string)
    };
    configuration["clusterCIDR"] =
        [false, true].into_iter().filter_map(first).collect::<Vec<_>>().join(",").into();
    let files = [(FILE, configuration), ("kubeconfig.conf", kubeconfig)];
    let data =
        files.into_iter().map(|(name, content)| (name.into(), format!("{content:#}"))).collect();
    ConfigMap { metadata: metadata(), data: Some(data), ..ConfigMap::default() }
}

fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() }
}

/// What kube-proxy and its clean-up both need of their host.
pub(super) fn host_pod(mut container: Container) -> PodSpec {
    let (lock, modules) =
        (mount("xtables-lock", "/run/xtables.lock"), mount("modules", "/lib/modules"));
    let volume = |mount: &VolumeMount, kind: &str| Volume {
        name: mount.name.clone(),
        host_path: Some(HostPathVolumeSource {
            path: mount.mount_path.clone(),
            type_: Some(kind.into()),
        }),
        ..Volume::default()
    };
    let volumes = vec![volume(&lock, "FileOrCreate"), volume(&modules, "")];
    let mounts = container.volume_mounts.get_or_insert_default();
    mounts.splice(..0, [lock, VolumeMount { read_only: Some(true), ..modules }]);
    container.security_context =
        Some(SecurityContext { privileged: Some(true), ..Default::default() });
    PodSpec {
        host_network: Some(true),
        priority_class_name: Some("system-node-critical".into()),
        tolerations: Some(vec![Toleration {
            operator: Some("Exists".into()),
            ..Toleration::default()
        }]),
        containers: vec![container],
        volumes: Some(volumes),
        ..PodSpec::default()
    }
}

fn pod(image: &str) -> PodSpec {
    let field_ref =
        Some(ObjectFieldSelector { field_path: "spec.nodeName".into(), api_version: None });
    let value_from = Some(EnvVarSource { field_ref, ..EnvVarSource::default() });
    let command = [
        "/usr/local/bin/kube-proxy",
        &format!("--config={FOLDER}/{FILE}"),
        "--hostname-override=$(NODE_NAME)",
    ];
    let mut pod = host_pod(Container {
        name: NAME.into(),
        image: Some(image.into()),
        command: Some(command.map(String::from).into()),
        env: Some(vec![EnvVar { name: "NODE_NAME".into(), value: None, value_from }]),
        volume_mounts: Some(vec![mount(NAME, FOLDER)]),
        ..Container::default()
    });
    let config_map = Some(ConfigMapVolumeSource { name: NAME.into(), ..Default::default() });
    pod.volumes.get_or_insert_default().push(Volume {
        name: NAME.into(),
        config_map,
        ..Volume::default()
    });
    PodSpec {
        service_account_name: Some(NAME.into()),
        node_selector: one_entry("kubernetes.io/os", "linux"),
        ..pod
    }
}

pub(super) fn daemon_set(image: &str, placement: Placement) -> Result<DaemonSet> {
    let (mut set, mut spec, mut pod) =
        (metadata(), DaemonSetSpec::default(), serde_json::to_value(pod(image))?);
    if placement != Placement::Everywhere {
        place(&mut pod, placement);
        set.annotations = one_entry(WAS_ROLLING, "true");
        spec.update_strategy =
            Some(DaemonSetUpdateStrategy { type_: Some("OnDelete".into()), rolling_update: None });
    }
    spec.selector = LabelSelector { match_labels: metadata().labels, match_expressions: None };
    spec.template =
        PodTemplateSpec { metadata: Some(metadata()), spec: serde_json::from_value(pod)? };
    Ok(DaemonSet { metadata: set, spec: Some(spec), status: None })
}
