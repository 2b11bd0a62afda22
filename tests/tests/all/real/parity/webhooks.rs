//! Admission and conversion webhooks over HTTPS.

use std::sync::{Arc, Mutex};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use reconvoy_sim::Cluster;
use reconvoy_tests::Rest;
use serde_json::{Value, json};

use super::{ADMIN, Both, MAPS, config_map};
use crate::real::webhook_server::WebhookServer;

fn patch(operations: Value) -> Value {
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(operations.to_string())})
}

fn answer(path: &str, request: &Value) -> Value {
    let data = &request["object"]["data"];
    match path {
        "/count" => patch(
            json!([{"op": "add", "path": "/data/keys", "value": data.as_object().unwrap().len().to_string()}]),
        ),
        "/add" => {
            patch(json!([{"op": "add", "path": "/data/added", "value": request["operation"]}]))
        }
        "/label" => patch(json!([{"op": "add", "path": "/metadata/labels/seen", "value": "yes"}])),
        "/judge" if data["deny"].is_string() => {
            json!({"allowed": false, "status": {"code": 409, "reason": "Conflict", "message": "not so"}})
        }
        "/judge" if request["operation"] == "DELETE" => json!({"allowed": false}),
        "/judge" => json!({"allowed": true, "warnings": ["mind \"this\""]}),
        _ => {
            let converted = request["objects"].as_array().unwrap().iter().map(|it| {
                let (mut object, spec) = (it.clone(), &it["spec"]);
                object["apiVersion"] = request["desiredAPIVersion"].clone();
                object["spec"] = match spec["minutes"].as_i64() {
                    Some(minutes) => json!({"seconds": minutes * 60}),
                    None => json!({"minutes": spec["seconds"].as_i64().unwrap_or(0) / 60}),
                };
                object
            });
            json!({"result": {"status": "Success"}, "convertedObjects": converted.collect::<Value>()})
        }
    }
}

/// With every review that `/judge` has been sent.
async fn server() -> (WebhookServer, Arc<Mutex<Vec<Value>>>) {
    let seen = Arc::<Mutex<Vec<Value>>>::default();
    let log = seen.clone();
    let server = WebhookServer::start(Arc::new(move |path, request| {
        let response = answer(&path, &request);
        log.lock().unwrap().extend((path == "/judge").then_some(request));
        async { response }.boxed()
    }));
    (server.await, seen)
}

fn configuration(kind: &str, server: &WebhookServer, hooks: Value) -> String {
    let hooks = hooks.as_array().unwrap().iter().map(|own| {
        let name = own["name"].as_str().unwrap();
        let mut hook = json!({
            "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": format!("https://127.0.0.1:{}/{name}", server.port), "caBundle": server.ca_bundle},
            "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
        });
        json_patch::merge(&mut hook, own);
        hook["name"] = json!(format!("{name}.example.com"));
        hook
    });
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"), "metadata": {"name": "test"}, "webhooks": hooks.collect::<Value>()}).to_string()
}

#[tokio::test]
async fn admission_webhooks_are_called_alike() {
    let (both, (server, seen), create) =
        (Both::start().await, server().await, format!("POST {MAPS}"));
    let by_service = json!({"url": null, "service": {"namespace": "default", "name": "hook", "path": "/judge", "port": server.port}});
    let every_write = json!([{"operations": ["*"], "apiGroups": [""], "apiVersions": ["*"], "resources": ["configmaps"]}]);
    let untrusted = |policy: &str| json!({"name": policy.to_lowercase(), "failurePolicy": policy, "clientConfig": {"caBundle": null}, "matchConditions": [{"name": "a", "expression": format!("has(object.data.{policy})")}]});
    both.load(&[
        "{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {type: ExternalName, externalName: localhost}}".into(),
        configuration("Mutating", &server, json!([{"name": "count", "reinvocationPolicy": "IfNeeded"}, {"name": "add"}, untrusted("Ignore"), untrusted("Fail")])),
        configuration("Validating", &server, json!([{"name": "judge", "clientConfig": by_service, "rules": every_write}])),
    ].join("\n---\n")).await;

    let data = both.agree(201, ADMIN, &create, config_map("one", json!({"a": "b"})), "/data").await;
    assert_eq!(data, json!({"a": "b", "added": "CREATE", "keys": "3"}));
    let reviews: Vec<_> = seen
        .lock()
        .unwrap()
        .drain(..)
        .map(|it| {
            let fields = [
                "kind",
                "resource",
                "requestKind",
                "requestResource",
                "name",
                "namespace",
                "operation",
                "dryRun",
                "oldObject",
                "options",
            ];
            json!([
                fields.map(|field| &it[field]),
                it["object"]["data"],
                it["userInfo"]["username"]
            ])
        })
        .collect();
    assert!(matches!(&reviews[..], [real, simulated] if real == simulated), "{reviews:#?}");

    both.agree(200, ADMIN, &format!("PATCH {MAPS}/one"), json!({"data": {"c": "d"}}), "/data")
        .await;
    both.agree(409, ADMIN, &create, config_map("two", json!({"deny": ""})), "/message").await;
    both.agree(400, ADMIN, &format!("DELETE {MAPS}/one"), Value::Null, "/message").await;
    both.agree(201, ADMIN, &create, config_map("two", json!({"Ignore": ""})), "/data").await;
    both.expect(500, ADMIN, &create, config_map("three", json!({"Fail": ""}))).await;
    both.agree(
        201,
        ADMIN,
        "POST /api/v1/namespaces/kube-public/configmaps",
        config_map("one", json!({"a": "b"})),
        "/data",
    )
    .await;
}

