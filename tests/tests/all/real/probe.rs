//! The probe, the clean-up and the stopgap against the real kube-proxy, in namespaces of their own.

use std::{fs, process::Command};

use reconvoy_tests::{ControlPlane, Rest, Running, eventually, tools};
use rstest::rstest;
use serde_json::json;

use super::namespaces::{is_inside, kube_proxy_configuration};

/// A node with one pod, and a rule that is not kube-proxy's.
const NODE: &str = "
mount -t tmpfs tmpfs /run
ip netns add pod
ip link add pod0 type veth peer eth0 netns pod
ip address add 192.0.2.11/24 dev pod0
ip link set pod0 up
ip route add default via 192.0.2.20
ip -n pod address add 192.0.2.20/24 dev eth0
ip -n pod link set eth0 up
ip -n pod route add default via 192.0.2.11
echo 1 >/proc/sys/net/ipv4/ip_forward
iptables-nft -t nat -N KUBE-KUBELET-CANARY";

fn shell(script: &str) -> String {
    tools::run(Command::new("bash").args(["-ec", script]))
}

/// The probe's flags for a new Service whose backend is the pod.
async fn service(rest: &Rest, name: &str) -> String {
    let spec = json!({"type": "NodePort", "ports": [{"port": 8080}]});
    let made = rest
        .create(
            "/api/v1/namespaces/default/services",
            json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await;
    let slice = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4", "ports": [{"name": "", "port": 8080}],
        "endpoints": [{"addresses": ["192.0.2.20"], "nodeName": "node-1"}],
    });
    rest.create("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", slice).await;
    let (address, port) =
        (made["spec"]["clusterIP"].as_str().unwrap(), &made["spec"]["ports"][0]["nodePort"]);
    format!("--cluster-ip {address} --node-ip 192.0.2.11 --node-port {port} --token {name}")
}

/// What both halves say. The pod's is the backend, so it holds out longer.
fn probe(flags: &str, router: &str, seconds: u32) -> String {
    let (probe, longer) = (format!("{:?} probe {flags}", tools::built("reconvoy")), seconds + 2);
    shell(&format!(
        "exec 2>&1; ip netns exec pod {probe} --patience {longer}s && echo pod: routes &
         {probe} --patience {seconds}s --from-host {router} && echo host: routes; wait"
    ))
}

#[rstest]
#[case("IPTABLES", "NFTABLES")]
#[case("NFTABLES", "IPTABLES")]
#[tokio::test]
async fn only_a_live_kube_proxy_passes_and_its_rules_can_be_removed(
    #[case] mode: &str,
    #[case] next_mode: &str,
) {
    if !is_inside() {
        return;
    }
    shell(NODE);
    let plane = ControlPlane::start().await;
    let (rest, root) = (plane.rest().await, plane.folder());
    rest.add_node("node-1").await;
    let addresses = json!([{"type": "InternalIP", "address": "192.0.2.11"}]);
    rest.merge("/api/v1/nodes/node-1/status", json!({"status": {"addresses": addresses}})).await;
    let (kubeconfig, file) = (plane.kubeconfig("admin"), root.join("kube-proxy.json"));
    let start = |mode: &str| {
        fs::write(&file, kube_proxy_configuration(json!({"mode": mode}), &kubeconfig)).unwrap();
        let mut command = tools::confined(tools::program("kube-proxy"), &kubeconfig);
        Running::start(command.arg("--config").arg(&file), &root.join("kube-proxy.log"))
    };
    let kube_proxy = start(mode);

    let (first, rules) =
        (service(&rest, "first").await, || shell("nft list ruleset; iptables-nft-save"));
    eventually("kube-proxy has rules", async || rules().contains("first").then_some(())).await;
    let said = probe(&first, "kube-proxy", 20);
    assert_eq!(said.matches(": routes").count(), 2, "{said}\n{}", kube_proxy.output());
    let said = probe(&first, "replacement", 1);
    assert!(said.contains("not by way of Cilium"), "{said}");

    drop(kube_proxy);
    let said = probe(&first, "any", 5);
    assert!(said.contains("host: routes"), "the rules that are left still answer: {said}");
    let said = probe(&service(&rest, "second").await, "any", 1);
    assert!(said.contains("does not answer") && !said.contains(": routes"), "{said}");

    // The second time it finds no rules to copy.
    let clean_up =
        |flags: &str| shell(&format!("{:?} clean-up {flags} 2>&1", tools::built("reconvoy")));
    assert_eq!(clean_up("--stopgap") + &clean_up("--stopgap"), "");
    assert!(!rules().contains("first"), "{}", rules());
    let said = probe(&first, "any", 1);
    assert_eq!(said.matches("the NodePort").count(), 2, "only the ClusterIP answers: {said}");

    let kube_proxy = start(next_mode);
    let said = probe(&service(&rest, "third").await, "kube-proxy", 20);
    assert!(said.contains("host: routes") && !rules().contains("stopgap"), "{said}\n{}", rules());

    drop(kube_proxy);
    assert_eq!(clean_up("--stopgap") + &clean_up(""), "");
    let left = rules();
    assert!(!left.contains("first") && !left.contains("stopgap"), "{left}");
    assert!(left.contains("KUBE-KUBELET-CANARY"), "{left}");
}
