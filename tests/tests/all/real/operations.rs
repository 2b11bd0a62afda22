//! Random writes for the differential test. They draw on few names and values, so that they collide.

use fastrand::Rng;
use serde_json::{Value, json};

pub struct Kind {
    pub collection: &'static str,
    header: (&'static str, &'static str),
    /// A valid object's content with a random choice of optional fields.
    content: fn(&mut Rng) -> Value,
    status: Option<fn(&mut Rng) -> Value>,
}

pub const KINDS: [Kind; 9] = [
    Kind {
        collection: "/api/v1/namespaces/default/configmaps",
        header: ("v1", "ConfigMap"),
        content: |rng| json!({"data": words(rng)}),
        status: None,
    },
    Kind {
        collection: "/api/v1/namespaces/default/secrets",
        header: ("v1", "Secret"),
        content: secret,
        status: None,
    },
    Kind {
        collection: "/api/v1/nodes",
        header: ("v1", "Node"),
        content: node,
        status: Some(conditions),
    },
    Kind {
        collection: "/apis/apps/v1/namespaces/default/deployments",
        header: ("apps/v1", "Deployment"),
        content: deployment,
        status: Some(conditions),
    },
    Kind {
        collection: "/apis/apps/v1/namespaces/default/daemonsets",
        header: ("apps/v1", "DaemonSet"),
        content: daemon_set,
        status: Some(conditions),
    },
    Kind {
        collection: "/apis/apps/v1/namespaces/default/statefulsets",
        header: ("apps/v1", "StatefulSet"),
        content: workload,
        status: Some(conditions),
    },
    Kind {
        collection: "/apis/batch/v1/namespaces/default/cronjobs",
        header: ("batch/v1", "CronJob"),
        content: cron_job,
        status: None,
    },
    Kind {
        collection: "/apis/coordination.k8s.io/v1/namespaces/default/leases",
        header: ("coordination.k8s.io/v1", "Lease"),
        content: lease,
        status: None,
    },
    Kind {
        collection: "/apis/example.com/v1/namespaces/default/widgets",
        header: ("example.com/v1", "Widget"),
        content: widget,
        status: Some(conditions),
    },
];

