//! Against the real kube-apiserver, kube-controller-manager, kubectl, Helm and charts.

mod adoption;
mod agent;
mod charts;
mod clients;
mod damage;
mod differential;
mod handover;
mod installed;
mod namespaces;
mod operations;
mod operator;
mod outside;
mod parity;
mod probe;
mod programs;
mod proxy;
mod signals;
mod two_owners;
mod upgrade;
mod webhook_server;

use reconvoy_tests::ControlPlane;

#[tokio::test]
async fn real_controllers_behave() {
    let plane = ControlPlane::with_controllers().await;
    crate::controllers::behave(&plane.rest().await).await;
}
