//! What a release stored must open in every later one. The samples are of a cluster in the middle of
//! a handover. Never change one: to add another, set `RECONVOY_RECORD` to its path.

use std::{fs, path::PathBuf};

use reconvoy_tests::{NETWORK, is_ready};

use super::*;

const WEB: &str = "/apis/apps/v1/namespaces/default/deployments/web";
const KEYS: &str = "/api/v1/namespaces/kube-system/secrets/reconvoy-signing-keys";
const FILES: [(&str, File); 2] = [("state", File::State), ("kubelet", KUBELET)];

fn samples(extension: &str) -> Vec<String> {
    let folder = fs::read_dir(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("fixtures/stored"));
    let paths = folder.unwrap().map(|it| it.unwrap().path());
    let texts: Vec<_> = paths
        .filter(|it| it.extension().unwrap() == extension)
        .map(|it| fs::read_to_string(it).unwrap())
        .collect();
    assert!(!texts.is_empty());
    texts
}

async fn record() -> Value {
    let lab = Lab::new(json!({
        "kubeProxy": {"enabled": true, "runsAs": "HostService"}, "cilium": {"external": true},
        "kubelet": {"clusterDNS": "10.96.0.10"}, "proxy": {"httpsProxy": "http://proxy.example.com:3128"},
    }))
    .await;
    lab.rest.create(proxy::DEPLOYMENTS, proxy::workload("Deployment", "web", json!([]))).await;
    let host = lab.node("a").await;
    lab.set(json!({"kubeProxy": {"enabled": false}})).await;
    wait(20).await;
    let mut objects = Vec::new();
    for path in [NETWORK, "/api/v1/nodes/a", CONFIG, KEYS, WEB] {
        objects.push(lab.rest.get(path).await.unwrap());
    }
    let files: Value =
        FILES.map(|(name, file)| (name, host.get().files[&file].clone())).into_iter().collect();
    json!({"objects": objects, "files": files})
}

async fn resume(mut sample: Value) {
    let stored = &sample["objects"][0];
    let network: ClusterNetwork = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(
        (&json!(network.spec), &json!(network.status)),
        (&stored["spec"], &stored["status"])
    );
    assert!(sample["objects"][1].to_string().contains("Soaking"), "its node is in transit");

    let cluster = Cluster::builder().nodes(0).start();
    cluster.load(&json!(ClusterNetwork::crd()).to_string()).unwrap();
    for object in sample["objects"].as_array_mut().unwrap() {
        object["metadata"].as_object_mut().unwrap().remove("resourceVersion");
        cluster.with(|world| world.write_as("restore").create(object.clone())).unwrap();
    }
    let host = Memory::default();
    host.get().files =
        FILES.map(|(name, file)| (file, sample["files"][name].as_str().unwrap().into())).into();
    host.control(Service::Kubelet, Action::Start).await.unwrap();
    let (rest, client) = (Rest(cluster.client()), cluster.client());
    let lab = Lab { rest, operator: proxy::start_operator(cluster.client()), cluster };
    let connect = || std::future::ready(Ok::<_, Infallible>(Env::new(client.clone())));
    Agent::new(host.clone()).run("a", connect, wait(300)).await;

    let network = lab.rest.get(NETWORK).await.unwrap();
    assert!(is_ready(&network) && network["status"]["kubeProxyEnabled"] == false, "{network:#}");
    assert_eq!(lab.rest.get(WEB).await.unwrap()["spec"], sample["objects"][4]["spec"]);
    assert_eq!(lab.report("a").await["problem"], Value::Null);
    assert_eq!(host.get().log, ["Start kubelet"], "nothing is restarted or cleaned again");
}

#[tokio::test(start_paused = true)]
async fn a_stored_handover_goes_on_where_it_was() {
    if let Some(path) = std::env::var_os("RECONVOY_RECORD") {
        fs::write(path, format!("{:#}\n", record().await)).unwrap();
    }
    for sample in samples("json") {
        resume(sample.parse().unwrap()).await;
    }
}

#[test]
fn a_stored_scenario_still_passes() {
    for sample in samples("yaml") {
        reconvoy_scenarios::catalog().parse(&sample).unwrap().seeds(0).check();
    }
}
