//! A kube-proxy for a cluster that has none, under the names that kubeadm uses.

use serde_json::{Value, json};

use super::configuration::FILE;
use crate::{
    SYSTEM,
    handover::{Endpoint, NetworkSettings},
};

const FOLDER: &str = "/var/lib/kube-proxy";
pub(super) const REPOSITORY: &str = "registry.k8s.io/kube-proxy";

fn metadata() -> Value {
    json!({"name": "kube-proxy", "namespace": SYSTEM, "labels": {"k8s-app": "kube-proxy"}})
}

pub(super) fn service_account() -> Value {
    json!({"metadata": metadata()})
}

pub(super) fn binding() -> Value {
    json!({
        "metadata": {"name": "reconvoy:node-proxier"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:node-proxier"},
        "subjects": [{"kind": "ServiceAccount", "name": "kube-proxy", "namespace": SYSTEM}],
    })
}

pub(super) fn config_map(settings: &NetworkSettings, endpoint: &Endpoint) -> Value {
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
    json!({"metadata": metadata(), "data": {FILE: format!("{configuration:#}"), "kubeconfig.conf": format!("{kubeconfig:#}")}})
}

/// What kube-proxy and its clean-up both need of their host.
pub(super) fn host_pod(mut container: Value) -> Value {
    let host_path = |name: &str, path: &str, kind: &str| json!({"name": name, "hostPath": {"path": path, "type": kind}});
    container["securityContext"] = json!({"privileged": true});
    container["volumeMounts"] = json!([
        {"name": "xtables-lock", "mountPath": "/run/xtables.lock"},
        {"name": "modules", "mountPath": "/lib/modules", "readOnly": true},
    ]);
    json!({
        "hostNetwork": true,
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": [host_path("xtables-lock", "/run/xtables.lock", "FileOrCreate"), host_path("modules", "/lib/modules", "")],
    })
}

pub(super) fn daemon_set(image: &str) -> Value {
    let mut pod = host_pod(json!({
        "name": "kube-proxy",
        "image": image,
        "command": ["/usr/local/bin/kube-proxy", format!("--config={FOLDER}/{FILE}"), "--hostname-override=$(NODE_NAME)"],
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
    }));
    let additions = [
        ("/volumes", json!({"name": "kube-proxy", "configMap": {"name": "kube-proxy"}})),
        ("/containers/0/volumeMounts", json!({"name": "kube-proxy", "mountPath": FOLDER})),
    ];
    for (list, item) in additions {
        pod.pointer_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|list| list.push(item.clone()));
    }
    json_patch::merge(
        &mut pod,
        &json!({"serviceAccountName": "kube-proxy", "nodeSelector": {"kubernetes.io/os": "linux"}}),
    );
    let labels = json!({"k8s-app": "kube-proxy"});
    json!({"metadata": metadata(), "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}})
}
