//! What has to be installed for a program.

use k8s_openapi::api::rbac::v1::Subject;
use serde_json::{Value, json};

use super::Program;
use crate::Lease;

const PROBES_PORT: u16 = 8080;
const WEBHOOKS_PORT: u16 = 9443;

impl Program {
    /// Its CRDs, ServiceAccount, roles, Deployment and webhooks, in the order in which to apply them.
    pub fn manifests(&self, image: &str, namespace: &str) -> Vec<Value> {
        let (name, metadata) = (&self.name, json!({"name": self.name, "namespace": namespace}));
        let account = Subject {
            kind: "ServiceAccount".into(),
            name: name.clone(),
            namespace: Some(namespace.into()),
            api_group: None,
        };
        let webhooks = self.webhooks(namespace);
        let rights =
            self.rights.clone().and(Lease::new(namespace, name).rights()).and(webhooks.rights());
        let mut objects: Vec<_> = self.crds.iter().map(|crd| json!(crd)).collect();
        objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        objects.extend(rights.grants(name, &account));
        let labels = json!({"app.kubernetes.io/name": name});
        let pod = pod(name, image, !self.hooks.is_empty());
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec =
            json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
        objects.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}));
        objects.extend(webhooks.manifests(WEBHOOKS_PORT));
        objects
    }
}

/// It meets the Pod Security Standard `restricted`.
fn pod(account: &str, image: &str, has_webhooks: bool) -> Value {
    let webhooks = has_webhooks.then(|| format!("--webhooks=$(POD_IP):{WEBHOOKS_PORT}"));
    let arguments = [format!("--probes=0.0.0.0:{PROBES_PORT}")].into_iter().chain(webhooks);
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": "probes"}});
    json!({
        "serviceAccountName": account,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "operator",
            "image": image,
            "args": arguments.collect::<Value>(),
            "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
            "ports": [{"name": "probes", "containerPort": PROBES_PORT}],
            "livenessProbe": probe("/healthz"),
            "readinessProbe": probe("/readyz"),
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}
