//! How much longer a real API server takes to admit a pod that gets the proxy.

use std::time::Instant;

use futures::{StreamExt, stream};
use reconvoy_tests::{ControlPlane, NETWORK, Rest, is_ready};
use serde_json::{Value, json};

use crate::{injector::put_workload, objects::network};

const ROUNDS: usize = 3000;

#[tokio::main(flavor = "current_thread")]
pub async fn latency() {
    let plane = ControlPlane::start().await;
    let (rest, address) = (plane.rest().await, plane.install_with_webhook());
    furnish(&rest).await;
    let proxy = json!({"httpProxy": "http://proxy.example.com:3128", "httpsProxy": "http://proxy.example.com:3128"});
    plane.apply(&network(json!({"serviceCIDRs": ["10.96.0.0/12"], "proxy": proxy})).to_string());
    let _operator = plane.start_operator("admin", "operator", &["--webhook", &address]);
    rest.until(NETWORK, "has pinned every workload", |it| {
        is_ready(it) && it["status"]["workloads"]["Applied"] == 1000
    })
    .await;

    let mut pods = Vec::new();
    for name in ["w0", "w1"] {
        let workload =
            rest.get(&format!("/apis/apps/v1/namespaces/default/deployments/{name}")).await;
        let mut pod = workload.unwrap()["spec"]["template"].take();
        pod["metadata"]["name"] = name.into();
        pods.push((pod, Vec::new()));
    }
    for _ in 0..ROUNDS {
        for (index, (pod, times)) in pods.iter_mut().enumerate() {
            let began = Instant::now();
            let admitted =
                rest.create("/api/v1/namespaces/default/pods?dryRun=All", pod.clone()).await;
            times.push(began.elapsed().as_secs_f64() * 1000.0);
            assert_eq!(admitted["spec"].to_string().contains("HTTPS_PROXY"), index == 0);
        }
    }
    pods.iter_mut().for_each(|it| it.1.sort_by(f64::total_cmp));
    for percentile in [50, 99] {
        let [with, without] = [0, 1].map(|it| pods[it].1[ROUNDS * percentile / 100]);
        println!(
            "p{percentile}: {with:.1} ms with the proxy, {without:.1} ms without: {:.1} ms more",
            with - without
        );
    }
    println!(
        "calls within 5 ms, by the API server's own count: {:.2}%",
        share_within_5_ms(&rest).await * 100.0
    );
}

/// 2,000 Deployments, 100 nodes, and 50 Services beside the pod and as many in other namespaces.
async fn furnish(rest: &Rest) {
    stream::iter(0..2000).for_each_concurrent(8, |it| put_workload(rest, it, 1)).await;
    let service = |name: &str| -> Value {
        json!({"metadata": {"name": name}, "spec": {"clusterIP": "None"}})
    };
    for number in 0..100 {
        let addresses =
            json!([{"type": "InternalIP", "address": format!("10.0.{}.{number}", number % 3)}]);
        let name = format!("number-{number}");
        rest.create(
            "/api/v1/nodes",
            json!({"metadata": {"name": name}, "status": {"addresses": addresses}}),
        )
        .await;
        rest.create("/api/v1/namespaces", json!({"metadata": {"name": name}})).await;
        let namespace = if number % 2 == 0 { "default" } else { &name };
        rest.create(&format!("/api/v1/namespaces/{namespace}/services"), service(&name)).await;
    }
}

async fn share_within_5_ms(rest: &Rest) -> f64 {
    let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
    let metrics = rest.0.request_text(request).await.unwrap();
    let count = |bound: &str| -> f64 {
        let series = r#"apiserver_admission_webhook_admission_duration_seconds_bucket{name="pods."#;
        let line = metrics
            .lines()
            .find(|it| it.starts_with(series) && it.contains(&format!("le={bound:?}")));
        line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    };
    count("0.005") / count("+Inf")
}
