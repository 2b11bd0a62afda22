//! What an embedder gets besides the sub-reconciler.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::core::Expression;
use reconvoy::{Env, Graph, Operator, Outcome, Source};
use reconvoy_reconcilers::proxy_env::{ProxyEnv, ProxySettings};
use serde_json::{Value, json};

use super::{DEPLOYMENTS, Lab, OPT_IN, PROXY, env, wait, workload};

fn settings(url: &str) -> ProxySettings {
    ProxySettings::builder().https_proxy(url).upper_case_only().build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn two_injectors_leave_each_others_entries_alone() {
    let mut manifest = workload("Deployment", "web", Value::Null);
    manifest["metadata"] = json!({"name": "web", "labels": {"managed": "yes"}, "annotations": {"example.com/inject": "sidecar"}});
    let lab = Lab::new(json!({"httpsProxy": PROXY}), &[manifest]).await;
    let injector = ProxyEnv::new("example.com/proxy")
        .annotations(["example.com/inject"])
        .selector(Expression::Exists("managed".into()));
    let mut graph = Graph::builder();
    let source = graph
        .add("source", (), |(), _, _| async { Ok((Outcome::ready(), settings("http://second"))) })
        .output();
    graph.nest("proxy", |graph| injector.add_to(graph, &source).output());
    let graph = graph
        .primaries(Source::<Namespace>::all().only("default"))
        .without_conditions()
        .build()
        .unwrap();
    tokio::spawn(
        Operator::new(Env::new(lab.cluster.client())).add(graph).run(std::future::pending()),
    );
    wait(5).await;
    let both = lab.get("web").await;
    assert_eq!((env(&both, 0).len(), env(&both, 1)), (4, vec!["HTTPS_PROXY=http://second".into()]));

    lab.rest.merge(&format!("{DEPLOYMENTS}/web"), json!({"metadata": {"labels": null}})).await;
    wait(5).await;
    let one = lab.get("web").await;
    assert_eq!((env(&one, 0), env(&one, 1)), (env(&both, 0), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_manifest_that_was_injected_needs_no_write_and_still_follows_changes() {
    let (injector, mut manifest) =
        (ProxyEnv::new("reconvoy.dev/proxy-env"), workload("Deployment", "web", Value::Null));
    let inject = |manifest: &mut Value| {
        injector.inject(manifest, &settings(PROXY), &BTreeMap::new()).unwrap()
    };
    assert!(inject(&mut manifest) && !inject(&mut manifest));
    let lab = Lab::new(
        json!({"httpsProxy": PROXY, "upperCaseOnly": true, "noProxyOmit": [super::BASE]}),
        &[manifest],
    )
    .await;
    assert_eq!(lab.get("web").await["metadata"]["generation"], 1);
    lab.set(json!({"httpsProxy": "http://next"})).await;
    assert_eq!(env(&lab.get("web").await, 0), ["HTTPS_PROXY=http://next"]);
}

#[test]
fn a_manifest_is_annotated_unless_it_already_is() {
    let (injector, mut manifest) =
        (ProxyEnv::new("example.com/proxy"), workload("DaemonSet", "web", Value::Null));
    assert!(!injector.annotate(&mut manifest, &["sidecar"]).unwrap());
    manifest["spec"]["template"]["metadata"]["annotations"].take();
    assert!(!injector.annotate(&mut manifest, &["manager"]).unwrap());
    assert!(injector.annotate(&mut manifest, &["manager", "sidecar"]).unwrap());
    assert_eq!(manifest["spec"]["template"]["metadata"]["annotations"], json!({OPT_IN: "sidecar"}));
    assert!(injector.annotate(&mut json!({"kind": "Deployment"}), &["a"]).is_err());
}
