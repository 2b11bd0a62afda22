//! There and back under only the rights that `manifests` grants, with SIGKILL for the operator and Helm.

use std::{fs, os::unix::fs::PermissionsExt};

use reconvoy_tests::{ControlPlane, eventually, is_ready, tools};
use serde_json::{Value, json};

use crate::proxy::NETWORK;

const PENDING: &str =
    "/api/v1/namespaces/kube-system/secrets?labelSelector=status%3Dpending-upgrade";

/// While the file `doom` exists, it kills an upgrade as soon as its revision is pending.
fn killable_helm(plane: &ControlPlane) -> String {
    let (path, helm, kubectl) =
        (plane.folder().join("helm"), tools::program("helm"), tools::program("kubectl"));
    let script = format!(
        r#"#!/bin/bash
[[ $1 == upgrade && -e doom ]] || exec {helm:?} "$@"
{helm:?} "$@" <&0 &
{kubectl:?} get secrets -n kube-system -l status=pending-upgrade --watch -o name --request-timeout 30s | {{ read -r && kill -KILL $! && rm doom; }} &
wait %1"#
    );
    fs::write(&path, script).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.to_str().unwrap().into()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn init_restarts_nothing_plan_foretells_and_the_handover_goes_both_ways() {
    let plane = ControlPlane::with_controllers().await;
    let rest = plane.rest().await;
    let kubelets = plane.add_kubeadm_nodes_with_cilium(3).await;
    let charts = tools::charts().to_str().unwrap();

    plane.apply(&plane.reconvoy(&["manifests", "--allow-charts", charts]));
    plane.log_in_as("reconvoy");
    let count = async |app: &str| rest.running(app).await.len();

    let (helm, real_helm) = (killable_helm(&plane), tools::program("helm"));
    let flags = ["--lease-duration", "8s", "--helm", &helm, "--allow-charts", charts];
    let mut operator = plane.start_operator("reconvoy", "first", &flags);
    let described =
        plane.reconvoy(&["init", "--chart", charts, "--helm", real_helm.to_str().unwrap()]);
    plane.apply(&described);
    rest.until(NETWORK, "is adopted", is_ready).await;
    assert_eq!(kubelets.take_ended(), [].into(), "{described}");

    let sctp = json!({"metadata": {"name": "signalling"}, "spec": {"ports": [{"port": 3868, "protocol": "SCTP"}]}});
    rest.create("/api/v1/namespaces/default/services", sctp).await;
    let mut network: Value = serde_saphyr::from_str(&described).unwrap();
    let file = plane.folder().join("next.json");
    for (enabled, halfway, end) in [(false, 2, 0), (true, 1, 3)] {
        let change = json!({"apiServer": {"host": "192.0.2.10"}, "kubeProxy": {"enabled": enabled}, "rollout": {"soak": "1s", "accept": ["SCTP"]}});
        json_patch::merge(&mut network["spec"], &change);
        let mut paused = network.clone();
        paused["spec"]["rollout"]["paused"] = json!(true);
        fs::write(&file, paused.to_string()).unwrap();
        let mut plan = tools::confined(tools::built("reconvoy"), &plane.kubeconfig("operator"));
        let forecast: Value = tools::run(
            plan.args(["plan", "--json", "--seeds", "1", "--helm"])
                .arg(&real_helm)
                .arg("-f")
                .arg(&file),
        )
        .parse()
        .unwrap();
        assert!(
            plane.audit().iter().all(|it| it["verb"] == "get" || it["verb"] == "list"),
            "plan only reads"
        );
        let warnings = forecast["warnings"].to_string();
        assert!(warnings.contains("spec.rollout.paused: is left out"), "{warnings}");

        if !enabled {
            fs::write(plane.folder().join("doom"), "").unwrap();
        }
        plane.apply(&network.to_string());
        if !enabled {
            let is_killed = async || {
                !plane.folder().join("doom").exists() && !rest.list(PENDING).await.is_empty()
            };
            eventually("Helm was killed half-way", async || is_killed().await.then_some(())).await;
        }
        eventually("a node has switched", async || {
            (count("kube-proxy").await == halfway).then_some(())
        })
        .await;
        drop(operator);
        operator = plane.start_operator("reconvoy", &format!("after-{enabled}"), &flags);
        let status = rest.until(NETWORK, "is done", is_ready).await["status"].take();
        assert_eq!(
            (&status["kubeProxyEnabled"], count("kube-proxy").await),
            (&json!(enabled), end)
        );
        assert_eq!(json!(kubelets.take_ended()), forecast["restarts"], "{forecast:#}");
        assert!(!operator.output().contains("orbidden"), "{}", operator.output());
    }

    for (spec, complaint) in [
        (json!({"kubeProxy": {"mode": "IPAM"}}), "mode must be"),
        (json!({"kubeProxy": {"enabled": false}, "cilium": null}), "needs a replacement"),
    ] {
        let (code, reply) =
            rest.send("PATCH", NETWORK, "merge-patch+json", &json!({"spec": spec})).await;
        assert!(code == 422 && reply.to_string().contains(complaint), "{reply}");
    }
}
