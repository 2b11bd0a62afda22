//! Each network invariant trips on a wrong way of doing the handover.

use reconvoy_scenarios::{catalog, render_chart};
use reconvoy_sim::Step;
use serde_json::{Value, json};

/// Applies some of the chart's objects, with a direct API endpoint.
fn helm(version: &str, wanted: impl Fn(&Value) -> bool) -> Step {
    let objects =
        render_chart(version, &json!({"k8sServiceHost": "192.0.2.10", "operator": {"replicas": 1}, "ipam": {"operator": {"clusterPoolIPv4PodCIDRList": "10.244.0.0/16"}}})).into_iter().filter(wanted);
    Step::apply(objects.map(|object| format!("{object}\n---\n")).collect::<String>())
}

fn configure(data: &str) -> Step {
    Step::patch(format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: cilium-config, namespace: kube-system}}, data: {data}}}"
    ))
}

fn overlap() -> Step {
    configure("{kube-proxy-replacement: 'true', enable-health-check-nodeport: 'false'}")
}

fn remove_kube_proxy() -> Step {
    Step::delete(
        "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-proxy, namespace: kube-system}}",
    )
}

#[track_caller]
fn trips(invariant: &str, nodes: usize, steps: impl IntoIterator<Item = Step>) {
    let file = format!(
        "{{version: 1, name: wrong, cluster: {{nodes: {nodes}, with: [kubeadm, cilium-1.17, cluster-network]}}, processes: []}}"
    );
    let sim = catalog().parse(&file).unwrap().faults([]).seeds(1);
    let report = (1..)
        .zip(steps)
        .fold(sim, |sim, (minute, step)| sim.at(&*format!("{minute}m"), step))
        .run();
    assert_eq!(
        report.failures().first().map(|it| &*it.violation.invariant),
        Some(invariant),
        "{report}"
    );
}

#[test]
fn removing_kube_proxy_too_early() {
    let is_daemon = |object: &Value| object["kind"] == "DaemonSet";
    trips("reboot-safety", 1, [remove_kube_proxy()]);
    trips("reboot-safety", 1, [overlap(), remove_kube_proxy()]);
    trips("bootstrap", 1, [helm("1.17.12", is_daemon), overlap(), remove_kube_proxy()]);
    trips("coverage", 1, [helm("1.17.12", |_| true), overlap(), remove_kube_proxy()]);
}

#[test]
fn leaving_a_node_with_nothing_but_leftover_rules() {
    let volumes = "[{name: lost, configMap: {name: lost}}]";
    let never_starts = format!(
        "{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: kube-proxy, namespace: kube-system}}, spec: {{template: {{spec: {{volumes: {volumes}, containers: [{{name: kube-proxy, image: 'kube-proxy:v1.34.3'}}]}}}}}}}}"
    );
    trips("coverage", 1, [Step::patch(never_starts)]);
}

#[test]
fn acting_beside_kube_proxy() {
    trips("ports", 1, [configure("{kube-proxy-replacement: 'true'}")]);
    let container = "{name: a, image: 'kube-proxy:1', command: [kube-proxy, --cleanup]}";
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{nodeName: node-1, containers: [{container}]}}}}"
    );
    trips("clean-up", 1, [Step::apply(pod)]);
}

#[test]
fn moving_too_fast_or_not_at_all() {
    trips("budget", 3, [helm("1.18.4", |_| true)]);
    trips("versions", 1, [helm("1.19.4", |_| true)]);
    let network = "{apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, metadata: {name: cluster}, spec: {kubeProxy: {enabled: false}, cilium: {external: true}}}";
    trips("converges", 1, [Step::apply(network)]);
}

/// Runs a process that sends these requests in place of the operator.
#[track_caller]
fn injector_trips(invariant: &str, writes: &'static [(&str, &str)]) {
    let file = catalog()
        .source("proxy-rotation")
        .unwrap()
        .replace("  - {name: operator, runs: reconvoy-webhook, serviceAccount: kube-system/reconvoy, replicas: 2}", "  []")
.replace(" webhook,", "")
.replace("write: Admission", "write: Patch")
        .replace("when: {apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, status: {workloads: {Queued: 1}}}", "when: now");
    let sim =
        catalog().parse(&file).unwrap().seeds(0).process("wrong", move |process| async move {
            let rest = reconvoy_tests::Rest(process.client());
            for (path, body) in writes {
                let (method, path) = path.split_once(' ').unwrap();
                let media = if method == "PATCH" { "strategic-merge-patch+json" } else { "json" };
                let (code, reply) =
                    rest.send(method, path, media, &serde_saphyr::from_str(body).unwrap()).await;
                assert!(code < 300, "{reply}");
                tokio::time::sleep(std::time::Duration::from_millis(if path.ends_with("logs") {
                    20_000
                } else {
                    1
                }))
                .await;
            }
            std::future::pending::<()>().await
        });
    let report = sim.run();
    assert_eq!(
        report.failures().first().map(|it| &*it.violation.invariant),
        Some(invariant),
        "{report}"
    );
}

