//! Other writers beside the operator, under the admission policy that `manifests` installs.

use std::{fs, time::Duration};

use reconvoy_tests::{NETWORK, eventually, tools};
use serde_json::{Value, json};

use super::installed::{AGENTS, CONFIG, Site};

const REVISIONS: &str = "/api/v1/namespaces/kube-system/secrets?labelSelector=owner%3Dhelm";

/// What the server says to a command; empty if it succeeds.
fn complaint(site: &Site, arguments: &str) -> String {
    let output = site.kubectl(&format!("{arguments} --dry-run=server")).output().unwrap();
    if output.status.success() {
        String::new()
    } else {
        String::from_utf8_lossy(&output.stderr).into()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn other_writers_are_refused_until_the_policy_is_lifted_and_then_named() {
    let (site, chart) = (Site::new(true).await, tools::chart("1.18.4"));
    let first = json!({"MTU": 1400});
    site.install(&chart, &first, &[]);
    site.apply(&site.init());
    let operator = site.operator();
    let handover = json!({"apiServer": {"host": "192.0.2.10"}, "kubeProxy": {"enabled": false}, "rollout": {"soak": "1s", "drain": false}});
    site.rest.merge(NETWORK, json!({"spec": handover})).await;
    site.ready().await;
    let debug = r#"patch configmap cilium-config -p {"data":{"debug":"true"}}"#;
    eventually("the policy is in force", async || {
        Some(complaint(&site, debug)).filter(|it| !it.is_empty())
    })
    .await;

    let (before, revisions) = (site.running().await, site.rest.list(REVISIONS).await);
    for (values, flags) in
        [(json!({"MTU": 1300}), ["--reuse-values"]), (first, ["--force-conflicts"])]
    {
        let output = site.pipeline(&chart, &values, &flags);
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("spec.cilium.values"),
            "{output:?}"
        );
    }
    assert!(
        !site
            .plane
            .command("helm")
            .args(["uninstall", "cilium", "-n", "kube-system"])
            .output()
            .unwrap()
            .status
            .success()
    );
    Site::assert_same(&before, &site.running().await, "");
    assert_eq!(site.rest.list(REVISIONS).await, revisions);
    assert!(
        site.rest.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/cilium").await.is_some()
    );
    for (command, place) in [
        (debug, "spec.cilium.values"),
        (
            r#"patch configmap cilium-config -p {"data":{"kube-proxy-replacement":"false"}}"#,
            "spec.kubeProxy.enabled",
        ),
        (
            r#"patch configmap cilium-config -p {"data":{"enable-health-check-nodeport":"false"}}"#,
            "spec.cilium.nodePortHealthCheck",
        ),
        ("set image daemonset/cilium cilium-agent=other", "spec.cilium.version"),
        (
            r#"patch daemonset cilium -p {"spec":{"updateStrategy":{"type":"RollingUpdate"}}}"#,
            "spec.rollout",
        ),
        ("delete daemonset cilium", "spec.cilium"),
        (
            r#"patch daemonset kube-proxy -p {"spec":{"template":{"spec":{"affinity":null}}}}"#,
            "spec.kubeProxy.enabled",
        ),
        (
            r#"patch configmap kube-proxy -p {"data":{"config.conf":"mode:\u0020ipvs"}}"#,
            "spec.kubeProxy.mode",
        ),
        ("label node node-1 reconvoy.dev/cilium-profile=off", "spec.kubeProxy.enabled"),
    ] {
        let complaint = complaint(&site, command);
        assert!(
            complaint.contains(place) && complaint.contains("lifts this"),
            "{command}: {complaint}"
        );
    }
    for command in [
        "label node node-1 team=net",
        "annotate deployment cilium-operator team=net",
        "create secret generic sh.helm.release.v1.other.v1",
        "set image daemonset/kube-proxy kube-proxy=newer",
        r#"patch daemonset cilium -p {"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"now"}}}}}"#,
        &format!(
            "{debug} --as system:serviceaccount:kube-system:cilium-operator --as-group system:masters"
        ),
        "delete daemonset cilium --as system:serviceaccount:kube-system:generic-garbage-collector",
    ] {
        assert_eq!(complaint(&site, command), "", "{command}");
    }

    // Flux is let through only where the spec says that it delivers.
    let by_flux = format!("{debug} --field-manager helm-controller");
    assert!(operator.terminate().await.success());
    assert_ne!(complaint(&site, &by_flux), "");
    site.rest.merge(NETWORK, json!({"spec": {"cilium": {"configMap": {"name": "values"}}}})).await;
    eventually("Flux may write", async || complaint(&site, &by_flux).is_empty().then_some(()))
        .await;
    assert_ne!(complaint(&site, debug), "");
    site.rest.merge(NETWORK, json!({"spec": {"cilium": {"configMap": null}}})).await;

    tools::run(&mut site.kubectl("delete validatingadmissionpolicybinding reconvoy"));
    eventually("the policy is lifted", async || complaint(&site, debug).is_empty().then_some(()))
        .await;
    assert!(site.pipeline(&chart, &json!({"MTU": 1300}), &["--reuse-values"]).status.success());
    let _operator = site.operator();
    assert!(site.cilium_is("Drifted").await.contains("data.mtu from helm"));
    let is_told = async || {
        json!(site.rest.list("/api/v1/events").await)
            .to_string()
            .contains("data.mtu from helm")
            .then_some(())
    };
    eventually("an Event tells of it", is_told).await;
    site.rest.merge(NETWORK, json!({"spec": {"cilium": {"values": {"MTU": 1300}}}})).await;
    site.ready().await;
    assert_eq!(site.rest.get(CONFIG).await.unwrap()["data"]["mtu"], "1300");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn values_leave_a_release_that_another_tool_made_and_a_float_makes_one_revision() {
    let site = Site::new(true).await;
    site.install(
        &tools::chart("1.18.4"),
        &json!({"MTU": 1400, "extraEnv": [{"name": "A", "value": "1"}]}),
        &[],
    );
    for path in [CONFIG, AGENTS] {
        let mut entries = site.rest.get(path).await.unwrap()["metadata"]["managedFields"].take();
        entries
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|it| it["manager"] == "helm")
            .for_each(|it| it["manager"] = json!("cilium"));
        site.rest.merge(path, json!({"metadata": {"managedFields": entries}})).await;
    }
    site.apply(&site.init());
    let operator = site.operator();
    site.ready().await;

    let envoy = async || site.rest.running("cilium-envoy").await[0]["metadata"]["uid"].take();
    let (old_envoy, text) = (
        envoy().await,
        "{k8sClientRateLimit: {qps: 10.0}, envoy: {idleTimeoutDurationSeconds: 99}}",
    );
    site.plane.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "more", "namespace": "kube-system"}, "stringData": {"values.yaml": text}}).to_string());
    site.rest.merge(NETWORK, json!({"spec": {"cilium": {"values": null, "valuesSecretRef": {"name": "more"}}, "rollout": {"soak": "1s"}}})).await;
    site.ready().await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let (config, agents) =
        (site.rest.get(CONFIG).await.unwrap(), site.rest.get(AGENTS).await.unwrap());
    assert_eq!(
        (&config["data"]["mtu"], &config["data"]["k8s-client-qps"]),
        (&Value::Null, &json!("10"))
    );
    assert!(!agents["spec"].to_string().contains(r#""name":"A""#));
    assert_eq!(site.rest.list(REVISIONS).await.len(), 3);
    assert_ne!(envoy().await, old_envoy, "Envoy reads its bootstrap only when it starts");
    assert!(operator.terminate().await.success());
}

/// As process 1, it inherits whatever a Helm run leaves behind.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_operator_leaves_no_zombies_and_allows_only_ciliums_charts() {
    let site = Site::new(true).await;
    site.install(&tools::chart("1.18.4"), &json!({}), &[]);
    site.apply(&site.init());
    let mut command = tools::confined("unshare", &site.plane.kubeconfig("reconvoy"));
    command
        .args(["--user", "--map-root-user", "--pid", "--kill-child"])
        .arg(tools::built("reconvoy"));
    command
        .args(["operator", "--tls-server-name", "kubernetes.default.svc", "--helm"])
        .arg(tools::program("helm"));
    let unshare = reconvoy_tests::Running::start(&command, &site.plane.folder().join("first.log"));
    assert!(site.cilium_is("ChartNotAllowed").await.contains("allows only oci://quay.io/cilium"));
    let children = |id: &str| fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
    let operator = children(&unshare.id().to_string());
    eventually("every child has been waited for", async || {
        children(operator.trim()).is_empty().then_some(())
    })
    .await;
}
