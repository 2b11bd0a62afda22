//! A kube-proxy for a cluster that has none, under the names that kubeadm uses.

use k8s_openapi::api::{
    apps::v1::{DaemonSet, DaemonSetSpec},
    core::v1::*,
    rbac::v1::{ClusterRoleBinding, RoleRef, Subject},
};
use reconvoy::Result;
use serde_json::json;

use crate::{
    api::{affinity::place, names::*, proxy_config::FILE},
    effects::pod_parts::{env_from, host_pod, metadata, mount, one_entry},
    model::Placement,
    spec::{Endpoint, NetworkSettings},
};

const NAME: &str = "kube-proxy";
const FOLDER: &str = "/var/lib/kube-proxy";
pub(super) const REPOSITORY: &str = "registry.k8s.io/kube-proxy";
pub(super) const ROLE: &str = "system:node-proxier";
pub(super) const BINDING: &str = "reconvoy:node-proxier";

pub(super) fn service_account() -> ServiceAccount {
    ServiceAccount { metadata: metadata(Role::KubeProxy), ..ServiceAccount::default() }
}

pub(super) fn binding() -> ClusterRoleBinding {
    let (api_group, kind) = ("rbac.authorization.k8s.io".into(), "ClusterRole".into());
    let role_ref = RoleRef { api_group, kind, name: ROLE.into() };
    let (kind, name, namespace) = ("ServiceAccount".into(), NAME.into(), Some(SYSTEM.into()));
    let subjects = Some(vec![Subject { kind, name, namespace, api_group: None }]);
    ClusterRoleBinding { role_ref, subjects, ..ClusterRoleBinding::default() }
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
    let first = |is_v6| settings.ranges.pods.iter().find(|it| it.addr().is_ipv6() == is_v6);
    let ranges = [false, true].into_iter().filter_map(first).map(ToString::to_string);
    configuration["clusterCIDR"] = ranges.collect::<Vec<_>>().join(",").into();
    let files = [(FILE, configuration), ("kubeconfig.conf", kubeconfig)];
    let data = Some(files.map(|(name, content)| (name.into(), format!("{content:#}"))).into());
    ConfigMap { metadata: metadata(Role::KubeProxy), data, ..ConfigMap::default() }
}

fn pod(image: &str) -> PodSpec {
    let config = format!("--config={FOLDER}/{FILE}");
    let command = ["/usr/local/bin/kube-proxy", &config, "--hostname-override=$(NODE_NAME)"];
    let mut pod = host_pod(Container {
        name: NAME.into(),
        image: Some(image.into()),
        command: Some(command.map(String::from).into()),
        env: env_from("NODE_NAME", "spec.nodeName"),
        volume_mounts: Some(vec![mount(NAME, FOLDER)]),
        ..Container::default()
    });
    let config_map = Some(ConfigMapVolumeSource { name: NAME.into(), ..Default::default() });
    let volume = Volume { name: NAME.into(), config_map, ..Volume::default() };
    pod.volumes.get_or_insert_default().push(volume);
    pod.node_selector = one_entry("kubernetes.io/os", "linux");
    PodSpec { service_account_name: Some(NAME.into()), ..pod }
}

pub(super) fn daemon_set(image: &str, placement: Placement) -> Result<DaemonSet> {
    let (mut metadata, mut spec) = (metadata(Role::KubeProxy), DaemonSetSpec::default());
    spec.selector.match_labels = metadata.labels.clone();
    spec.template.metadata = Some(metadata.clone());
    let mut pod = serde_json::to_value(pod(image))?;
    if placement != Placement::Everywhere {
        place(&mut pod, placement);
        metadata.annotations = one_entry(WAS_ROLLING, "true");
        spec.update_strategy.get_or_insert_default().type_ = Some("OnDelete".into());
    }
    spec.template.spec = serde_json::from_value(pod)?;
    Ok(DaemonSet { metadata, spec: Some(spec), status: None })
}
