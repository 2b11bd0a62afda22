//! The objects that several benchmarks load.

pub use reconvoy_tests::network;
use serde_json::{Value, json};

/// Every second one is opted in.
pub fn workload(number: u32, replicas: u32) -> Value {
    let name = format!("w{number}");
    let opt_in = [("capi-operator.openshift.io/inject-proxy", "manager")];
    let annotations: Value = opt_in.into_iter().filter(|_| number.is_multiple_of(2)).collect();
    let env: Value = (0..8)
        .map(|it| json!({"name": format!("VAR_{it}"), "value": format!("value-{it}")}))
        .collect();
    let containers = ["manager", "sidecar"]
        .map(|it| json!({"name": it, "image": format!("example.com/{it}:1"), "env": env}));
    let template = json!({"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": {"containers": containers}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}
