//! A webhook that is down, out of reach, or without its certificate.

use reconvoy_tests::{NETWORK, eventually};
use serde_json::{Value, json};

use super::{APPS, PODS, Shop, has_login, variable, workload};

const CERTIFICATE: &str = "/api/v1/namespaces/kube-system/secrets/reconvoy-webhooks";
const CONFIGURATION: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/reconvoy";

#[tokio::test]
async fn pods_start_without_it_and_are_put_right() {
    let shop = Shop::open(json!({})).await;
    let leader = shop.operator("leader").await;
    shop.until_admitting().await;
    shop.install("apply", &workload("Deployment", "early", Value::Null));
    shop.pods("early", has_login).await;
    shop.settled(1).await;

    // The leader is killed, and so its Lease still holds when the standby answers.
    let standby = shop.operator("standby").await;
    drop(leader);
    eventually("the standby answers", async || {
        has_login(&shop.dry_run("shop").await).then_some(())
    })
    .await;
    assert!(!standby.output().contains("leading"));
    drop(standby);

    shop.install("apply", &workload("Deployment", "late", Value::Null));
    shop.rest.delete(&format!("{PODS}?labelSelector=app%3Dearly"), "Background").await;
    for name in ["early", "late"] {
        shop.pods(name, |it| variable(it, "HTTPS_PROXY").is_empty()).await;
    }
    let _operator = shop.operator("again").await;
    for name in ["early", "late"] {
        shop.pods(name, has_login).await;
    }
    shop.settled(2).await;
    a_lost_certificate_is_replaced(&shop).await;
    nothing_is_rolled_while_it_is_out_of_reach(&shop).await;
}

async fn a_lost_certificate_is_replaced(shop: &Shop) {
    let bundle = |it: &Value| it["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let before = bundle(&shop.rest.get(CONFIGURATION).await.unwrap());
    shop.rest.delete(CERTIFICATE, "Background").await;
    shop.rest.until(CONFIGURATION, "trusts a new one", |it| bundle(it) != before).await;
    shop.until_admitting().await;
}

async fn nothing_is_rolled_while_it_is_out_of_reach(shop: &Shop) {
    let lead_to = async |address: &str| {
        let url = format!("https://{address}");
        shop.plane.apply(&shop.plane.reconvoy(&["manifests", "--webhook-url", &url]));
    };
    let template = async || {
        shop.rest.get(&format!("{APPS}/deployments/early")).await.unwrap()["spec"]["template"]
            .take()
    };
    let before = template().await;
    lead_to("127.0.0.1:1").await;
    eventually("it is out of reach", async || {
        (!has_login(&shop.dry_run("shop").await)).then_some(())
    })
    .await;
    shop.set(json!({"noProxy": [".new.example"]})).await;
    shop.rest
        .until(NETWORK, "says why", |it| {
            it["status"].to_string().contains("no answer from the webhook")
        })
        .await;
    assert_eq!(template().await, before);
    lead_to(&shop.address).await;
    shop.pods("early", |it| variable(it, "NO_PROXY").contains(".new.example")).await;
}
