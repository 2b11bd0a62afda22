//! What has to be installed for webhooks to be called.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use super::{hook::Webhook, set::Webhooks};

const LABEL: &str = "app.kubernetes.io/name";

impl Webhooks {
    /// Their Service, which leads to this port of the operator's pods, and their configurations.
    pub fn manifests(&self, port: u16) -> Vec<Value> {
        let (key, namespace) = (self.key(), &self.namespace);
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": key.name(), "namespace": namespace},
            "spec": {"selector": {LABEL: self.name}, "ports": [{"name": "https", "port": 443, "targetPort": port}]},
        });
        let client =
            |path| json!({"service": {"name": key.name(), "namespace": namespace, "path": path}});
        let service = (!self.hooks.is_empty()).then_some(service);
        service.into_iter().chain(self.configured(client)).collect()
    }

    /// Their configurations for an operator outside the cluster, at a URL such as `https://192.0.2.1:9443`.
    pub fn manifests_for_url(&self, url: &str) -> Vec<Value> {
        self.configured(|path| json!({"url": format!("{}{path}", url.trim_end_matches('/'))}))
    }

    fn configured(&self, client: impl Fn(String) -> Value) -> Vec<Value> {
        let configuration = |kind: String| {
            let hooks =
                self.hooks.iter().filter(|it| it.is_mutating == kind.starts_with("Mutating"));
            let hooks: Value = hooks.map(|it| self.entry(it, client(it.path()))).collect();
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": self.name}, "webhooks": hooks})
        };
        self.configurations()
            .iter()
            .map(|it| configuration(it.scope.resource.kind.clone()))
            .collect()
    }

    fn entry(&self, hook: &Webhook, client: Value) -> Value {
        let (scope, resource) = (&hook.objects.scope, &hook.objects.scope.resource);
        let mut entry = json!({
            "name": format!("{}.{}.{}.svc", hook.name, self.name, self.namespace),
            "clientConfig": client,
            "rules": [{
                "apiGroups": [resource.group], "apiVersions": [resource.version], "resources": [resource.plural],
                "operations": hook.operations,
            }],
            "failurePolicy": if hook.is_optional { "Ignore" } else { "Fail" },
            "timeoutSeconds": hook.timeout.as_secs().clamp(1, 30),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        if let Some(namespace) = &scope.namespace {
            entry["namespaceSelector"] =
                json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        }
        if !scope.labels.selects_all() {
            entry["objectSelector"] = json!(LabelSelector::from(scope.labels.clone()));
        }
        let exemption = self.spare_the_operator(hook).filter(|_| !hook.is_optional);
        let conditions = hook.conditions.iter().cloned().chain(exemption);
        let numbered =
            |(index, it)| json!({"name": format!("condition-{index}"), "expression": it});
        let conditions: Vec<_> = conditions.enumerate().map(numbered).collect();
        if !conditions.is_empty() {
            entry["matchConditions"] = conditions.into();
        }
        entry
    }

    /// An operator whose own pods needed its consent could never start again.
    fn spare_the_operator(&self, hook: &Webhook) -> Option<String> {
        let kind = &*hook.objects.scope.resource.kind;
        let name = match kind {
            "Deployment" | "Lease" => "object.metadata.name".into(),
            "Pod" | "ReplicaSet" => format!("object.metadata.?labels[?'{LABEL}'].orValue('')"),
            "Secret" => return Some(self.is_not("object.metadata.name", self.key().name())),
            _ => return None,
        };
        Some(self.is_not(&name, &self.name))
    }

    fn is_not(&self, field: &str, value: &str) -> String {
        let (namespace, value) = (json!(self.namespace), json!(value));
        format!("object == null || request.namespace != {namespace} || {field} != {value}")
    }
}
