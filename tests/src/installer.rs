//! What the `installer` example must do, on any server.

use serde_json::{Value, json};

use crate::{Rest, condition};

pub async fn installer_and_proxy_fail_apart(rest: &Rest) {
    let (all, deployment) =
        ("/apis/example.com/v1/installations", "/apis/apps/v1/namespaces/default/deployments/app");
    let installation = format!("{all}/app");
    let has = |text: &'static str| {
        move |it: &Value| it["spec"]["template"]["spec"].to_string().contains(text)
    };
    let conditions = async |wanted: [&str; 2]| {
        rest.until(&installation, &format!("has {wanted:?}"), |it| {
            ["Installed", "ProxySettingReady"].map(|kind| &condition(it, kind)["status"]) == wanted
        })
        .await
    };
    let spec = json!({"image": "app:1", "proxy": "http://one:3128"});
    rest.create(all, json!({"apiVersion": "example.com/v1", "kind": "Installation", "metadata": {"name": "app"}, "spec": spec})).await;
    rest.until(deployment, "has the proxy", has("http://one:3128")).await;
    conditions(["True", "True"]).await;

    rest.merge(&installation, json!({"spec": {"image": ""}})).await;
    conditions(["False", "True"]).await;
    rest.merge(&installation, json!({"spec": {"proxy": "http://two:3128"}})).await;
    rest.until(deployment, "has the new proxy while the installer fails", has("http://two:3128"))
        .await;
    conditions(["False", "True"]).await;

    rest.merge(&installation, json!({"spec": {"image": "app:2", "proxy": "not a URL"}})).await;
    assert!(
        condition(&conditions(["True", "False"]).await, "Ready").is_null(),
        "Ready is the host's to set"
    );
    let upgraded = rest.until(deployment, "is upgraded", has("app:2")).await;
    assert!(has("http://two:3128")(&upgraded), "the last good proxy stays");
}
