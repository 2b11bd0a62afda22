//! proxy-env beside real installers.

use reconvoy_tests::{ControlPlane, Running, tools};
use rstest::rstest;
use serde_json::{Value, json};

use crate::proxy::{DEPLOYMENTS, NETWORK, OPT_IN, env, network, upstream, workload};

async fn start(plane: &ControlPlane, proxy: Value) -> Running {
    plane.apply(&std::fs::read_to_string(tools::crd("openshift-proxy-crd.yaml")).unwrap());
    plane.install_crd();
    plane.apply(&network(proxy).to_string());
    plane.start_operator("operator", "operator", &[])
}

#[tokio::test]
async fn the_upstream_cases_hold_in_both_write_modes() {
    let plane = ControlPlane::start().await;
    let _operator = start(&plane, json!({})).await;
    for kind in ["Deployment", "DaemonSet", "StatefulSet"] {
        for write in ["Patch", "Apply"] {
            upstream::holds(&plane.rest().await, kind, write).await;
        }
    }
}

#[tokio::test]
async fn any_installer_can_rename_and_remove_an_injected_container() {
    let plane = ControlPlane::start().await;
    let (rest, _operator) =
        (plane.rest().await, start(&plane, json!({"httpsProxy": "http://one"})).await);
    let chart = plane.folder().join("chart");
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: chart, version: 1.0.0}")
        .unwrap();
    for installer in ["server-side", "client-side", "helm"] {
        for names in [&["app", "sidecar"][..], &["renamed", "sidecar"], &["sidecar"]] {
            let mut manifest = workload("Deployment", installer, Value::Null);
            manifest["spec"]["template"]["metadata"]["annotations"][OPT_IN] = json!("app,renamed");
            manifest["spec"]["template"]["spec"]["containers"] =
                names.iter().map(|name| json!({"name": name, "image": "a"})).collect();
            std::fs::write(chart.join("templates/a.yaml"), manifest.to_string()).unwrap();
            match installer {
                "server-side" => plane.apply(&manifest.to_string()),
                "client-side" => drop(tools::feed(
                    plane.command("kubectl").args(["apply", "-f", "-"]),
                    &manifest.to_string(),
                )),
                _ => drop(tools::run(
                    plane.command("helm").args(["upgrade", "--install", "a"]).arg(&chart),
                )),
            }
            let is_right = |it: &Value| {
                let containers = it["spec"]["template"]["spec"]["containers"].as_array().unwrap();
                containers.len() == names.len()
                    && containers.iter().all(|it| it["env"].is_null() == (it["name"] == "sidecar"))
            };
            rest.until(&format!("{DEPLOYMENTS}/{installer}"), &format!("has {names:?}"), is_right)
                .await;
        }
    }
    rest.until(NETWORK, "has caught up", |it| it["status"]["workloads"]["UnknownContainer"] == 3)
        .await;
    assert!(
        plane
            .reconvoy(&["status"])
            .contains("Deployment default/helm (UnknownContainer): it has no container named app")
    );
    assert!(plane.reconvoy(&["route", "a.svc"]).starts_with("direct: the entry .svc"));
    assert!(
        plane
            .reconvoy(&["route", "example.com", "--workload", "deploy/helm"])
            .starts_with("direct: no proxy")
    );
}

#[rstest]
#[tokio::test]
async fn entries_that_an_undo_brings_back_are_ours(#[values("Patch", "Apply")] write: &str) {
    let plane = ControlPlane::with_controllers().await;
    let (rest, _operator) = (
        plane.rest().await,
        start(&plane, json!({"httpsProxy": "http://one", "write": write})).await,
    );
    let settled = async |what: &str, wanted: Option<&str>| {
        let holds = |it: &Value| {
            env(it, 0).first().map(String::as_str) == wanted
                && it["status"]["observedGeneration"] == it["metadata"]["generation"]
        };
        rest.until(&format!("{DEPLOYMENTS}/web"), what, holds).await["metadata"]["annotations"]["deployment.kubernetes.io/revision"].take()
    };
    let mut manifest = workload("Deployment", "web", Value::Null);
    manifest["metadata"]["annotations"] =
        manifest["spec"]["template"]["metadata"]["annotations"].take();
    manifest["spec"]["replicas"] = json!(0);
    plane.apply(&manifest.to_string());
    let revision = settled("is injected", Some("HTTPS_PROXY=http://one")).await;
    rest.merge(NETWORK, json!({"spec": {"proxy": {"httpsProxy": "http://two"}}})).await;
    settled("follows", Some("HTTPS_PROXY=http://two")).await;
    tools::run(plane.command("kubectl").args([
        "rollout",
        "undo",
        "deployment/web",
        "--to-revision",
        revision.as_str().unwrap(),
    ]));
    settled("is corrected", Some("HTTPS_PROXY=http://two")).await;
    rest.merge(NETWORK, json!({"spec": {"proxy": null}})).await;
    settled("is cleared", None).await;
    tools::run(plane.command("kubectl").args(["rollout", "undo", "deployment/web"]));
    settled("is cleared again", None).await;
}
