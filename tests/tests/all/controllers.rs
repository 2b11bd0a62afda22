//! The built-in controllers: one body for the simulator's and for kube-controller-manager.

use std::{collections::BTreeMap, time::Duration};

use reconvoy_tests::{Kubelets, Rest, eventually};
use serde_json::{Value, json};

const APPS: &str = "/apis/apps/v1/namespaces/default";
const CORE: &str = "/api/v1/namespaces/default";

#[tokio::test(start_paused = true)]
async fn simulated_controllers_behave() {
    behave(&Rest(reconvoy_sim::Cluster::builder().controllers().start().client())).await;
}

pub async fn behave(rest: &Rest) {
    let kubelets = Kubelets::start(rest);
    for node in ["node-1", "node-2", "node-3"] {
        rest.add_node(node).await;
    }
    garbage_collection(rest).await;
    deployments(rest).await;
    stateful_sets(rest).await;
    jobs(rest).await;
    daemon_sets(rest, &kubelets).await;
    namespaces(rest).await;
}

fn workload(name: &str, spec: Value) -> Value {
    let pod = json!({"tolerations": [{"operator": "Exists"}], "containers": [{"name": "app", "image": "app:1"}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let mut object = json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}});
    json_patch::merge(&mut object["spec"], &spec);
    object
}

fn image(tag: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": tag}]}}}})
}

async fn pods(rest: &Rest, app: &str) -> Vec<Value> {
    rest.list(&format!("{CORE}/pods?labelSelector=app%3D{app}")).await
}

/// Long enough for a controller to have done what it should not.
async fn pause() {
    tokio::time::sleep(Duration::from_secs(2)).await;
}

/// The UID of the running pod on each node, once that is as wanted.
async fn daemons(
    rest: &Rest,
    what: &str,
    wanted: impl Fn(&BTreeMap<String, Value>) -> bool,
) -> BTreeMap<String, Value> {
    eventually(what, async || {
        let all = pods(rest, "daemon").await;
        let running = all.iter().filter(|pod| pod["status"]["phase"] == "Running");
        let by_node: BTreeMap<_, _> = running
            .map(|pod| {
                (pod["spec"]["nodeName"].as_str().unwrap().into(), pod["metadata"]["uid"].clone())
            })
            .collect();
        (by_node.len() == all.len() && wanted(&by_node)).then_some(by_node)
    })
    .await
}

async fn daemon_sets(rest: &Rest, kubelets: &Kubelets) {
    let set = format!("{APPS}/daemonsets/daemon");
    let affinity = |terms: Value| json!({"spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}}});
    let unless = |value: &str| json!({"matchExpressions": [{"key": "migrated", "operator": "NotIn", "values": [value]}]});
    let label = async |node: &str, value: Option<&str>| {
        rest.merge(
            &format!("/api/v1/nodes/{node}"),
            json!({"metadata": {"labels": {"migrated": value}}}),
        )
        .await;
    };
    let all_differ = |old: &BTreeMap<String, Value>, new: &BTreeMap<String, Value>| {
        new.len() == 3 && new.iter().all(|(node, uid)| old[node] != *uid)
    };
    rest.create(&format!("{APPS}/daemonsets"), workload("daemon", json!({}))).await;
    let first = daemons(rest, "each node has a pod", |it| it.len() == 3).await;

    rest.merge(&set, json!({"spec": {"template": affinity(json!([unless("no-such")]))}})).await;
    let second =
        daemons(rest, "a new affinity has replaced every pod", |it| all_differ(&first, it)).await;
    rest.merge(&set, json!({"spec": {"updateStrategy": {"type": "OnDelete"}, "template": affinity(json!([unless("other")]))}})).await;
    pause().await;
    assert_eq!(
        daemons(rest, "the pods are seen", |_| true).await,
        second,
        "OnDelete in the same patch replaces none"
    );
    rest.merge(&set, json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}}})).await;
    let third = daemons(rest, "RollingUpdate has caught up", |it| all_differ(&second, it)).await;

    let linux = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]});
    rest.merge(&set, json!({"spec": {"updateStrategy": {"type": "OnDelete"}, "template": affinity(json!([linux, unless("yes")]))}})).await;
    label("node-1", Some("yes")).await;
    label("node-2", Some("yes")).await;
    pause().await;
    assert_eq!(daemons(rest, "the pods are seen", |_| true).await, third, "terms are alternatives");
    rest.merge(&set, json!({"spec": {"template": affinity(json!([unless("yes")]))}})).await;
    let left =
        daemons(rest, "both labelled nodes lose their pod, whatever maxUnavailable says", |it| {
            it.len() == 1
        })
        .await;
    assert_eq!(left["node-3"], third["node-3"]);
    rest.merge("/api/v1/nodes/node-1", json!({"spec": {"unschedulable": true}})).await;
    label("node-1", None).await;
    rest.add_node("node-4").await;
    let before = daemons(rest, "a cordoned node and a new one get pods", |it| {
        it.keys().eq(["node-1", "node-3", "node-4"])
    })
    .await;

    kubelets.kill("node-4");
    label("node-4", Some("yes")).await;
    rest.until(&set, "the counter drops at once", |it| it["status"]["desiredNumberScheduled"] == 2)
        .await;
    let terminating = async || {
        pods(rest, "daemon")
            .await
            .iter()
            .find(|pod| pod["metadata"]["deletionTimestamp"].is_string())
            .cloned()
    };
    eventually("its pod is Terminating", terminating).await;
    label("node-4", None).await;
    rest.until(&set, "the Terminating pod counts as ready", |it| it["status"]["numberReady"] == 3)
        .await;
    pause().await;
    assert_eq!(
        daemons(rest, "the pods are seen", |_| true).await,
        before,
        "no replacement appears"
    );
}

