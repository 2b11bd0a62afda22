//! Stand-ins for the scheduler and kubelets: they bind, start and remove pods at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::Rest;

pub struct Kubelets {
    dead: Arc<Mutex<BTreeSet<String>>>,
    /// The app and UID of each pod that was told to end.
    ended: Arc<Mutex<BTreeSet<(String, String)>>>,
    task: JoinHandle<()>,
}

impl Kubelets {
    /// A pod with the label `fragile` crashes if its spec has this word.
    pub const POISON: &str = "poison";

    /// Pods that name no node go to the first that is not cordoned.
    pub fn start(rest: &Rest) -> Self {
        Self::watching(rest, watcher::Config::default())
    }

    /// They see only the pods that someone else has bound.
    pub fn without_scheduler(rest: &Rest) -> Self {
        Self::watching(rest, watcher::Config::default().fields("spec.nodeName!="))
    }

    fn watching(rest: &Rest, config: watcher::Config) -> Self {
        let (rest, dead) = (rest.clone(), Arc::new(Mutex::default()));
        let ended = Arc::<Mutex<BTreeSet<_>>>::default();
        let (silent, log) = (dead.clone(), ended.clone());
        let task = tokio::spawn(async move {
            let mut pods =
                watcher(Api::<Pod>::all(rest.0.clone()), config).applied_objects().boxed();
            while let Some(event) = pods.next().await {
                match event {
                    Ok(pod) => {
                        let app = pod
                            .labels()
                            .get("name")
                            .or(pod.labels().get("k8s-app"))
                            .filter(|_| is_restarted(&pod));
                        log.lock().unwrap().extend(app.cloned().zip(pod.uid()));
                        tend(&rest, &json!(pod), &silent).await;
                    }
                    Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
                }
            }
        });
        Self { dead, ended, task }
    }

    /// How many pods of each app have ended since the last call.
    pub fn take_ended(&self) -> BTreeMap<String, u32> {
        let mut counts = BTreeMap::new();
        std::mem::take(&mut *self.ended.lock().unwrap())
            .into_iter()
            .for_each(|(app, _)| *counts.entry(app).or_default() += 1);
        counts
    }

    pub fn kill(&self, node: &str) {
        self.dead.lock().unwrap().insert(node.into());
    }
}

/// Whether it is deleted for its controller to replace it, and not by a drain.
fn is_restarted(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
        && pod.owner_references().iter().any(|it| it.controller == Some(true))
        && !json!(pod.status).to_string().contains("EvictionByEvictionAPI")
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A request that loses a race needs no retry: the winner's write brings another event.
async fn tend(rest: &Rest, pod: &Value, dead: &Mutex<BTreeSet<String>>) {
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}",
        metadata["namespace"].as_str().unwrap(),
        metadata["name"].as_str().unwrap()
    );
    match spec["nodeName"].as_str() {
        None => {
            let terms = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
                ["nodeSelectorTerms"];
            let nodes = rest.send("GET", "/api/v1/nodes", "json", &Value::Null).await.1;
            let open = nodes["items"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|it| it["spec"]["unschedulable"] != true);
            let open = open.and_then(|it| it["metadata"]["name"].as_str());
            let node =
                terms[0]["matchFields"][0]["values"][0].as_str().or(open).unwrap_or("node-1");
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": metadata["name"]}, "target": {"name": node}});
            rest.send("POST", &format!("{path}/binding"), "json", &binding).await;
        }
        Some(node) if dead.lock().unwrap().contains(node) => {}
        Some(_) if !metadata["deletionTimestamp"].is_null() => {
            rest.send(
                "DELETE",
                &path,
                "json",
                &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}),
            )
            .await;
        }
        Some(_)
            if pod["status"]["phase"] == "Pending"
                && spec.to_string().contains(Kubelets::POISON)
                && metadata["labels"]["fragile"].is_string() =>
        {
            let container = &spec["containers"][0];
            let state = json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": false, "restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
            let status = json!({"status": {"phase": "Running", "containerStatuses": [state]}});
            rest.send("PATCH", &format!("{path}/status"), "merge-patch+json", &status).await;
        }
        Some(_) if pod["status"]["phase"] == "Pending" => {
            let ready = json!([{"type": "Ready", "status": "True", "lastTransitionTime": metadata["creationTimestamp"]}]);
            let status = if spec["restartPolicy"] == "Always" {
                json!({"phase": "Running", "conditions": ready})
            } else {
                json!({"phase": "Succeeded"})
            };
            rest.send(
                "PATCH",
                &format!("{path}/status"),
                "merge-patch+json",
                &json!({"status": status}),
            )
            .await;
        }
        Some(_) => {}
    }
}
