//! Each network invariant trips on a wrong way of doing the handover.

use reconvoy_scenarios::{catalog, render_chart};
use reconvoy_sim::Step;
use serde_json::{Value, json};

/// Applies some of the chart's objects, with a direct API endpoint.
fn helm(version: &str, wanted: impl Fn(&Value) -> bool) -> Step {
    let objects =
        render_chart(version, &json!({"k8sServiceHost": "192.0.2.10"})).into_iter().filter(wanted);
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
    let network = "{apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, metadata: {name: cluster}, spec: {kubeProxy: {enabled: false}}}";
    trips("converges", 1, [Step::apply(network)]);
}