#[tokio::test]
async fn a_conversion_webhook_serves_writes_lists_and_watches_alike() {
    let (both, (server, _)) = (Both::start().await, server().await);
    let version = |name: &str, field: &str| {
        let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
        json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}})
    };
    let client = json!({"url": format!("https://127.0.0.1:{}/convert", server.port), "caBundle": server.ca_bundle});
    both.load(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "timers.example.com"},
        "spec": {
            "group": "example.com", "scope": "Cluster", "names": {"kind": "Timer", "plural": "timers"},
            "versions": [version("v1", "seconds"), version("v2", "minutes")],
            "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}},
        },
    }).to_string()).await;
    let timer = |name: &str| json!({"apiVersion": "example.com/v2", "kind": "Timer", "metadata": {"name": name}, "spec": {"minutes": 2}});
    for name in ["a", "b"] {
        assert_eq!(
            both.agree(
                201,
                ADMIN,
                "POST /apis/example.com/v2/timers",
                timer(name),
                "/spec/minutes"
            )
            .await,
            2
        );
    }
    assert_eq!(
        both.agree(200, ADMIN, "GET /apis/example.com/v1/timers/a", Value::Null, "/spec/seconds")
            .await,
        120
    );
    assert_eq!(
        both.agree(
            200,
            ADMIN,
            "GET /apis/example.com/v2/timers",
            Value::Null,
            "/items/1/spec/minutes"
        )
        .await,
        2
    );
    for side in &both.sides {
        let watch = http::Request::get(
            "/apis/example.com/v2/timers?watch=true&timeoutSeconds=2&fieldSelector=metadata.name%3Da",
        );
        let stream = side.0.send(watch.body(Vec::new().into()).unwrap()).await.unwrap();
        side.merge("/apis/example.com/v1/timers/a", json!({"spec": {"seconds": 300}})).await;
        let lines = stream.into_body().collect_bytes().await.unwrap();
        let events = serde_json::Deserializer::from_slice(&lines).into_iter::<Value>();
        assert_eq!(
            events.map(|it| it.unwrap()["object"]["spec"]["minutes"].clone()).collect::<Value>(),
            json!([2, 5])
        );
    }
}

/// Only the simulator has both the controllers and a way to Services here.
#[tokio::test]
async fn the_simulated_controllers_wait_for_a_webhook_that_itself_asks_the_server() {
    let cluster = Cluster::builder().controllers().nodes(1).start();
    let rest = Rest(cluster.client());
    let asking = rest.clone();
    let server = WebhookServer::start(Arc::new(move |path, request| {
        let rest = asking.clone();
        async move {
            rest.get("/api/v1/namespaces/default").await.map(|_| answer(&path, &request)).unwrap()
        }
        .boxed()
    }))
    .await;
    let hook = json!([{
        "name": "label", "clientConfig": {"url": null, "service": {"namespace": "default", "name": "hook", "path": "/label"}},
        "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods", "pods/status"]}],
    }]);
    cluster.load(&format!(
        "{}\n---\n{{apiVersion: v1, kind: Service, metadata: {{name: hook}}, spec: {{ports: [{{port: 443, targetPort: {}}}]}}}}\n---\n{}",
        configuration("Mutating", &server, hook),
        server.port,
        "{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web}, spec: {replicas: 3, selector: {matchLabels: {a: b}}, \
          template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}",
    )).unwrap();
    rest.until("/apis/apps/v1/namespaces/default/replicasets/web", "ready", |it| {
        it["status"]["readyReplicas"] == 3
    })
    .await;
    let seen = rest.list("/api/v1/pods?labelSelector=seen").await;
    assert_eq!(seen.len(), 3);
}
