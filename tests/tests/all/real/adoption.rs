//! `init`, `kubectl apply` and the operator, on installations of many kinds: nothing changes.

use std::fs;

use fastrand::Rng;
use reconvoy_tests::{NETWORK, tools};
use rstest::rstest;
use serde_json::{Value, json};

use super::installed::{AGENTS, CONFIG, Site, charts};
use crate::network::network;

/// Takes the cluster over, and gives it back.
async fn is_adopted_unchanged(site: &Site, story: &str) -> String {
    let (before, strategy) = (
        site.running().await,
        site.rest.get(AGENTS).await.unwrap()["spec"]["updateStrategy"].take(),
    );
    let described = site.init();
    let story = format!("{story}\n{described}");
    assert!(described.contains("\n  cilium:"), "{story}");
    site.apply(&described);
    let operator = site.operator();
    site.ready().await;
    Site::assert_same(&before, &site.running().await, &story);
    assert_eq!(site.rest.get(AGENTS).await.unwrap()["spec"]["updateStrategy"]["type"], "OnDelete");

    site.rest.delete(NETWORK, "Background").await;
    site.rest.until_gone(NETWORK).await;
    Site::assert_same(&before, &site.running().await, &story);
    assert_eq!(site.rest.get(AGENTS).await.unwrap()["spec"]["updateStrategy"], strategy, "{story}");
    assert_eq!(site.kubelets.take_ended(), [].into(), "{story}");
    assert!(!operator.output().contains("orbidden"), "{}", operator.output());
    described
}

/// Each group sets one thing in the ways that people do. A case takes one way from some groups.
fn ways(minor: u32) -> Vec<Vec<Value>> {
    let pools = |v4: Value, v6: Value| json!({"operator": {"clusterPoolIPv4PodCIDRList": v4, "clusterPoolIPv6PodCIDRList": v6}});
    let (v4, v6) =
        (json!(["198.51.100.0/24", "203.0.113.0/24"]), json!(["2001:DB8:0::1:0000/112"]));
    let mut endpoints = vec![
        json!({"k8sServiceHost": "API.Example.com", "k8sServicePort": "443"}),
        json!({"k8sServiceHost": "fd00::10", "k8sServicePort": 6443}),
        json!({"k8sServiceHost": "10.96.0.1", "k8sServicePort": 443}),
        json!({"k8sServiceHost": "localhost"}),
        json!({"extraEnv": [{"name": "KUBERNETES_SERVICE_HOST", "value": "192.0.2.10"}]}),
    ];
    endpoints.extend((minor >= 18).then(
        || json!({"k8s": {"apiServerURLs": "https://192.0.2.11:6443 https://192.0.2.12:6443"}}),
    ));
    vec![
        endpoints,
        vec![
            json!({"ipam": pools(v4.clone(), v6.clone())}),
            json!({"ipam": pools(v4.clone(), v6.clone()), "ipv6": {"enabled": true}}),
            json!({"ipam": pools(json!("10.0.0.0/8"), json!([]))}),
            json!({"ipam": {"mode": "kubernetes", "operator": {"clusterPoolIPv4PodCIDRList": v4}}}),
            json!({"ipam": {"mode": "kubernetes"}, "ipv6": {"enabled": true}}),
            json!({"ipam": {"operator": {"clusterPoolIPv4MaskSize": 26}}}),
        ],
        vec![
            json!({"kubeProxyReplacement": true}),
            json!({"kubeProxyReplacement": "true", "kubeProxyReplacementHealthzBindAddr": "[::]:10257", "nodePort": {"enableHealthCheck": false}}),
            json!({"kubeProxyReplacement": true, "l2announcements": {"enabled": true}, "bpf": {"masquerade": true}}),
            json!({"kubeProxyReplacement": false, "kubeProxyReplacementHealthzBindAddr": "0.0.0.0:10256"}),
        ],
        vec![
            json!({"rollOutCiliumPods": true, "operator": {"rollOutPods": true}, "envoy": {"rollOutPods": true}}),
        ],
        vec![
            json!({"updateStrategy": {"type": "OnDelete"}}),
            json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": "10%"}}}),
        ],
        vec![
            json!({"nodeSelector": {"kubernetes.io/os": null}}),
            json!({"operator": {"podDisruptionBudget": {"enabled": true, "minAvailable": 1, "maxUnavailable": null}}}),
        ],
        vec![
            json!({"extraConfig": {"on": "yes", "n": "010", "big": "1e3"}}),
            json!({"MTU": 1400, "bpf": {"mapDynamicSizeRatio": 0.005, "lbMapMax": 1_000_000}}),
        ],
        vec![
            json!({"resources": {"requests": {"cpu": "0.5", "memory": "1024Mi"}}}),
            json!({"podAnnotations": {"a.b/c": "null"}, "podLabels": {"y": "n"}}),
        ],
        vec![
            json!({"extraVolumes": [{"name": "roots", "configMap": {"name": "roots", "items": [{"key": "ca", "path": "ca"}]}}]}),
        ],
        vec![
            json!({"hubble": {"relay": {"enabled": true}, "ui": {"enabled": true}}}),
            json!({"hubble": {"enabled": false}}),
        ],
        vec![
            json!({"encryption": {"enabled": true, "type": "wireguard"}}),
            json!({"routingMode": "native", "ipv4NativeRoutingCIDR": "10.0.0.0/8"}),
        ],
        vec![
            json!({"waitForKubeProxy": true}),
            json!({"daemon": {"configSources": "config-map,cilium-node-config,node"}}),
        ],
        vec![json!({"authentication": {"enabled": true, "mutual": {"spire": {"enabled": true}}}})],
    ]
}

