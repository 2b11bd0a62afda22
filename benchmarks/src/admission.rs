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
    // The webhook is called for this one and changes nothing, which shows what any call costs.
    let mut untouched = pods[1].0.clone();
    untouched["metadata"]["annotations"] = json!({"reconvoy.dev/inject-proxy": "missing"});
    pods.push((untouched, Vec::new()));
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
        let [with, without, idle] = [0, 1, 2].map(|it| pods[it].1[ROUNDS * percentile / 100]);
        let (added, by_a_call) = (with - without, idle - without);
        println!(
            "p{percentile}: {without:.1} ms without the webhook; the proxy adds {added:.1} ms, and a call that changes nothing {by_a_call:.1} ms"
        );
    }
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
