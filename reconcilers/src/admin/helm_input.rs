//! What Helm may need in the operator's pod to get Cilium's chart.

use serde_json::{Value, json};

const CHARTS: &str = "/charts";

/// Something for Helm, by its name in the operator's namespace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum HelmInput {
    /// A Secret of environment variables, such as `HTTPS_PROXY`.
    Environment(String),
    /// A ConfigMap of CA certificates to trust, besides the public ones.
    Certificates(String),
    /// A Secret of the type `kubernetes.io/dockerconfigjson`.
    RegistryLogin(String),
    /// A ConfigMap of `cilium-VERSION.tgz` files. They are then in `/charts`, which is allowed.
    ChartConfigMap(String),
    /// A PersistentVolumeClaim with the same.
    ChartClaim(String),
}

impl HelmInput {
    pub(super) fn chart_source(&self) -> Option<&'static str> {
        matches!(self, Self::ChartConfigMap(_) | Self::ChartClaim(_)).then_some(CHARTS)
    }

    pub(super) fn add_to(&self, pod: &mut Value) {
        let map = |name| json!({"configMap": {"name": name}});
        let (name, mut volume, variable) = match self {
            Self::Environment(name) => {
                return pod["containers"][0]["envFrom"] = json!([{"secretRef": {"name": name}}]);
            }
            Self::Certificates(name) => {
                ("ca", map(name), Some(("SSL_CERT_DIR", "/etc/ssl/certs:/etc/reconvoy/ca")))
            }
            Self::RegistryLogin(name) => {
                let variable = ("HELM_REGISTRY_CONFIG", "/etc/reconvoy/login/.dockerconfigjson");
                ("login", json!({"secret": {"secretName": name}}), Some(variable))
            }
            Self::ChartConfigMap(name) => ("charts", map(name), None),
            Self::ChartClaim(name) => (
                "charts",
                json!({"persistentVolumeClaim": {"claimName": name, "readOnly": true}}),
                None,
            ),
        };
        volume["name"] = name.into();
        let folder = self.chart_source().map_or(format!("/etc/reconvoy/{name}"), String::from);
        let mount = json!({"name": name, "mountPath": folder, "readOnly": true});
        let mut add = |list, item| {
            pod.pointer_mut(list).and_then(Value::as_array_mut).map(|it| it.push(item))
        };
        add("/volumes", volume);
        add("/containers/0/volumeMounts", mount);
        variable.and_then(|(name, value)| {
            add("/containers/0/env", json!({"name": name, "value": value}))
        });
    }
}
