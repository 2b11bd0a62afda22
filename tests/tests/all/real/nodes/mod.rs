//! The operator as a pod, on real nodes. It takes root, and more time than CI has.

use reconvoy_tests::{Cluster, tools};
use serde_json::{Value, json};

#[tokio::test]
#[ignore = "docs/cluster.md has its command"]
async fn it_works_on_real_nodes() {
    let thread = std::thread::current();
    let again = ["--exact", "--ignored", "--nocapture", thread.name().unwrap()];
    let Some(cluster) = Cluster::around(&again).await else { return };
    a_first_pod_fetches_through_the_proxy(&cluster).await;
    a_change_of_mode_leaves_no_old_rules(&cluster).await;
}

async fn a_first_pod_fetches_through_the_proxy(cluster: &Cluster) {
    cluster.apply(include_str!("proxy.yaml"));
    cluster.kubectl("wait --for=condition=Ready --timeout 10m pod/proxy");
    let bundle = json!({"ca-bundle.crt": cluster.kubectl("exec proxy -- cat ca.crt")});
    let authority = json!({"metadata": {"name": "private"}, "data": bundle});
    cluster.rest.create("/api/v1/namespaces/kube-system/configmaps", authority).await;
    cluster.ask_for(json!({"proxy": {
        "httpsProxy": "http://10.96.0.31:3128", "trustedCA": {"name": "private"},
        "credentialsSecretRef": {"name": "login"},
        "credentialNamespaces": {"matchLabels": {"kubernetes.io/metadata.name": "trusted"}},
    }}));
    cluster.until_ready().await;

    for (namespace, answer) in [("trusted", "behind the proxy"), ("other", "407")] {
        cluster.kubectl(&format!("create namespace {namespace}"));
        cluster.apply(&client(namespace).to_string());
        cluster.roll_out(namespace, "deployment/client");
        let fetch = "curl -sS https://site.example.com/page 2>&1; :";
        let exec = ["-n", namespace, "exec", "deployment/client", "--", "sh", "-c", fetch];
        let said = tools::run(cluster.command().args(exec));
        assert!(said.contains(answer), "{namespace}: {said}");
        let sets = format!("/apis/apps/v1/namespaces/{namespace}/replicasets");
        assert_eq!(cluster.rest.list(&sets).await.len(), 1, "the webhook gave it the proxy");
    }
    cluster.kubectl("delete pod/proxy namespace/trusted namespace/other");
}

fn client(namespace: &str) -> Value {
    let labels = json!({"app": "client"});
    let containers = json!([{"name": "client", "image": "localhost/tools:local"}]);
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "client", "namespace": namespace, "annotations": {"reconvoy.dev/inject-proxy": "*"}},
        "spec": {"selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels},
            "spec": {"terminationGracePeriodSeconds": 0, "containers": containers},
        }},
    })
}

/// Each change ends only once the probe and the clean-up pod have succeeded on every node.
async fn a_change_of_mode_leaves_no_old_rules(cluster: &Cluster) {
    let rules = "iptables-save; ipvsadm -Sn; ipset list -n; ip -brief link; nft list tables";
    let traces = [
        ("IPVS", &["-A -t 10.96.0.1:443", "KUBE-CLUSTER-IP", "kube-ipvs0"][..]),
        ("IPTABLES", &["KUBE-SVC-"]),
    ];
    for (mode, _) in traces {
        cluster.ask_for(json!({"kubeProxy": {"mode": mode}, "rollout": {"soak": "1s"}}));
        cluster.until_ready().await;
        let nodes = cluster.on_each_node(rules).await;
        assert_eq!(nodes.len(), 2);
        assert!(!nodes.concat().contains("stopgap"), "{nodes:?}");
        for (of, trace) in traces.iter().flat_map(|(of, all)| all.iter().map(move |it| (of, it))) {
            let is_right = nodes.iter().all(|it| it.contains(trace) == (*of == mode));
            assert!(is_right, "{trace} under {mode}: {nodes:?}");
        }
    }
}