async fn garbage_collection(rest: &Rest) {
    let map = |name: &str| format!("{CORE}/configmaps/{name}");
    let create = async |name: &str, owners: &[&Value], finalizers: &[&str]| {
        let reference = |it: &&Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": it["metadata"]["name"], "uid": it["metadata"]["uid"], "blockOwnerDeletion": true});
        let metadata = json!({"name": name, "ownerReferences": owners.iter().map(reference).collect::<Value>(), "finalizers": finalizers});
        rest.create(&format!("{CORE}/configmaps"), json!({"metadata": metadata})).await
    };
    let (a, b) = (create("a", &[], &[]).await, create("b", &[], &[]).await);
    let child = create("child", &[&a], &[]).await;
    create("grandchild", &[&child], &[]).await;
    create("shared", &[&a, &b], &[]).await;
    rest.delete(&map("a"), "Background").await;
    rest.until_gone(&map("grandchild")).await;
    rest.until(&map("shared"), "keeps its other owner", |it| {
        it["metadata"]["ownerReferences"].as_array().unwrap().len() == 1
    })
    .await;

    rest.delete(&map("b"), "Orphan").await;
    rest.until_gone(&map("b")).await;
    assert!(rest.get(&map("shared")).await.unwrap()["metadata"]["ownerReferences"].is_null());

    let namesake = create("a", &[], &[]).await;
    create("late", &[&a], &[]).await;
    rest.until_gone(&map("late")).await;

    create("slow", &[&namesake], &["example.com/hold"]).await;
    pause().await;
    rest.delete(&map("a"), "Foreground").await;
    rest.until(&map("slow"), "is being deleted", |it| {
        it["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
    assert_eq!(
        rest.get(&map("a")).await.unwrap()["metadata"]["finalizers"],
        json!(["foregroundDeletion"])
    );
    rest.merge(&map("slow"), json!({"metadata": {"finalizers": null}})).await;
    rest.until_gone(&map("a")).await;
}

async fn deployments(rest: &Rest) {
    let path = format!("{APPS}/deployments/web");
    let done = |generation: i64| {
        move |it: &Value| {
            let status = &it["status"];
            status["observedGeneration"] == generation
                && ["replicas", "updatedReplicas", "availableReplicas"]
                    .iter()
                    .all(|it| status[it] == 2)
        }
    };
    rest.create(&format!("{APPS}/deployments"), workload("web", json!({"replicas": 2}))).await;
    rest.until(&path, "is available", done(1)).await;
    rest.merge(&path, image("app:2")).await;
    let rolled = rest.until(&path, "has rolled", done(2)).await;
    assert_eq!(rolled["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
    assert_eq!(rest.list(&format!("{APPS}/replicasets")).await.len(), 2);

    let budget = json!({"metadata": {"name": "web"}, "spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}}});
    let budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    rest.create(budgets, budget).await;
    rest.until(&format!("{budgets}/web"), "is counted", |it| it["status"]["currentHealthy"] == 2)
        .await;
    let name = eventually("the old pods are gone", async || {
        Some(pods(rest, "web").await).filter(|it| it.len() == 2)
    })
    .await[0]["metadata"]["name"]
        .take();
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    let evict = async || {
        rest.send(
            "POST",
            &format!("{CORE}/pods/{}/eviction", name.as_str().unwrap()),
            "json",
            &eviction,
        )
        .await
        .0
    };
    // kube's own client would retry a 429, so the refusal is seen as the pod staying.
    assert!(
        tokio::time::timeout(Duration::from_secs(1), evict())
            .await
            .ok()
            .is_none_or(|code| code == 429)
    );
    assert!(pods(rest, "web").await.iter().any(
        |pod| pod["metadata"]["name"] == name && pod["metadata"]["deletionTimestamp"].is_null()
    ));
    rest.merge(&format!("{budgets}/web"), json!({"spec": {"minAvailable": 1}})).await;
    eventually("the eviction is allowed", async || (evict().await == 201).then_some(())).await;
    rest.delete(&path, "Background").await;
    eventually("its pods are collected", async || pods(rest, "web").await.is_empty().then_some(()))
        .await;
}

async fn stateful_sets(rest: &Rest) {
    let path = format!("{APPS}/statefulsets/db");
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let spec = json!({"replicas": 3, "volumeClaimTemplates": [claim], "updateStrategy": {"rollingUpdate": {"partition": 1}}});
    rest.create(&format!("{APPS}/statefulsets"), workload("db", spec)).await;
    rest.until(&path, "is ready", |it| it["status"]["readyReplicas"] == 3).await;
    rest.merge(&path, image("app:2")).await;
    let images = async || {
        pods(rest, "db")
            .await
            .iter()
            .map(|pod| pod["spec"]["containers"][0]["image"].clone())
            .collect::<Vec<_>>()
    };
    eventually("it has rolled down to the partition", async || {
        (images().await == ["app:1", "app:2", "app:2"]).then_some(())
    })
    .await;
    rest.merge(&format!("{path}/scale"), json!({"spec": {"replicas": 1}})).await;
    eventually("it has shrunk from the top", async || (images().await == ["app:1"]).then_some(()))
        .await;
    let claims = rest.list(&format!("{CORE}/persistentvolumeclaims")).await;
    assert!(claims.iter().map(|it| &it["metadata"]["name"]).eq(&[
        "data-db-0",
        "data-db-1",
        "data-db-2"
    ]));
}

async fn jobs(rest: &Rest) {
    let jobs = "/apis/batch/v1/namespaces/default/jobs";
    let spec = json!({"selector": null, "completions": 3, "parallelism": 2, "template": {"spec": {"restartPolicy": "Never"}}});
    rest.create(jobs, workload("batch", spec)).await;
    let complete = |it: &Value| it["status"]["completionTime"].is_string();
    assert_eq!(
        rest.until(&format!("{jobs}/batch"), "is complete", complete).await["status"]["succeeded"],
        3
    );
    assert_eq!(pods(rest, "batch").await.len(), 3);
}

async fn namespaces(rest: &Rest) {
    let (namespace, maps) = ("/api/v1/namespaces/doomed", "/api/v1/namespaces/doomed/configmaps");
    rest.create("/api/v1/namespaces", json!({"metadata": {"name": "doomed"}})).await;
    rest.create(maps, json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}))
        .await;
    rest.delete(namespace, "Background").await;
    rest.until(&format!("{maps}/held"), "is being deleted", |it| {
        it["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
    assert_eq!(rest.send("POST", maps, "json", &json!({"metadata": {"name": "new"}})).await.0, 403);
    assert_eq!(rest.get(namespace).await.unwrap()["status"]["phase"], "Terminating");
    rest.merge(&format!("{maps}/held"), json!({"metadata": {"finalizers": null}})).await;
    rest.until_gone(namespace).await;
}