/// Unlike a merge patch, it keeps nulls.
fn overlay(values: &mut Value, more: &Value) {
    match more.as_object().filter(|_| values.is_object()) {
        Some(fields) => fields.iter().for_each(|(name, it)| overlay(&mut values[name], it)),
        None => *values = more.clone(),
    }
}

#[rstest]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn random_values_are_adopted_unchanged(#[values(0, 1, 2, 3, 4)] chart: usize) {
    let version = tools::CILIUM_VERSIONS[chart];
    for round in 0..crate::fuzz::factor() {
        let (mut rng, mut values) = (Rng::with_seed(round * 5 + chart as u64), json!({}));
        for group in ways(15 + chart as u32) {
            if rng.u8(..3) > 0 {
                overlay(&mut values, &group[rng.usize(..group.len())]);
            }
        }
        let replaces = values["kubeProxyReplacement"].to_string().contains("true");
        let site = Site::new(!replaces || rng.bool()).await;
        site.install(&tools::chart(version), &values, &[]);
        is_adopted_unchanged(&site, &format!("{version}, round {round}: {values}")).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn edits_by_hand_and_by_a_post_renderer_are_kept_and_a_spec_without_them_is_refused() {
    let site = Site::new(true).await;
    let label = r#"[{"op": "add", "path": "/spec/template/metadata/labels/team", "value": "net"}]"#;
    let flags = site.post_renderer(
        json!({"patches": [{"target": {"kind": "DaemonSet", "name": "cilium"}, "patch": label}]}),
    );
    let host = json!({"k8sServiceHostRef": {"name": "endpoint", "key": "host"}, "k8sServicePort": 443, "operator": {"rollOutPods": true}});
    site.install(&tools::chart("1.18.4"), &host, &flags);
    site.rest
        .merge(
            &format!("{CONFIG}?fieldManager=cilium"),
            json!({"data": {"enable-policy": "always", "novel": "1"}}),
        )
        .await;

    let bare = json!({"cilium": {"version": "1.18.4", "helm": {"chart": charts()}}});
    let (passed, plan) = site.plan(&network(bare).to_string());
    for named in [
        "data.enable-policy from cilium",
        "data.novel from cilium",
        "values.podLabels.team",
        "would be lost: k8sServiceHostRef.key",
    ] {
        assert!(!passed && plan.contains(named), "{named}: {plan}");
    }
    let (passed, plan) = site.plan(&is_adopted_unchanged(&site, "").await);
    assert!(
        passed && plan.contains("by its chart: none") && plan.contains("removals: none"),
        "{plan}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_chart_around_ciliums_is_left_alone_until_it_is_handed_over() {
    let site = Site::new(true).await;
    let own = site.plane.folder().join("own");
    fs::create_dir_all(own.join("charts")).unwrap();
    fs::copy(tools::chart("1.18.4"), own.join("charts/cilium-1.18.4.tgz")).unwrap();
    let card = json!({"apiVersion": "v2", "name": "cilium", "version": "1.18.4", "dependencies": [{"name": "cilium", "version": "1.18.4"}]});
    fs::write(own.join("Chart.yaml"), card.to_string()).unwrap();
    fs::write(own.join("values.yaml"), "cilium: {MTU: 1400}").unwrap();
    site.install(&own, &json!({}), &[]);
    let (before, described) = (site.running().await, site.init());
    assert!(
        described.contains("wraps or forks") && !described.contains("\n  cilium:"),
        "{described}"
    );

    let with = |values| with_values("1.18.4", values);
    site.apply(&with(json!({})));
    let _operator = site.operator();
    assert!(site.cilium_is("Refused").await.contains("data.mtu from helm"));
    site.apply(&with(json!({"MTU": 1400})));
    let refusal = site.cilium_is("Refused").await;
    assert!(refusal.ends_with("which is not Cilium's own"), "{refusal}");
    site.consent(&refusal).await;
    site.ready().await;
    Site::assert_same(&before, &site.running().await, "");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn another_tools_cilium_is_named_and_can_be_handed_over() {
    let site = Site::new(true).await;
    let mut template = site.plane.command("helm");
    template
        .args([
            "template",
            "cilium",
            "-n",
            "kube-system",
            "--kube-version",
            "1.34.3",
            "--set",
            "extraEnv[0].name=A",
        ])
        .arg(tools::chart("1.19.4"));
    tools::feed(
        site.plane.command("kubectl").args([
            "apply",
            "--server-side",
            "--field-manager=argocd-controller",
            "-f",
            "-",
        ]),
        &tools::run(&mut template),
    );
    let (before, described) = (site.running().await, site.init());
    assert!(
        described.contains("Argo CD manages it") && !described.contains("\n  cilium:"),
        "{described}"
    );

    let with = |values| with_values("1.19.4", values);
    assert!(site.plan(&with(json!({}))).1.contains("env[A].name from argocd-controller"));
    site.apply(&with(json!({"extraEnv": [{"name": "A"}]})));
    let _operator = site.operator();
    site.consent(&site.cilium_is("Refused").await).await;
    site.ready().await;
    Site::assert_same(&before, &site.running().await, "");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn flux_is_found_by_its_labels_and_its_record_is_the_one_that_counts() {
    let site = Site::new(true).await;
    let record = "secret/sh.helm.release.v1.cilium.v1";
    let take = || {
        let mut secret: Value =
            tools::run(&mut site.kubectl(&format!("get {record} -o json"))).parse().unwrap();
        tools::run(&mut site.kubectl(&format!("delete {record}")));
        secret["metadata"] = json!({"name": secret["metadata"]["name"], "namespace": "kube-system", "labels": secret["metadata"]["labels"]});
        secret
    };
    site.install(&tools::chart("1.18.4"), &json!({}), &[]);
    let bootstrap = take();
    let pairs = json!({"helm.toolkit.fluxcd.io/name": "cilium", "helm.toolkit.fluxcd.io/namespace": "default"});
    site.install(
        &tools::chart("1.18.4"),
        &json!({"MTU": 1400, "tls": {"ca": {"key": "", "cert": ""}}}),
        &site.post_renderer(json!({"labels": [{"pairs": pairs}]})),
    );
    let mut current = take();
    current["metadata"]["namespace"] = json!("default");
    site.plane.apply(&format!("{bootstrap}\n---\n{current}"));
    let (before, described) = (site.running().await, site.init());
    assert!(
        described.contains("Flux's HelmRelease default/cilium") && described.contains("MTU: 1400"),
        "{described}"
    );

    site.apply(
        &network(json!({"cilium": {"version": "1.18.4", "helm": {"chart": charts()}}})).to_string(),
    );
    let _operator = site.operator();
    assert!(
        site.cilium_is("Refused").await.contains("Flux's HelmRelease default/cilium manages it")
    );
    site.apply(&described);
    site.cilium_is("Handed").await;
    let handed = site
        .rest
        .get("/api/v1/namespaces/default/configmaps/reconvoy-cilium-values")
        .await
        .unwrap();
    assert!(!handed.to_string().contains("podAnnotations"), "{handed}");
    Site::assert_same(&before, &site.running().await, "");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn plan_shows_what_the_real_chart_changes_or_refuses() {
    let site = Site::new(true).await;
    site.install(&tools::chart("1.18.4"), &json!({"operator": {"replicas": 1}}), &[]);
    let ending = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ending"}});
    let mut held = crate::proxy::workload("Deployment", "web", Value::Null);
    json_patch::merge(
        &mut held,
        &json!({"metadata": {"namespace": "ending", "finalizers": ["example.com/hold"]}}),
    );
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "more", "namespace": "kube-system"}, "stringData": {"values.yaml": "extraEnv: [{name: PLAIN, value: hunter2}]"}});
    [ending, held, secret].iter().for_each(|it| site.plane.apply(&it.to_string()));
    site.rest.delete("/api/v1/namespaces/ending", "Background").await;

    let plan = |values: Value| {
        let cilium = json!({"version": "1.18.4", "helm": {"chart": charts()}, "values": values, "valuesSecretRef": {"name": "more"}});
        site.plan(&network(json!({"cilium": cilium})).to_string())
    };
    let (passed, shown) =
        plan(json!({"MTU": 1400, "operator": {"replicas": 1}, "debug": {"enabled": true}}));
    for line in [
        r#"+ data.mtu: "1400""#,
        r#"~ data.debug: "false" -> "true""#,
        "~ DaemonSet kube-system/cilium, whose pods restart",
        "env[PLAIN].value",
    ] {
        assert!(passed && shown.contains(line) && !shown.contains("hunter2"), "{line}: {shown}");
    }
    let (passed, shown) = plan(json!({"operator": {"replicas": "two"}}));
    assert!(!passed && shown.contains("/operator/replicas"), "{shown}");
}

fn with_values(version: &str, values: Value) -> String {
    network(json!({"cilium": {"version": version, "helm": {"chart": charts()}, "values": values}}))
        .to_string()
}
