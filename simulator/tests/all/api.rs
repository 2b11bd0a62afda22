//! What the recorded cases do not reach: CRD versions, webhooks, watch features and bad input.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{
    Api,
    api::{DeleteParams, PartialObjectMeta},
    discovery::Discovery,
    runtime::watcher,
};
use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};
use reconvoy_sim::{Cluster, Webhooks};
use serde_json::{Value, json};

use crate::send;

const JSON: &str = "application/json";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn call(cluster: &Cluster, method: &str, path: &str, body: Value) -> (u16, Value) {
    let media = if method == "PATCH" { "application/merge-patch+json" } else { JSON };
    let (code, text) = send(&cluster.client(), method, path, media, body.to_string().into()).await;
    (code, serde_json::from_str(&text).unwrap())
}

pub(crate) fn crd(versions: &[(&str, bool, Value)], conversion: &str) -> String {
    let version = |(name, storage, spec): &(&str, bool, Value)| json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}});
    let webhook = (conversion == "Webhook").then(|| json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}}));
    let spec = json!({
        "group": "example.com", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": versions.iter().map(version).collect::<Value>(), "conversion": {"strategy": conversion, "webhook": webhook},
    });
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"}, "spec": spec}).to_string()
}

fn numbers(names: &[&str]) -> Value {
    json!({"type": "object", "properties": names.iter().map(|name| (*name, json!({"type": "integer"}))).collect::<Value>()})
}

fn widget(version: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("example.com/{version}"), "kind": "Widget", "metadata": {"name": "a"}, "spec": spec})
}

#[tokio::test]
async fn a_field_that_the_storage_version_lacks_is_lost_until_storage_moves_on() {
    let (cluster, path) = (Cluster::new(), "/apis/example.com/v2/widgets");
    let versions = |v2_stores: bool| {
        crd(
            &[("v1", !v2_stores, numbers(&["old"])), ("v2", v2_stores, numbers(&["old", "new"]))],
            "None",
        )
    };
    cluster.load(&versions(false)).unwrap();
    assert_eq!(
        call(&cluster, "POST", path, widget("v2", json!({"old": 1, "new": 2}))).await.1["spec"],
        json!({"old": 1})
    );
    cluster.load(&versions(true)).unwrap();
    assert_eq!(
        call(&cluster, "PATCH", &format!("{path}/a"), json!({"spec": {"new": 2}})).await.1["spec"]
            ["new"],
        2
    );
    let dropped = cluster.load(&crd(&[("v2", true, numbers(&["old"]))], "None")).unwrap_err();
    assert!(dropped.to_string().contains("status.storedVersions[0]"), "{dropped}");
}

#[tokio::test]
async fn schemas_default_on_read_and_rules_refuse() {
    let (cluster, path) = (Cluster::new(), "/apis/example.com/v1/widgets");
    cluster.load(&crd(&[("v1", true, numbers(&["low"]))], "None")).unwrap();
    call(&cluster, "POST", path, widget("v1", json!({"low": 1}))).await;
    let mut stricter = numbers(&["low", "high"]);
    stricter["properties"]["high"]["default"] = json!(9);
    stricter["x-kubernetes-validations"] =
        json!([{"rule": "self.low <= self.high", "message": "low is above high"}]);
    cluster.load(&crd(&[("v1", true, stricter)], "None")).unwrap();
    assert_eq!(call(&cluster, "GET", &format!("{path}/a"), Value::Null).await.1["spec"]["high"], 9);
    for (spec, complaint) in [
        (json!({"low": 10}), "low is above high"),
        (json!({"low": "x"}), "must be of type integer"),
    ] {
        let (code, status) =
            call(&cluster, "PATCH", &format!("{path}/a"), json!({"spec": spec})).await;
        assert!(code == 422 && status["message"].as_str().unwrap().contains(complaint), "{status}");
    }
}

