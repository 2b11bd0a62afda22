//! `sim serve` under load, and as an account.

use std::net::TcpStream;

use reconvoy_tests::{eventually, tools};

use super::Served;

#[tokio::test]
async fn it_outlasts_running_out_of_file_descriptors() {
    let served = Served::start(&["prlimit", "--nofile=40"], &[]).await;
    tools::run(&mut served.command("kubectl", "create configmap kept"));
    let crowd: Vec<_> = (0..60)
        .map(|_| TcpStream::connect(served.url().trim_start_matches("http://")).unwrap())
        .collect();
    let open = || std::fs::read_dir(format!("/proc/{}/fd", served.server.id())).unwrap().count();
    eventually("it has run out", async || (open() >= 40).then_some(())).await;
    drop(crowd);
    tools::run(&mut served.command("kubectl", "get configmap kept"));
}

#[tokio::test]
async fn it_holds_clients_to_an_account_and_says_what_they_used() {
    let roles = tempfile::NamedTempFile::new().unwrap();
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: robot}, \
                   roleRef: {kind: ClusterRole, name: 'system:kube-dns'}, subjects: [{kind: ServiceAccount, name: robot}]}";
    std::fs::write(&roles, binding).unwrap();
    let served = Served::start(
        &[],
        &["--load", roles.path().to_str().unwrap(), "--service-account", "default/robot"],
    )
    .await;
    tools::run(&mut served.command("kubectl", "get services"));
    assert!(!served.command("kubectl", "get secrets").output().unwrap().status.success());
    assert!(served.server.terminate().await.success());
    let log = std::fs::read_to_string(served.folder.path().join("serve.log")).unwrap();
    let expected = "Rights of system:serviceaccount:default:robot:\n  used: list services in default\n  \
                    never needed: list/watch endpoints in default, watch services in default\n  lacked: list secrets in default\n";
    assert!(log.ends_with(expected), "{log}");
}
