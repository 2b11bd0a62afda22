//! The framework's runtime, in the `reconvoy` binary and the examples.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use reconvoy_tests::{ControlPlane, Kubelets, Running, condition, eventually, is_ready, tools};
use serde_json::{Value, json};

const NETWORK: &str = "/apis/reconvoy.dev/v1alpha1/clusternetworks/cluster";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/reconvoy";
const WEB: &str = "/apis/apps/v1/namespaces/default/deployments/web";
const OBJECTS: &str = "
{apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, metadata: {name: cluster}, spec: {proxy: {httpProxy: 'http://first'}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {reconvoy.dev/inject-proxy: app}}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
";

fn has_proxy(host: &str) -> impl Fn(&Value) -> bool {
    move |deployment| {
        deployment["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"]
            == format!("http://{host}")
    }
}

fn probe(address: &str, path: &str) -> String {
    let mut reply = String::new();
    if let Ok(mut stream) = TcpStream::connect(address) {
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
    }
    reply
}

#[tokio::test]
async fn two_operators_ride_out_a_late_crd_a_server_restart_a_kill_and_sigterm() {
    let mut plane = ControlPlane::start().await;
    let rest = plane.rest().await;
    let change = async |host: &str| {
        rest.merge(NETWORK, json!({"spec": {"proxy": {"httpProxy": format!("http://{host}")}}}))
            .await;
        rest.until(WEB, &format!("has the proxy {host}"), has_proxy(host)).await;
    };
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let first = plane.start_operator("operator", "first", &["--lease-duration", "20s"]);
    rest.until(LEASE, "is taken", |_| true).await;
    let second = plane.start_operator(
        "operator",
        "second",
        &["--lease-duration", "20s", "--probes", &address],
    );
    eventually("it says what is missing", async || {
        probe(&address, "/readyz").contains("install its CRD").then_some(())
    })
    .await;
    plane.install_crd();
    plane.apply(OBJECTS);
    rest.until(WEB, "is injected", has_proxy("first")).await;
    eventually("the standby is warm", async || {
        probe(&address, "/readyz").ends_with("ok\n").then_some(())
    })
    .await;
    assert!(probe(&address, "/metrics").contains("reconvoy_leader 0"));

    drop(first);
    change("second").await;
    assert!(probe(&address, "/metrics").contains("reconvoy_leader 1"));

    let third = plane.start_operator("operator", "third", &["--lease-duration", "20s"]);
    plane.restart_api_server().await;
    eventually("the CRD is served again", async || rest.get(NETWORK).await).await;
    change("third").await;

    // One is on standby and one leads; whichever order they end in, nobody is left holding it.
    assert!(third.terminate().await.success() && second.terminate().await.success());
    assert_eq!(rest.get(LEASE).await.unwrap()["spec"]["holderIdentity"], Value::Null);
}

#[tokio::test]
async fn a_missing_permission_is_reported_and_nothing_is_removed() {
    let plane = ControlPlane::start().await;
    let rest = plane.rest().await;
    let grant = |groups: &str| {
        let role = format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: limited}}, rules: [{{apiGroups: ['', apps, reconvoy.dev, coordination.k8s.io{groups}], resources: ['*'], verbs: ['*']}}]}}"
        );
        plane.apply(&role);
    };
    plane.install_crd();
    plane.apply(OBJECTS);
    grant(", batch");
    tools::run(plane.command("kubectl").args([
        "create",
        "clusterrolebinding",
        "limited",
        "--clusterrole=limited",
        "--user=limited",
    ]));
    let operator = plane.start_operator("limited", "first", &[]);
    rest.until(NETWORK, "is Ready", is_ready).await;
    operator.terminate().await;

    grant("");
    let _operator = plane.start_operator("limited", "second", &[]);
    let network = rest
        .until(NETWORK, "names the cause", |it| {
            condition(it, "ProxyEnvReady")["reason"] == "Forbidden"
        })
        .await;
    assert!(
        condition(&network, "ProxyEnvReady")["message"]
            .as_str()
            .unwrap()
            .contains("grant list and watch on cronjobs.batch")
    );
    assert_eq!(condition(&network, "ConfigReady")["status"], "True");
    assert!(has_proxy("first")(&rest.get(WEB).await.unwrap()));
    assert!(!plane.audit().iter().any(|event| event["verb"] == "delete"));
    grant(", batch");
    rest.until(NETWORK, "recovers by itself", is_ready).await;

    rest.delete(NETWORK, "Background").await;
    rest.until_gone(NETWORK).await;
    assert!(
        !rest.get(WEB).await.unwrap()["spec"].to_string().contains("PROXY"),
        "deletion removes what was injected"
    );
}