#[test]
fn injecting_carelessly() {
    const WEB: &str = "PATCH /apis/apps/v1/namespaces/trusted/deployments/web";
    const LOGS: &str = "PATCH /apis/apps/v1/namespaces/default/daemonsets/logs";
    const SET: &str =
        "spec: {template: {spec: {containers: [{name: app, env: [{name: URL, value: a}]}]}}}";
    const ADD: &str =
        "spec: {template: {spec: {containers: [{name: app, env: [{name: B, value: b}]}]}}}";
    const COPY: (&str, &str) = (
        "POST /api/v1/namespaces/default/secrets",
        "{metadata: {name: proxy-a}, stringData: {a: b}}",
    );
    const MOUNT: &str =
        "spec: {template: {spec: {volumes: [{name: a, secret: {secretName: proxy-a}}]}}}";
    injector_trips(
        "opt-in",
        &[("PATCH /apis/apps/v1/namespaces/default/deployments/bystander", ADD)],
    );
    injector_trips("own-entries", &[(WEB, SET)]);
    injector_trips("one-restart", &[(WEB, "spec: {template: {metadata: {annotations: {a: b}}}}")]);
    injector_trips("one-restart", &[(LOGS, ADD), (LOGS, SET)]);
    injector_trips("workload-budget", &[(WEB, ADD), (LOGS, ADD)]);
    injector_trips(
        "secrecy",
        &[(COPY.0, "{metadata: {name: a}, stringData: {a: first-pa$$word}}")],
    );
    injector_trips(
        "copies",
        &[COPY, (LOGS, MOUNT), ("DELETE /api/v1/namespaces/default/secrets/proxy-a", "{}")],
    );
    // The first write only lets the pod become Ready.
    injector_trips(
        "ready-pods",
        &[(LOGS, "{}"), ("DELETE /api/v1/namespaces/trusted/pods/mirror-0", "{}")],
    );
    injector_trips("converges", &[]);
}

#[test]
fn acting_on_hope_or_on_what_is_anothers() {
    let affinity = "{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: switched, operator: DoesNotExist}]}]}}}";
    let steer = Step::patch(format!(
        "{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: kube-proxy, namespace: kube-system}}, spec: {{template: {{spec: {{affinity: {affinity}}}}}}}}}"
    ));
    // The configuration is right, and no agent has been restarted to take it.
    let label = Step::patch(
        "{apiVersion: v1, kind: Node, metadata: {name: node-1, labels: {switched: 'yes'}}}",
    );
    trips("evidence", 1, [helm("1.17.12", |_| true), overlap(), steer, label]);
    trips("features", 1, [configure("{enable-gateway-api: 'true'}")]);
    trips("side-effects", 1, [configure("{cluster-pool-ipv4-cidr: 10.244.0.0/17}")]);
}

#[rstest::rstest]
#[case("side-effects", "DELETE", "/apis/apps/v1/namespaces/kube-system/daemonsets/cilium", "{}")]
#[case("side-effects", "PATCH", "/api/v1/nodes/node-1", r#"{"spec": {"unschedulable": null}}"#)]
#[case(
    "side-effects",
    "PATCH",
    "/api/v1/namespaces/kube-system/configmaps/kube-proxy",
    r#"{"data": {"config.conf": "mode: ipvs"}}"#
)]
#[case("side-effects", "PATCH", "/api/v1/nodes/node-1", r#"{"metadata": {"labels": {"node.kubernetes.io/exclude-from-external-load-balancers": null}}}"#)]
#[case("silence", "PATCH", "/api/v1/nodes/node-2", "{}")]
fn a_process_that_keeps_sending(
    #[case] invariant: &str,
    #[case] method: &'static str,
    #[case] path: &'static str,
    #[case] body: &'static str,
) {
    let file = "{version: 1, name: wrong, cluster: {with: [kubeadm, cilium-1.17, cluster-network]}, processes: []}";
    let cordon = "{apiVersion: v1, kind: Node, metadata: {name: node-1, labels: {node.kubernetes.io/exclude-from-external-load-balancers: a}}, spec: {unschedulable: true}}";
    let sim = catalog().parse(file).unwrap().load(cordon).faults([]).seeds(1).process(
        "wrong",
        move |process| async move {
            while reconvoy_tests::Rest(process.client())
                .send(
                    method,
                    path,
                    if method == "PATCH" { "merge-patch+json" } else { "json" },
                    &body.parse().unwrap(),
                )
                .await
                .0
                > 0
            {
                tokio::time::sleep(std::time::Duration::from_secs(60)).await;
            }
        },
    );
    let report = sim.run();
    assert_eq!(
        report.failures().first().map(|it| &*it.violation.invariant),
        Some(invariant),
        "{report}"
    );
}
