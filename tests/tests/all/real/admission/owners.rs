//! What the owner of a workload sees.

use reconvoy_tests::{NETWORK, eventually, tools};
use serde_json::{Value, json};

use super::{APPS, INSTALLERS, LOGIN, PODS, Shop, has_login, pod, variable, workload};

const SECRETS: &str = "/api/v1/namespaces/shop/secrets";

#[tokio::test]
async fn the_first_pod_has_the_proxy_and_the_owner_keeps_every_field() {
    let shop = Shop::open(json!({})).await;
    let _operator = shop.operator("operator").await;
    shop.until_admitting().await;
    a_dry_run_leaves_nothing(&shop).await;
    bare_pods_and_jobs_get_it(&shop).await;
    for installer in INSTALLERS {
        shop.install_by(installer, &workload("Deployment", installer, Value::Null));
        let pods = shop.pods(installer, |_| true).await;
        assert!(
            has_login(&pods[0]) && pods[0]["spec"]["containers"][1]["env"].is_null(),
            "{}",
            pods[0]
        );
    }
    shop.settled(3).await;
    shop.rest
        .merge(NETWORK, json!({"spec": {"apiServer": {"host": "192.0.2.10", "port": 6443}}}))
        .await;
    shop.settled(3).await;
    for installer in INSTALLERS {
        let manifest = workload("Deployment", installer, Value::Null);
        shop.install_by(installer, &manifest);
        assert_eq!(shop.revisions(installer).await, 1, "{installer}");
        let diff = if installer == "client-side" { "diff" } else { "diff --server-side" };
        assert!(installer == "helm" || shop.kubectl(diff, &manifest).status.success());
        sets_its_own(&shop, installer).await;
    }
    assert!(variable(&shop.dry_run("shop").await, "NO_PROXY").contains(",192.0.2.10"));
    let mut bystander = workload("Deployment", "bystander", Value::Null);
    bystander["metadata"]["annotations"] = json!({});
    shop.install("apply", &bystander);
    assert!(!shop.pods("bystander", |_| true).await[0].to_string().contains("reconvoy"));
}

async fn a_dry_run_leaves_nothing(shop: &Shop) {
    assert!(has_login(&shop.dry_run("shop").await));
    assert_eq!(
        variable(&shop.dry_run("default").await, "HTTPS_PROXY"),
        "http://proxy.example.com:3128"
    );
    shop.install("apply --dry-run=server", &workload("Deployment", "trial", Value::Null));
    shop.settled(0).await;
    assert_eq!(shop.rest.list(SECRETS).await, [Value::Null; 0]);
}

async fn bare_pods_and_jobs_get_it(shop: &Shop) {
    let bare = shop.rest.create(PODS, pod("bare")).await;
    shop.rest
        .until(&format!("{SECRETS}/{}", variable(&bare, "HTTPS_PROXY")), "is made", |_| true)
        .await;
    let mut job = workload("Job", "job", Value::Null);
    json_patch::merge(
        &mut job,
        &json!({"apiVersion": "batch/v1", "spec": {"selector": null, "template": {"spec": {"restartPolicy": "Never"}}}}),
    );
    shop.install("apply", &job);
    let path = format!("{PODS}?labelSelector=app%3Djob");
    assert!(has_login(
        &eventually("it has a pod", async || shop.rest.list(&path).await.pop()).await
    ));
    shop.rest
        .until("/apis/batch/v1/namespaces/shop/jobs/job", "has run", |it| {
            it["status"]["succeeded"] == 1
        })
        .await;
}

async fn sets_its_own(shop: &Shop, installer: &str) {
    let own = json!([{"name": "HTTPS_PROXY", "value": "http://own"}, {"name": "NO_PROXY", "value": "mine"}]);
    shop.install_by(installer, &workload("Deployment", installer, own.clone()));
    let pod =
        shop.pods(installer, |it| variable(it, "HTTPS_PROXY") == "http://own").await.remove(0);
    assert_eq!(
        ["NO_PROXY", "no_proxy", "https_proxy"].map(|it| variable(&pod, it)),
        ["mine", "", ""]
    );
    assert!(variable(&pod, "HTTP_PROXY").starts_with("proxy-login-"));
    let stored = shop.rest.get(&format!("{APPS}/deployments/{installer}")).await.unwrap();
    assert_eq!(stored["spec"]["template"]["spec"]["containers"][0]["env"], own);
}

#[tokio::test]
async fn entries_from_before_restart_nothing_and_give_way() {
    let shop = Shop::open(json!({})).await;
    let patching = shop.plane.start_operator("reconvoy", "patching", &[]);
    let all = [&INSTALLERS[..], &["undone"]].concat();
    for name in &all {
        shop.install_by(name, &workload("Deployment", name, Value::Null));
        shop.pods(name, has_login).await;
    }
    let first = variable(&shop.pods("undone", has_login).await[0], "HTTPS_PROXY").to_owned();
    shop.rest.merge(LOGIN, json!({"stringData": {"password": "second"}})).await;
    for name in &all {
        shop.pods(name, |it| variable(it, "HTTPS_PROXY") != first).await;
    }
    let second = variable(&shop.pods("undone", has_login).await[0], "HTTPS_PROXY").to_owned();
    shop.settled(4).await;
    patching.terminate().await;

    let (before, _operator) = (shop.revisions("helm").await, shop.operator("operator").await);
    shop.until_admitting().await;
    shop.rest
        .merge(NETWORK, json!({"spec": {"apiServer": {"host": "192.0.2.10", "port": 6443}}}))
        .await;
    assert_eq!(shop.settled(4).await["workloads"], json!({"Applied": 4}));
    assert_eq!(shop.revisions("helm").await, before);
    for installer in INSTALLERS {
        sets_its_own(&shop, installer).await;
    }
    let before = shop.revisions("undone").await;
    tools::run(shop.plane.command("kubectl").args([
        "rollout",
        "undo",
        "-n",
        "shop",
        "deployment/undone",
    ]));
    let pods = shop
        .pods("undone", |it| it["metadata"]["labels"]["reconvoy.dev/proxy-env"] == "injected")
        .await;
    assert_eq!(
        (variable(&pods[0], "HTTPS_PROXY"), shop.revisions("undone").await),
        (&*second, before + 1)
    );
}
