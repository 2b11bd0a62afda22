//! Against the real kube-apiserver, kube-controller-manager, kubectl, Helm and charts.

mod agent;
mod charts;
mod clients;
mod differential;
mod handover;
mod operations;
mod operator;
mod outside;
mod proxy;
mod upgrade;

use reconvoy_tests::ControlPlane;
use serde_json::Value;

#[tokio::test]
async fn real_controllers_behave() {
    let plane = ControlPlane::with_controllers().await;
    crate::controllers::behave(&plane.rest().await).await;
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}