#[tokio::test]
async fn webhooks_convert_mutate_and_refuse() {
    let webhooks = Webhooks::new()
        .convert("widgets.example.com", |mut object, to| {
            let spec = &object["spec"];
            object["spec"] = if to.ends_with("v1") {
                json!({"seconds": spec["minutes"].as_i64().unwrap() * 60})
            } else {
                json!({"minutes": spec["seconds"].as_i64().unwrap() / 60})
            };
            Ok(object)
        })
        .mutate("widgets.example.com", |_, object| {
            object["metadata"]["labels"] = json!({"seen": "yes"});
            Ok(())
        })
        .validate("widgets.example.com", |request| {
            request.object.map(drop).ok_or("widgets stay".into())
        });
    let cluster = Cluster::builder().webhooks(webhooks).start();
    cluster
        .load(&crd(
            &[("v1", true, numbers(&["seconds"])), ("v2", false, numbers(&["minutes"]))],
            "Webhook",
        ))
        .unwrap();
    assert_eq!(
        call(&cluster, "POST", "/apis/example.com/v2/widgets", widget("v2", json!({"minutes": 2})))
            .await
            .0,
        201
    );
    let (_, stored) = call(&cluster, "GET", "/apis/example.com/v1/widgets/a", Value::Null).await;
    assert_eq!(
        (&stored["spec"], &stored["metadata"]["labels"]),
        (&json!({"seconds": 120}), &json!({"seen": "yes"}))
    );
    let (code, status) =
        call(&cluster, "DELETE", "/apis/example.com/v1/widgets/a", json!({})).await;
    assert!(
        code == 400 && status["message"].as_str().unwrap().ends_with("widgets stay"),
        "{status}"
    );
}

