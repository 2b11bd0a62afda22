//! Cilium's chart, reduced to what bears on Service routing and restarts.

use serde_json::{Value, json};

use super::SYSTEM;

/// The values that need the replacement, and their keys in `cilium-config`.
pub(crate) const FEATURES: [(&str, &str); 3] = [
    ("gatewayAPI", "enable-gateway-api"),
    ("ingressController", "enable-ingress-controller"),
    ("l2announcements", "enable-l2-announcements"),
];

fn text(value: &Value, default: &str) -> String {
    match value {
        Value::Null => default.into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(crate) fn minor(version: &str) -> u32 {
    version.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(0)
}

/// The objects that the model of Cilium's chart makes of these values, in the order in which Helm
/// applies them. A test compares them with the real charts'.
pub fn render_chart(version: &str, values: &Value) -> Vec<Value> {
    let replaces = text(&values["kubeProxyReplacement"], "false");
    let mut data = json!({
        "kube-proxy-replacement": replaces,
        "enable-health-check-nodeport": text(&values["nodePort"]["enableHealthCheck"], "true"),
    });
    for (_, key) in FEATURES.iter().filter(|(value, _)| values[value]["enabled"] == true) {
        data[key] = "true".into();
    }
    let bbr = if values["bandwidthManager"]["enabled"] == true {
        &values["bandwidthManager"]["bbr"]
    } else {
        &Value::Null
    };
    let switches = [
        ("enable-bpf-masquerade", &values["bpf"]["masquerade"]),
        ("enable-ip-masq-agent", &values["ipMasqAgent"]["enabled"]),
        ("enable-bbr", bbr),
    ];
    for (key, _) in switches.iter().filter(|(_, value)| **value == true) {
        data[key] = "true".into();
    }
    if let Some(mode) = values["loadBalancer"]["mode"].as_str() {
        data["bpf-lb-mode"] = mode.into();
    }
    let pool = &values["ipam"]["operator"]["clusterPoolIPv4PodCIDRList"];
    let listed =
        pool.as_array().map(|all| all.iter().map(|it| text(it, "")).collect::<Vec<_>>().join(" "));
    if text(&values["ipam"]["mode"], "cluster-pool") == "cluster-pool"
        && values["ipv4"]["enabled"] != false
    {
        data["cluster-pool-ipv4-cidr"] = listed.unwrap_or_else(|| text(pool, "10.0.0.0/8")).into();
    }
    let families = [("ipv4", "true"), ("ipv6", "false")];
    for (family, default) in families {
        data[format!("enable-{family}")] = text(&values[family]["enabled"], default).into();
    }
    if !values["MTU"].is_null() {
        data["mtu"] = text(&values["MTU"], "").into();
    }
    let urls = values["k8s"]["apiServerURLs"].as_str().filter(|_| minor(version) >= 18);
    let urls = urls.map(|urls| [format!("--k8s-api-server-urls={urls}")]);
    if replaces == "true" || minor(version) < 17 {
        data["kube-proxy-replacement-healthz-bind-address"] =
            text(&values["kubeProxyReplacementHealthzBindAddr"], "").into();
    }
    values["extraConfig"]
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(key, it)| data[key] = it.clone());
    let reference = Some(&values["k8sServiceHostRef"])
        .filter(|it| it["name"].is_string() && minor(version) >= 18);
    let host = match values["k8sServiceHost"].as_str().filter(|it| !it.is_empty()) {
        Some(host) => Some(json!({"name": "KUBERNETES_SERVICE_HOST", "value": host})),
        None => reference.map(|it| json!({"name": "KUBERNETES_SERVICE_HOST", "valueFrom": {"configMapKeyRef": {"name": it["name"], "key": it["key"], "optional": true}}})),
    };
    let endpoint = host.map(|host| json!([host, {"name": "KUBERNETES_SERVICE_PORT", "value": text(&values["k8sServicePort"], "")}]));
    let workload = |kind: &str, name: &str, label: &str, own: &Value| {
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": name, "namespace": SYSTEM, "annotations": own["annotations"]},
            "spec": {
                "selector": {"matchLabels": {label: name}},
                "template": {
                    "metadata": {"labels": {label: name}, "annotations": own["podAnnotations"]},
                    "spec": {
                        "hostNetwork": true,
                        "tolerations": own.get("tolerations").unwrap_or(&json!([{"operator": "Exists"}])),
                        "containers": [{"name": name, "image": format!("quay.io/cilium/{name}:v{version}"), "env": endpoint, "args": urls}],
                    },
                },
            },
        })
    };
    let daemon_set = |name: &str, own: &Value| {
        let mut set = workload("DaemonSet", name, "k8s-app", own);
        let kind = text(&own["updateStrategy"]["type"], "RollingUpdate");
        set["spec"]["updateStrategy"] =
            json!({"type": kind, "rollingUpdate": {"maxUnavailable": 2}});
        set
    };
    let mut agent = daemon_set("cilium", values);
    let init = json!([{"name": "config", "image": format!("quay.io/cilium/cilium:v{version}"), "command": ["cilium-dbg", "build-config"]}]);
    agent["spec"]["template"]["spec"]["initContainers"] = init;
    let mut operator = workload("Deployment", "cilium-operator", "name", &values["operator"]);
    let replicas = values["operator"]["replicas"].as_i64().unwrap_or(2);
    let alone = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"name": "cilium-operator"}}}]);
    json_patch::merge(
        &mut operator["spec"],
        &json!({
            "replicas": replicas,
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": if replicas == 1 { "100%" } else { "50%" }}},
            "template": {"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": alone}}}},
        }),
    );
    json_patch::merge(
        &mut operator["spec"]["strategy"],
        &values["operator"]["updateStrategy"].as_object().cloned().unwrap_or_default().into(),
    );
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cilium-config", "namespace": SYSTEM}, "data": data});
    let envoy = values["envoy"]["enabled"].as_bool().unwrap_or(minor(version) >= 16);
    let envoy = envoy.then(|| daemon_set("cilium-envoy", &values["envoy"]));
    [Some(config), Some(agent), envoy, Some(operator)].into_iter().flatten().collect()
}
