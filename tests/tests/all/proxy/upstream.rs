//! What cluster-capi-operator's injector is tested for, and what it is not. It needs OpenShift's
//! CRD and a running operator.

use reconvoy_tests::Rest;
use rstest::rstest;
use serde_json::{Value, json};

use super::{Lab, NETWORK, OPT_IN, env, wait, workload};

const PROXIES: &str = "/apis/config.openshift.io/v1/proxies";
const CAPI: &str = "capi-operator.openshift.io/inject-proxy";

pub async fn set_proxy(rest: &Rest, host: &str) {
    let object = json!({"apiVersion": "config.openshift.io/v1", "kind": "Proxy", "metadata": {"name": "cluster"}, "spec": {}});
    rest.send("POST", PROXIES, "json", &object).await;
    let [url, list] = [format!("http://{host}"), "z, .svc".into()]
        .map(|it| if host.is_empty() { String::new() } else { it });
    for path in ["cluster", "cluster/status"] {
        let status = json!({"status": {"httpProxy": "", "httpsProxy": url, "noProxy": list}});
        rest.send("PATCH", &format!("{PROXIES}/{path}"), "merge-patch+json", &status).await;
    }
}

pub async fn holds(rest: &Rest, kind: &str, write: &str) {
    let name = write.to_lowercase();
    let path = format!("/apis/apps/v1/namespaces/default/{}s/{name}", kind.to_lowercase());
    let mut manifest = workload(kind, &name, json!([{"name": "OWN", "value": "1"}]));
    manifest["spec"]["template"]["spec"]["containers"][1]["env"] =
        json!([{"name": "HTTPS_PROXY", "value": "http://one"}]);
    let apply_as = async |manager: &str, manifest: &Value| {
        let (code, reply) = rest
            .send("PATCH", &format!("{path}?fieldManager={manager}"), "apply-patch+yaml", manifest)
            .await;
        assert!(code < 300, "{reply}");
    };
    let install = async |annotations: Value| {
        let mut manifest = manifest.clone();
        manifest["spec"]["template"]["metadata"]["annotations"] = annotations;
        apply_as("installer", &manifest).await;
    };
    let expect = async |what: &str, host: &str| {
        let ours = [format!("HTTPS_PROXY=http://{host}"), "NO_PROXY=z, .svc".into()]
            .into_iter()
            .filter(|_| !host.is_empty());
        let wanted: Vec<_> = ours.chain(["OWN=1".into()]).collect();
        let found = rest
            .until(&path, what, |it| {
                env(it, 0).len() == wanted.len()
                    && wanted.iter().all(|entry| env(it, 0).contains(entry))
            })
            .await;
        assert_eq!(
            env(&found, 1),
            ["HTTPS_PROXY=http://one"],
            "another container's own variable stays"
        );
        found
    };
    let stays = async |what: &str| {
        let before = rest.get(&path).await.unwrap();
        rest.merge(
            NETWORK,
            json!({"metadata": {"labels": {"poke": before["metadata"]["resourceVersion"]}}}),
        )
        .await;
        wait(1).await;
        assert_eq!(rest.get(&path).await.unwrap(), before, "{what}");
    };
    rest.merge(
        NETWORK,
        json!({"spec": {"proxy": {"write": write, "from": "OpenShift", "upperCaseOnly": true}}}),
    )
    .await;
    set_proxy(rest, "one").await;
    install(json!({})).await;
    stays("nothing is written without the annotation").await;
    expect("is untouched", "").await;

    install(json!({CAPI: "app"})).await;
    let injected = expect("has the proxy in the named container", "one").await;
    let mut managers = injected["metadata"]["managedFields"].as_array().unwrap().iter();
    let ours = managers.find(|it| it["manager"] == "reconvoy.dev/proxy-env").unwrap();
    assert_eq!(ours["operation"], if write == "Apply" { "Apply" } else { "Update" });
    assert!(injected["metadata"]["generation"] == 3 && !ours.to_string().contains("sidecar"));
    stays("nothing is written when what we own matches").await;

    set_proxy(rest, "").await;
    expect("is cleared with empty values", "").await;
    set_proxy(rest, "two").await;
    expect("has the new proxy", "two").await;
    rest.delete(&format!("{PROXIES}/cluster"), "Background").await;
    expect("is cleared with the Proxy gone", "").await;
    set_proxy(rest, "one").await;
    expect("has the proxy again", "one").await;
    install(json!({CAPI: "other"})).await;
    expect("is cleared when the list shrinks", "").await;
    install(json!({OPT_IN: "app"})).await;
    expect("follows our own annotation", "one").await;
    install(json!({})).await;
    let cleared = expect("is cleared without the annotation", "").await;
    assert!(!cleared.to_string().contains("reconvoy.dev/proxy-env\":"), "{cleared}");

    let env = json!([{"name": "HTTPS_PROXY", "value": "http://one"}, {"name": "NO_PROXY", "value": "z, .svc"}]);
    let mut theirs = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}});
    theirs["spec"]["template"]["spec"]["containers"] =
        json!([{"name": "app", "env": env}, {"name": "sidecar", "env": []}]);
    // In one write with the opt-in, as if it had all been there before we came.

    theirs["spec"]["template"]["metadata"]["annotations"] = json!({CAPI: "app"});
    apply_as("capi-operator.openshift.io/proxy&force=true", &theirs).await;
    let before = rest.get(&path).await.unwrap()["spec"].take();
    let is_released =
        |it: &Value| !it["metadata"]["managedFields"].to_string().contains("openshift.io/proxy\"");
    assert_eq!(
        rest.until(&path, "is taken over", is_released).await["spec"],
        before,
        "a takeover restarts nothing"
    );
    set_proxy(rest, "three").await;
    expect("follows us after the takeover", "three").await;
    rest.delete(&path, "Background").await;
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn on_the_simulated_server(
    #[values("Deployment", "DaemonSet", "StatefulSet")] kind: &str,
    #[values("Patch", "Apply")] write: &str,
) {
    holds(&Lab::new(json!({}), &[]).await.rest, kind, write).await;
}
