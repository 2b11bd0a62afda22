//! The rollout over running workloads.

use std::time::Duration;

use reconvoy_sim::{Cluster, Model, Object, PodStart, Webhooks, World};
use serde_json::{Value, json};

use super::{Lab, PROXY, env, wait, workload};

struct TypoIsFatal;

impl Model for TypoIsFatal {
    fn start_pod(&self, _: &mut World, pod: &Object) -> Option<PodStart> {
        pod["spec"].to_string().contains("typo").then_some(PodStart::Crashes)
    }
}

async fn lab(webhooks: Webhooks) -> Lab {
    let cluster = Cluster::builder().controllers().nodes(1).model(TypoIsFatal).webhooks(webhooks);
    let mut workloads =
        ["a", "b", "c"].map(|name| workload("Deployment", name, Value::Null)).to_vec();
    workloads.push(workload(
        "Deployment",
        "already-broken",
        json!([{"name": "A", "value": "typo"}]),
    ));
    Lab::on(
        cluster,
        json!({"httpsProxy": PROXY, "rollout": {"maxUnavailable": 1, "timeout": "1m"}}),
        &workloads,
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn p14_p21_p22_the_first_failure_halts_and_only_what_is_urgent_passes() {
    let lab = lab(Webhooks::new()).await;
    lab.set(json!({"httpsProxy": "http://typo.example.com:3128"})).await;
    wait(120).await;
    assert_eq!(lab.status().await["workloads"], json!({"Applied": 1, "Queued": 2, "Unhealthy": 1}));
    let events = lab.events().await;
    assert!(["Applied", "Waiting", "Unhealthy"].iter().all(|reason| events.contains(reason)));

    let mut new = workload("Deployment", "new", Value::Null);
    new["spec"]["replicas"] = json!(0);
    lab.apply(&new).await;
    assert!(env(&lab.get("new").await, 0)[0].contains("typo"), "a new workload does not queue");

    lab.set(json!({"httpsProxy": "http://right:3128"})).await;
    assert!(env(&lab.get("a").await, 0)[0].contains("right"), "nor does the correction");
    wait(120).await;
    assert_eq!(lab.status().await["workloads"], json!({"Applied": 5}));
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_cannot_be_written_holds_up_nobody() {
    let policy = Webhooks::new().validate("deployments.apps", |ask| {
        match ask.object.filter(|_| ask.subresource.is_empty()) {
            Some(it) if it["metadata"]["name"] == "a" && it.to_string().contains("PROXY") => {
                Err("no variables here".into())
            }
            _ => Ok(()),
        }
    });
    let status = lab(policy).await.status().await;
    assert_eq!(status["workloads"]["Applied"], 3);
    assert!(
        status["workloadRemarks"][0]["message"].as_str().unwrap().contains("no variables here"),
        "{status}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_later_failure_of_its_own_does_not_make_a_workload_halt_the_rest() {
    let lab = lab(Webhooks::new()).await;
    lab.apply(&workload("Deployment", "a", json!([{"name": "A", "value": "typo"}]))).await;
    lab.set(json!({"httpsProxy": "http://next:3128"})).await;
    wait(120).await;
    assert_eq!(lab.status().await["workloads"], json!({"Applied": 4}));
    assert!(env(&lab.get("c").await, 0)[0].contains("next"));
}

#[tokio::test(start_paused = true)]
async fn the_status_stays_small() {
    let overridden = |number| {
        workload("Deployment", &format!("w{number}"), json!([{"name": "no_proxy", "value": "a"}]))
    };
    let status =
        Lab::new(json!({"httpsProxy": PROXY}), &(0..200).map(overridden).collect::<Vec<_>>())
            .await
            .status()
            .await;
    assert!(status["workloads"]["Overridden"] == 200 && status.to_string().len() < 5000);
}

/// Its pods take a day to become Ready while their spec has the word `slow`.
struct Recovers;

impl Model for Recovers {
    fn start_pod(&self, _: &mut World, pod: &Object) -> Option<PodStart> {
        pod["spec"]
            .to_string()
            .contains("slow")
            .then_some(PodStart::WarmsUp(Duration::from_secs(86_400)))
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_member_is_deleted_only_if_our_change_made_it_slow() {
    let recovering = workload("StatefulSet", "recovering", json!([{"name": "A", "value": "slow"}]));
    let cluster = Cluster::builder().controllers().nodes(1).model(Recovers);
    let lab = Lab::on(
        cluster,
        json!({"httpsProxy": PROXY}),
        &[recovering, workload("StatefulSet", "db", Value::Null)],
    )
    .await;
    let pod = async |name: &str| {
        lab.rest.get(&format!("/api/v1/namespaces/default/pods/{name}-0")).await.unwrap()
    };
    let first = pod("recovering").await;
    for host in ["slow", "right"] {
        lab.set(json!({"httpsProxy": format!("http://{host}:3128")})).await;
        wait(120).await;
        assert!(pod("db").await["spec"].to_string().contains(host), "{host}");
    }
    assert_eq!(pod("recovering").await, first);
}