#[tokio::test(start_paused = true)]
async fn watches_stream_lists_send_bookmarks_and_expire_in_the_stream() {
    let cluster = Cluster::new();
    cluster
        .load("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {hidden: x}}")
        .unwrap();
    let api = Api::<PartialObjectMeta<ConfigMap>>::default_namespaced(cluster.client());
    let events: Vec<_> = watcher(api, watcher::Config::default().streaming_lists())
        .take(3)
        .try_collect()
        .await
        .unwrap();
    assert!(
        matches!(
            events[..],
            [watcher::Event::Init, watcher::Event::InitApply(_), watcher::Event::InitDone]
        ),
        "{events:?}"
    );

    let watch = async |query: &str| {
        send(
            &cluster.client(),
            "GET",
            &format!("{MAPS}?watch=true&timeoutSeconds=90&{query}"),
            JSON,
            Vec::new(),
        )
        .await
    };
    assert_eq!(watch("allowWatchBookmarks=true").await.1.matches("BOOKMARK").count(), 2);
    for count in 0..150 {
        call(&cluster, "PATCH", &format!("{MAPS}/a"), json!({"data": {"n": count.to_string()}}))
            .await;
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
    let (code, text) = watch("resourceVersion=5").await;
    assert!(
        code == 200 && text.starts_with(r#"{"type":"ERROR""#) && text.contains("410"),
        "{text}"
    );
}

#[rstest::rstest]
#[case::many_changes(1500, 1)]
#[case::large_changes(40, 500_000)]
#[tokio::test(start_paused = true)]
async fn a_watch_that_falls_behind_is_ended_and_one_that_keeps_up_is_not(
    #[case] changes: usize,
    #[case] bytes: usize,
) {
    let cluster = Cluster::new();
    cluster.load("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}").unwrap();
    let watch = async || {
        let request = http::Request::get(format!("{MAPS}?watch=true&timeoutSeconds=100"));
        cluster.client().send(request.body(Vec::new().into()).unwrap()).await.unwrap().into_body()
    };
    let lines = |body: kube::client::Body| async {
        body.collect_bytes().await.unwrap().iter().filter(|it| **it == b'\n').count()
    };
    let (stalled, reading) = (watch().await, tokio::spawn(lines(watch().await)));
    for count in 0..changes {
        let patch = json!({"data": {"n": count.to_string(), "filler": "a".repeat(bytes)}});
        cluster.with(|world| {
            let map = world.get("configmaps", "default", "a").cloned().unwrap();
            world.write_as("test").merge(&map, patch).unwrap()
        });
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(reading.await.unwrap(), changes + 1);
    assert!((changes / 2..changes).contains(&lines(stalled).await));
}

#[tokio::test]
async fn both_forms_of_discovery_list_a_new_crd() {
    let cluster = Cluster::new();
    cluster
        .load(&crd(&[("v1beta1", false, numbers(&[])), ("v1", true, numbers(&[]))], "None"))
        .unwrap();
    for found in [
        Discovery::new(cluster.client()).run().await,
        Discovery::new(cluster.client()).run_aggregated().await,
    ] {
        assert_eq!(
            found
                .unwrap()
                .get("example.com")
                .unwrap()
                .recommended_kind("Widget")
                .unwrap()
                .0
                .version,
            "v1"
        );
    }
}

#[tokio::test]
async fn a_bound_pod_goes_only_when_its_kubelet_says_so() {
    let cluster = Cluster::new();
    cluster.load("{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {nodeName: far, containers: [{name: a, image: a}]}}").unwrap();
    let pods = Api::<Pod>::default_namespaced(cluster.client());
    pods.delete("a", &DeleteParams::default()).await.unwrap();
    assert_eq!(pods.get("a").await.unwrap().metadata.deletion_grace_period_seconds, Some(30));
    pods.delete("a", &DeleteParams::default().grace_period(0)).await.unwrap();
    assert!(pods.get_opt("a").await.unwrap().is_none());
}

#[tokio::test]
async fn bad_requests_get_the_right_status() {
    let client = reconvoy_sim::client();
    let aggregated = br#"{"metadata": {"name": "v1.a.b"}, "spec": {"group": "a.b", "version": "v1",
        "groupPriorityMinimum": 1, "versionPriority": 1, "service": {"namespace": "a", "name": "a"}}}"#;
    for (path, media, body, expected) in [
        (MAPS, JSON, b"{".to_vec(), (400, "not valid JSON")),
        (MAPS, JSON, vec![b'['; 100_000], (400, "recursion limit")),
        (MAPS, "application/yaml", vec![b'['; 100_000], (400, "YAML")),
        (MAPS, JSON, vec![b' '; 3 * 1024 * 1024 + 1], (413, "too large")),
        (MAPS, JSON, br#"{"metadata": {"name": "A_"}}"#.to_vec(), (422, "RFC 1123")),
        (MAPS, JSON, br#"{"metadata": {"name": "a"}, "data": {"n": 1}}"#.to_vec(), (400, "data.n")),
        (MAPS, "text/plain", Vec::new(), (415, "text/plain")),
        (
            "/api/v1/namespaces/default/pods/a/exec",
            JSON,
            Vec::new(),
            (501, "does not model pods/exec"),
        ),
        (
            "/apis/apiregistration.k8s.io/v1/apiservices",
            JSON,
            aggregated.into(),
            (501, "does not model aggregated"),
        ),
        (
            MAPS,
            "application/vnd.kubernetes.protobuf",
            b"k8s\0\x0a\xff\xff".into(),
            (400, "not valid Kubernetes protobuf"),
        ),
    ] {
        let (code, text) = send(&client, "POST", path, media, body).await;
        assert!(code == expected.0 && text.contains(expected.1), "{expected:?}: {code} {text}");
    }
}

#[test]
fn json_of_any_shape_gets_a_reply() {
    let names = vec![
        "metadata",
        "name",
        "spec",
        "status",
        "template",
        "containers",
        "labels",
        "$patch",
        "op",
        "path",
        "replicas",
        "versions",
    ];
    let leaf = prop_oneof![
        Just(json!(null)),
        any::<i64>().prop_map(Value::from),
        prop::sample::select(vec!["a", "", "delete", "add", "/spec"]).prop_map(Value::from)
    ];
    let any_json = leaf.prop_recursive(5, 40, 4, move |inner| {
        let field = (prop::sample::select(names.clone()), inner.clone());
        prop_oneof![1 => prop::collection::vec(inner, 0..3).prop_map(Value::from), 3 => prop::collection::vec(field, 0..4).prop_map(Value::from_iter)]
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let cluster = runtime.block_on(async { Cluster::builder().controllers().start() });
    let template = "{metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}";
    cluster.load(&format!("{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: a}}, spec: {{selector: {{matchLabels: {{a: b}}}}, template: {template}}}}}")).unwrap();
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let outcome = TestRunner::new(config).run(&any_json, |mut body| {
        if body.is_object() {
            (body["apiVersion"], body["kind"]) = (json!("apps/v1"), json!("DaemonSet"));
        }
        for media in [
            "json",
            "json-patch+json",
            "merge-patch+json",
            "strategic-merge-patch+json",
            "apply-patch+yaml",
        ] {
            let (method, path) = (
                if media == "json" { "PUT" } else { "PATCH" },
                "/apis/apps/v1/namespaces/default/daemonsets/a?fieldManager=m",
            );
            let (_, text) = runtime.block_on(async {
                send(
                    &cluster.client(),
                    method,
                    path,
                    &format!("application/{media}"),
                    body.to_string().into(),
                )
                .await
            });
            prop_assert!(
                serde_json::from_str::<Value>(&text).is_ok_and(|reply| reply["kind"].is_string())
            );
        }
        Ok(())
    });
    outcome.unwrap();
}
