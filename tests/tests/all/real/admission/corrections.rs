//! Taking a change back, and taking the operator away.

use reconvoy_tests::{Kubelets, NETWORK, tools};
use rstest::rstest;
use serde_json::{Value, json};

use super::{APPS, LOGIN, Shop, has_login, variable, workload};

const DEPLOYMENTS: [&str; 3] = ["api", "cart", "web"];

#[rstest]
#[tokio::test]
async fn a_revert_an_undo_and_an_uninstall_get_through(
    #[values("Admission", "Patch")] write: &str,
) {
    let shop =
        Shop::open(json!({"write": write, "rollout": {"maxUnavailable": 1, "timeout": "10s"}}))
            .await;
    let _operator = shop.operator("operator").await;
    let mut db = workload("StatefulSet", "db", Value::Null);
    json_patch::merge(
        &mut db,
        &json!({"spec": {"replicas": 2, "template": {"metadata": {"labels": {"fragile": "yes"}}}}}),
    );
    shop.install("apply", &db);
    DEPLOYMENTS
        .iter()
        .for_each(|it| shop.install("apply", &workload("Deployment", it, Value::Null)));
    let all = [&DEPLOYMENTS[..], &["db"]].concat();
    let everywhere = async |holds: &dyn Fn(&Value) -> bool| {
        for name in &all {
            shop.pods(name, holds).await;
        }
        shop.settled(4).await;
    };
    everywhere(&has_login).await;

    // One copy is left to the revisions, and one to nothing at all.
    let first = variable(&shop.pods("web", has_login).await[0], "HTTPS_PROXY").to_owned();
    let revision =
        shop.rest.get(&format!("{APPS}/deployments/web")).await.unwrap()["metadata"]["annotations"]
            ["deployment.kubernetes.io/revision"]
            .take();
    shop.rest.merge(LOGIN, json!({"stringData": {"password": "second"}})).await;
    everywhere(&|it| has_login(it) && variable(it, "HTTPS_PROXY") != first).await;
    let secrets = "/api/v1/namespaces/shop/secrets";
    shop.rest
        .create(
            secrets,
            json!({"metadata": {"name": "unused", "labels": {"reconvoy.dev/proxy-env": "copy"}}}),
        )
        .await;

    shop.set(json!({"noProxy": [Kubelets::POISON]})).await;
    shop.rest.until(NETWORK, "is halted", |it| it["status"]["workloads"]["Unhealthy"] == 1).await;
    shop.pods("api", |it| variable(it, "NO_PROXY").contains(Kubelets::POISON)).await;
    shop.set(json!({"noProxy": null})).await;
    everywhere(&|it| has_login(it) && !variable(it, "NO_PROXY").contains(Kubelets::POISON)).await;

    shop.rest.until_gone(&format!("{secrets}/unused")).await;
    assert!(shop.rest.get(&format!("{secrets}/{first}")).await.is_some());
    let undo = [
        "rollout",
        "undo",
        "-n",
        "shop",
        "deployment/web",
        "--to-revision",
        revision.as_str().unwrap(),
    ];
    tools::run(shop.plane.command("kubectl").args(undo));
    everywhere(&|it| has_login(it) && variable(it, "HTTPS_PROXY") != first).await;

    let damage =
        json!({"metadata": {"annotations": {"reconvoy.dev/proxy-env": "{\"version\":1,\"cont"}}});
    shop.rest.merge(&format!("{APPS}/deployments/api"), damage.clone()).await;
    shop.rest
        .merge(&format!("{APPS}/deployments/cart"), json!({"spec": {"template": damage}}))
        .await;
    shop.rest
        .until(NETWORK, "names the damage", |it| it["status"]["workloads"]["DamagedRecord"] == 1)
        .await;
    shop.rest.delete(NETWORK, "Background").await;
    for name in &all {
        shop.pods(name, |it| variable(it, "HTTPS_PROXY").is_empty()).await;
    }
    shop.rest.until_gone(NETWORK).await;
    assert_eq!(shop.rest.list(secrets).await, [Value::Null; 0]);
}