#[tokio::test]
async fn the_installer_example_runs_without_the_cluster_network_crd() {
    let plane = ControlPlane::start().await;
    let installer = || tools::confined(tools::built("installer"), &plane.kubeconfig("operator"));
    plane.apply(&tools::run(installer().arg("crd")));
    tools::run(plane.command("kubectl").args([
        "wait",
        "--for=condition=Established",
        "crd",
        "--all",
    ]));
    let _running = Running::start(&installer(), &plane.folder().join("installer.log"));
    reconvoy_tests::installer_and_proxy_fail_apart(&plane.rest().await).await;
    let watches = plane
        .audit()
        .into_iter()
        .filter(|it| it["verb"] == "watch" && it["stage"] == "RequestReceived");
    assert_eq!(watches.filter(|it| it["objectRef"]["resource"] == "deployments").count(), 1);
}

#[rstest::rstest]
#[tokio::test]
async fn leader_and_standby_recover_from_a_restore_of_etcd(
    #[values(false, true)] raises_revision: bool,
) {
    let mut plane = ControlPlane::start().await;
    let rest = plane.rest().await;
    let change = async |host: &str| {
        rest.merge(NETWORK, json!({"spec": {"proxy": {"httpProxy": format!("http://{host}")}}}))
            .await;
        rest.until(WEB, &format!("has the proxy {host}"), has_proxy(host)).await;
    };
    plane.install_crd();
    plane.apply(OBJECTS);
    let mut operators = Vec::from(["first", "second"].map(|name| {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        (
            plane.start_operator(
                "operator",
                name,
                &["--lease-duration", "8s", "--probes", &address],
            ),
            address,
        )
    }));
    let all_say = async |text: &str| {
        let says = |(_, address): &(_, String)| probe(address, "/readyz").contains(text);
        eventually(text, async || operators.iter().all(says).then_some(())).await;
    };
    rest.until(NETWORK, "is Ready", is_ready).await;
    plane.back_up();
    for round in 0..20 {
        change(&format!("lost-{round}")).await;
    }

    plane.restore(raises_revision);
    all_say("have not been watched").await;
    plane.restart_api_server().await;
    let began = tokio::time::Instant::now();
    let web = rest.until(WEB, "is served again", |_| true).await;
    assert!(has_proxy("first")(&web));
    rest.until(NETWORK, "is served again", |_| true).await;
    change("restored").await;
    all_say("\nok\n").await;
    println!("both have recovered after {:?}", began.elapsed());
    operators.retain(|(_, address)| probe(address, "/metrics").contains("reconvoy_leader 0"));
    assert_eq!(operators.len(), 1);
    change("standby").await;
}

#[tokio::test]
async fn the_website_example_needs_no_more_than_its_derived_rights() {
    const SITE: &str = "/apis/example.com/v1/namespaces/default/websites/a";
    let plane = ControlPlane::with_controllers().await;
    let rest = plane.rest().await;
    rest.add_node("node-1").await;
    let _kubelets = Kubelets::start(&rest);
    let website = |user| tools::confined(tools::built("website"), &plane.kubeconfig(user));
    plane.apply(&tools::run(website("admin").args([
        "manifests",
        "website:1",
        "-n",
        "kube-system",
    ])));
    tools::run(plane.command("kubectl").args([
        "wait",
        "--for=condition=Established",
        "crd",
        "--all",
    ]));
    plane.log_in_as("website");
    let kubectl = || tools::confined(tools::program("kubectl"), &plane.kubeconfig("website"));
    tools::run(kubectl().args(["config", "set-context", "--current", "--namespace=kube-system"]));
    for beyond in [["list", "secrets"], ["delete", "websites"], ["update", "leases/other"]] {
        assert!(
            !kubectl().args(["auth", "can-i"]).args(beyond).output().unwrap().status.success(),
            "{beyond:?}"
        );
    }

    let running = Running::start(&website("website"), &plane.folder().join("website.log"));
    plane
        .apply("apiVersion: example.com/v1\nkind: Website\nmetadata: {name: a}\nspec: {html: old}");
    rest.until(SITE, "is Ready", is_ready).await;
    rest.merge(SITE, json!({"spec": {"html": "new"}})).await;
    rest.until("/api/v1/namespaces/default/configmaps/a", "is new", |it| {
        it["data"]["index.html"] == "new"
    })
    .await;
    assert!(!running.output().contains("forbidden"), "{}", running.output());
    assert!(running.terminate().await.success());
}