pub fn widget_crd() -> Value {
    let text = json!({"type": "string"});
    let keyed = |key: &str, fields: Value| json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key], "items": {"type": "object", "required": [key], "properties": fields}});
    let spec = json!({
        "size": {"type": "integer", "minimum": 0, "default": 1},
        "parts": keyed("name", json!({"name": text, "value": text, "weight": {"type": "integer", "default": 5}})),
        "tags": {"type": "array", "x-kubernetes-list-type": "set", "items": text},
        "hosts": {"type": "array", "items": text},
        "settings": {"type": "object", "additionalProperties": text},
        "selector": {"type": "object", "x-kubernetes-map-type": "atomic", "additionalProperties": text},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    });
    let status =
        json!({"conditions": keyed("type", json!({"type": text, "status": text, "reason": text}))});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec}, "status": {"type": "object", "properties": status}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}});
    json!({
        "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]},
    })
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// Some of the names, in any order.
fn some_of(rng: &mut Rng, names: &[&'static str]) -> Vec<&'static str> {
    let mut names = names.to_vec();
    rng.shuffle(&mut names);
    names.truncate(rng.usize(..=names.len()));
    names
}

/// Each field of `optional` with a chance of one in three, beside those of `required`.
fn with_some(rng: &mut Rng, mut required: Value, optional: Value) -> Value {
    let chosen = optional.as_object().unwrap().clone().into_iter().filter(|_| rng.u8(..3) == 0);
    required.as_object_mut().unwrap().extend(chosen);
    required
}

fn words(rng: &mut Rng) -> Value {
    some_of(rng, &["a", "b", "c"]).into_iter().map(|key| (key, pick(rng, &["x", "y"]))).collect()
}

fn each(rng: &mut Rng, names: &[&'static str], item: impl Fn(&mut Rng, &str) -> Value) -> Value {
    some_of(rng, names).into_iter().map(|name| item(rng, name)).collect()
}

fn secret(rng: &mut Rng) -> Value {
    let optional = json!({"data": {pick(rng, &["a", "b"]): pick(rng, &["eA==", "eQ=="])}, "stringData": words(rng)});
    with_some(rng, json!({}), optional)
}

fn node(rng: &mut Rng) -> Value {
    let optional = json!({"unschedulable": rng.bool(), "taints": each(rng, &["a", "b"], |_, key| json!({"key": key, "effect": "NoSchedule"}))});
    json!({"spec": with_some(rng, json!({}), optional)})
}

fn lease(rng: &mut Rng) -> Value {
    let optional =
        json!({"holderIdentity": pick(rng, &["a", "b", ""]), "leaseDurationSeconds": rng.u8(..4)});
    json!({"spec": with_some(rng, json!({}), optional)})
}

fn conditions(rng: &mut Rng) -> Value {
    let condition = |rng: &mut Rng, kind: &str| {
        let required = json!({"type": kind, "status": pick(rng, &["True", "False"])});
        with_some(rng, required, json!({"reason": "Because"}))
    };
    json!({"conditions": each(rng, &["A", "B", "C"], condition)})
}

fn container(rng: &mut Rng, name: &str) -> Value {
    let variable = |rng: &mut Rng, name: &str| match rng.u8(..8) {
        0 => json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        _ => json!({"name": name, "value": pick(rng, &["x", "y", ""])}),
    };
    let optional = json!({
        "env": each(rng, &["A", "B", "C", "D"], variable),
        "args": some_of(rng, &["-a", "-b"]),
        "ports": [{"containerPort": pick(rng, &[80, 81])}, {"containerPort": 53, "protocol": pick(rng, &["TCP", "UDP"])}],
        "resources": {"limits": {pick(rng, &["cpu", "memory"]): pick(rng, &["0.5", "500m", "1Gi", "1024Mi"])}},
        "readinessProbe": {"httpGet": {"port": 80}, "periodSeconds": rng.u8(..3)},
    });
    let required = if rng.u8(..12) == 0 {
        json!({"name": name})
    } else {
        json!({"name": name, "image": pick(rng, &["app", "app:1"])})
    };
    with_some(rng, required, optional)
}

fn template(rng: &mut Rng) -> Value {
    let mut containers = each(rng, &["b", "c"], container);
    let place = rng.usize(..=containers.as_array().unwrap().len());
    containers.as_array_mut().unwrap().insert(place, container(rng, "a"));
    let optional = json!({
        "nodeSelector": words(rng),
        "hostPID": rng.bool(),
        "volumes": each(rng, &["v", "w"], |rng, name| with_some(rng, json!({"name": name}), json!({"configMap": {"name": "m"}}))),
        "tolerations": each(rng, &["a", "b"], |_, key| json!({"key": key, "operator": "Exists"})),
    });
    let notes = json!({"annotations": words(rng)});
    json!({"metadata": with_some(rng, json!({"labels": {"app": "x"}}), notes), "spec": with_some(rng, json!({"containers": containers}), optional)})
}

fn workload(rng: &mut Rng) -> Value {
    let required = json!({"selector": {"matchLabels": {"app": "x"}}, "template": template(rng)});
    let optional = json!({"minReadySeconds": rng.u8(..2), "revisionHistoryLimit": rng.u8(..2)});
    json!({"spec": with_some(rng, required, optional)})
}

fn deployment(rng: &mut Rng) -> Value {
    let optional = json!({"replicas": rng.u8(..3), "paused": rng.bool(), "strategy": {"type": pick(rng, &["Recreate", "RollingUpdate"])}});
    let spec = workload(rng)["spec"].take();
    json!({"spec": with_some(rng, spec, optional)})
}

fn daemon_set(rng: &mut Rng) -> Value {
    let optional = json!({"updateStrategy": {"type": pick(rng, &["OnDelete", "RollingUpdate"])}});
    let spec = workload(rng)["spec"].take();
    json!({"spec": with_some(rng, spec, optional)})
}

fn cron_job(rng: &mut Rng) -> Value {
    let mut template = template(rng);
    template["spec"]["restartPolicy"] = json!("Never");
    let optional = json!({"suspend": rng.bool()});
    json!({"spec": with_some(rng, json!({"schedule": "0 * * * *", "jobTemplate": {"spec": {"template": template}}}), optional)})
}

fn widget(rng: &mut Rng) -> Value {
    let part = |rng: &mut Rng, name: &str| {
        let optional = json!({"value": pick(rng, &["x", "y"]), "weight": rng.u8(4..6)});
        with_some(rng, json!({"name": name}), optional)
    };
    let optional = json!({
        "size": rng.i8(-1..6), "parts": each(rng, &["a", "b", "c", "d"], part), "tags": some_of(rng, &["a", "b", "c"]),
        "hosts": some_of(rng, &["a", "b"]), "settings": words(rng), "selector": words(rng),
        "free": {pick(rng, &["a", "b"]): words(rng), "list": some_of(rng, &["a", "b"])},
    });
    json!({"spec": with_some(rng, json!({}), optional)})
}

/// Every JSON pointer below `at`.
fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(map) => map
            .iter()
            .for_each(|(key, it)| pointers(it, format!("{at}/{}", key.replace('/', "~1")), all)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, it)| pointers(it, format!("{at}/{index}"), all)),
        _ => {}
    }
    all.push(at);
}

