//! Against the real kube-apiserver, kube-controller-manager, kubectl, Helm and charts.

mod admission;
mod adoption;
mod agent;
mod charts;
mod clients;
mod command_line;
mod damage;
mod differential;
mod handover;
mod installed;
mod namespaces;
mod nodes;
mod operations;
mod operator;
mod outside;
mod parity;
mod probe;
mod programs;
mod proxy;
mod signals;
mod systemd;
mod two_owners;
mod upgrade;
mod webhook_server;

use reconvoy_tests::ControlPlane;

#[tokio::test]
async fn typed_webhooks_behave() {
    let (plane, webhooks) = (ControlPlane::start().await, crate::framework::webhooks::webhooks());
    let address =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let manifests = webhooks.manifests_for_url(&format!("https://{address}"));
    manifests.iter().for_each(|it| plane.apply(&it.to_string()));
    let env = reconvoy::Env::new(plane.client("admin").await);
    tokio::spawn(webhooks.serve(env, &address).unwrap());
    let rest = plane.rest().await;
    crate::framework::webhooks::behave(&rest).await;
    let panics = serde_json::json!({"metadata": {"name": "d", "labels": {"painted": "yes"}}, "data": {"colour": "panic"}});
    assert_eq!(
        rest.send("POST", "/api/v1/namespaces/default/configmaps", "json", &panics).await.0,
        500
    );
}

#[tokio::test]
async fn real_controllers_behave() {
    let plane = ControlPlane::with_controllers().await;
    crate::controllers::behave(&plane.rest().await).await;
}
