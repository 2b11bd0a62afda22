//! What real clients make of the `NO_PROXY` that a pod gets.

use std::process::Command;

use reconvoy_tests::{NETWORK, eventually, tools};
use serde_json::{Value, json};

use super::{Shop, variable, workload};

const PYTHON: &str = "import sys, urllib.parse, urllib.request
from pip._vendor.requests.utils import should_bypass_proxies
print(bool(urllib.request.proxy_bypass(urllib.parse.urlsplit(sys.argv[1]).netloc)), should_bypass_proxies(sys.argv[1], None))";

/// For curl, Go, urllib and requests: `d` is direct and `p` proxied. They have no network to reach.
fn ways(shop: &Shop, list: &str, url: &str) -> String {
    let run = |program: &std::path::Path, arguments: &[&str]| {
        let mut command: Command = tools::confined("unshare", &shop.plane.kubeconfig("none"));
        command.args(["--map-root-user", "--net"]).arg(program).args(arguments).arg(url);
        for (name, value) in [
            ("http_proxy", "http://127.0.0.1:1"),
            ("https_proxy", "http://127.0.0.1:1"),
            ("no_proxy", list),
        ] {
            command.env(name, value).env(name.to_uppercase(), value);
        }
        let output = command.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let curl = run("curl".as_ref(), &["-v"]).contains("Trying 127.0.0.1:1");
    let go = run(&tools::program("helm"), &["repo", "add", "trial"]).contains("proxyconnect");
    let python = run(&tools::kopf().with_file_name("python"), &["-c", PYTHON]);
    let python = python.split_whitespace().map(|it| !it.to_lowercase().parse::<bool>().unwrap());
    [curl, go].into_iter().chain(python).map(|it| if it { 'p' } else { 'd' }).collect()
}

#[tokio::test]
async fn inside_traffic_stays_inside_and_the_internet_is_not_exempt() {
    let shop = Shop::open(json!({})).await;
    let _operator = shop.operator("operator").await;
    let add_service = async |namespace: &str, name: &str| {
        shop.plane.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
                .to_string(),
        );
        let service = json!({"metadata": {"name": name}, "spec": {"clusterIP": "None"}});
        shop.rest.create(&format!("/api/v1/namespaces/{namespace}/services"), service).await;
    };
    let addresses =
        json!({"status": {"addresses": [{"type": "InternalIP", "address": "172.18.0.2"}]}});
    shop.rest.merge("/api/v1/nodes/node-1/status", addresses).await;
    for key in ["com/example", "dev/go", "billing/ledger", "shop/dev", "shop/db", "shop/api"] {
        let (namespace, name) = key.split_once('/').unwrap();
        add_service(namespace, name).await;
    }
    eventually("it knows them", async || {
        variable(&shop.dry_run("shop").await, "NO_PROXY").contains(",api,").then_some(())
    })
    .await;
    shop.install("apply", &workload("Deployment", "web", Value::Null));
    let pod = shop.pods("web", |_| true).await.remove(0);
    for (url, expected) in [
        ("http://api:8080", "dddd"),
        ("http://api.shop", "dddd"),
        ("http://db-0.db:5432", "dddd"),
        ("http://ledger.billing", "dddd"),
        ("https://172.18.0.2:10250", "dddd"),
        ("https://172.18.0.9:10250", "ddpd"),
        ("https://example.com", "pppp"),
        ("https://go.dev", "pppp"),
        ("https://other.shop", "pppp"),
    ] {
        assert_eq!(ways(&shop, variable(&pod, "NO_PROXY"), url), expected, "{url}");
        let route = shop.plane.reconvoy(&[
            "route",
            "-n",
            "shop",
            "--workload",
            "deploy/web",
            "-c",
            "app",
            url,
        ]);
        assert_eq!(route.starts_with("direct"), expected.starts_with('d'), "{url}: {route}");
    }

    add_service("shop", "late").await;
    shop.rest.add_node("node-2").await;
    add_service("app", "last").await;
    shop.rest.until(NETWORK, "has heard", |it| it["status"].to_string().contains("last.app")).await;
    assert_eq!(
        (shop.revisions("web").await, &shop.settled(1).await["workloads"]),
        (1, &json!({"Applied": 1}))
    );
    let route = |arguments: &str| {
        shop.plane.reconvoy(&[&["route"], &arguments.split(' ').collect::<Vec<_>>()[..]].concat())
    };
    assert!(route("-n shop http://late").starts_with("direct: the entry late"));
    assert!(
        route("-n shop --workload deploy/web -c app http://late")
            .contains("the Service shop/late. A pod knows only")
    );
    assert!(
        route("-n billing http://api.shop").contains("hosts of the internet; call it api.shop.svc")
    );
    let status = shop.plane.reconvoy(&["status"]);
    assert!(status.contains("  dev, and dev.shop from other namespaces, since"), "{status}");
}