/// Drops some fields of maps, or with `nulls` sets a few to null instead.
fn thin(rng: &mut Rng, value: &mut Value, nulls: bool) {
    let Value::Object(map) = value else { return };
    map.retain(|_, _| rng.u8(..4) > 0);
    for inner in map.values_mut() {
        if nulls && rng.u8(..12) == 0 { *inner = Value::Null } else { thin(rng, inner, nulls) }
    }
}

#[derive(Debug)]
pub struct Operation {
    pub method: &'static str,
    pub path: String,
    pub media: &'static str,
    pub body: Value,
    /// Whether to send the object's current resourceVersion.
    pub versioned: bool,
}

impl Kind {
    pub fn operation(&self, rng: &mut Rng, name: &str, live: Option<&Value>) -> Operation {
        let mut body = (self.content)(rng);
        let optional = json!({"labels": words(rng), "annotations": words(rng), "finalizers": some_of(rng, &["example.com/a", "example.com/b"])});
        body["metadata"] = with_some(rng, json!({}), optional);
        let mut path = format!("{}/{name}", self.collection);
        if let Some(status) = self.status.filter(|_| rng.u8(..4) == 0) {
            body["status"] = status(rng);
            path += if rng.u8(..4) > 0 { "/status" } else { "" };
        }
        let mut query = format!("fieldManager={}", pick(rng, &["one", "two", "three"]));
        let (method, media) = match rng.u8(..if live.is_some() { 20 } else { 10 }) {
            0 | 1 => ("POST", "json"),
            2..=9 => ("PATCH", "apply-patch+yaml"),
            10 | 11 => ("PUT", "json"),
            12 | 13 => ("PATCH", "merge-patch+json"),
            14..=16 => ("PATCH", "strategic-merge-patch+json"),
            17 | 18 => ("PATCH", "json-patch+json"),
            _ => ("DELETE", "json"),
        };
        if method == "PATCH" && live.is_some() && rng.bool() {
            thin(rng, &mut body, media != "apply-patch+yaml");
        }
        json_patch::merge(
            &mut body,
            &json!({"apiVersion": self.header.0, "kind": self.header.1, "metadata": {"name": name}}),
        );
        match (method, media, live) {
            ("POST", ..) => path = self.collection.into(),
            ("DELETE", ..) => (path, body) = (format!("{}/{name}", self.collection), Value::Null),
            (_, "apply-patch+yaml", _) if rng.bool() => query += "&force=true",
            (_, "json-patch+json", Some(live)) => body = json_operations(rng, live, &body),
            _ => {}
        }
        query += if rng.u8(..20) == 0 { "&dryRun=All" } else { "" };
        Operation {
            method,
            path: format!("{path}?{query}"),
            media,
            body,
            versioned: method == "PUT" && rng.u8(..4) > 0,
        }
    }
}

fn json_operations(rng: &mut Rng, live: &Value, fresh: &Value) -> Value {
    let mut all = Vec::new();
    for part in ["/spec", "/data", "/status/conditions", "/metadata/labels", "/metadata/finalizers"]
    {
        [live, fresh]
            .iter()
            .filter_map(|it| it.pointer(part))
            .for_each(|it| pointers(it, part.into(), &mut all));
    }
    all.push("/metadata/annotations".into());
    let operation = |_| {
        let path = &all[rng.usize(..all.len())];
        match fresh.pointer(path).or(live.pointer(path)).filter(|_| rng.u8(..3) > 0) {
            Some(value) => {
                json!({"op": pick(rng, &["add", "add", "replace", "test"]), "path": path, "value": value})
            }
            None => json!({"op": "remove", "path": path}),
        }
    };
    (0..1 + fresh.to_string().len() % 2).map(operation).collect()
}
