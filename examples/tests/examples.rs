//! Runs each example as a program. `installer` also runs against the real API server, in `tests/`.

use std::process::Command;

use kube::CustomResourceExt;
use reconvoy_sim::Cluster;
use reconvoy_tests::{Rest, Running, eventually, tools};
use tempfile::TempDir;

/// Serves the cluster, and starts a program against it.
async fn start(program: &str, cluster: &Cluster) -> (Running, TempDir) {
    let (server, folder) = (cluster.listen(0).await.unwrap(), TempDir::new().unwrap());
    let kubeconfig = folder.path().join("kubeconfig");
    std::fs::write(&kubeconfig, server.kubeconfig()).unwrap();
    tokio::spawn(server.run());
    (Running::start(&tools::confined(program, &kubeconfig), &folder.path().join("log")), folder)
}

fn with_crd_of(program: &str) -> Cluster {
    let cluster = Cluster::builder().controllers().nodes(1).start();
    cluster.load(&tools::run(Command::new(program).arg("crd"))).unwrap();
    cluster
}

#[test]
fn plain_controller_copies_and_cleans_up() {
    let output = tools::run(&mut Command::new(env!("CARGO_BIN_EXE_plain-controller")));
    assert_eq!(output, "copied: {\"text\": \"hello\"}\ncopies left: 0\n");
}

#[test]
fn versions_passes_through_the_state_that_only_v2_knows() {
    let output = tools::run(&mut Command::new(env!("CARGO_BIN_EXE_versions")));
    assert!(output.contains("Verifying") && output.contains("PASS"), "{output}");
}

#[tokio::test]
async fn website_creates_its_children() {
    let cluster = with_crd_of(env!("CARGO_BIN_EXE_website"));
    cluster
        .load("{apiVersion: example.com/v1, kind: Website, metadata: {name: a}, spec: {html: hi}}")
        .unwrap();
    let _running = start(env!("CARGO_BIN_EXE_website"), &cluster).await;
    eventually("a pod exists", async || {
        cluster.with(|world| world.list("pods", "").next().map(drop))
    })
    .await;
}

#[tokio::test]
async fn network_runs_its_own_step_last() {
    let cluster = Cluster::new();
    cluster
        .load(&serde_json::to_string(&reconvoy_reconcilers::ClusterNetwork::crd()).unwrap())
        .unwrap();
    cluster.load("{apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, metadata: {name: cluster}, spec: {}}").unwrap();
    let (running, _folder) = start(env!("CARGO_BIN_EXE_network"), &cluster).await;
    eventually("it announces", async || running.output().contains("as specified").then_some(()))
        .await;
}

#[tokio::test]
async fn installer_and_proxy_fail_apart() {
    let cluster = with_crd_of(env!("CARGO_BIN_EXE_installer"));
    let _running = start(env!("CARGO_BIN_EXE_installer"), &cluster).await;
    reconvoy_tests::installer_and_proxy_fail_apart(&Rest(cluster.client())).await;
}
