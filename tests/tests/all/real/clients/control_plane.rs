//! The real kube-controller-manager and scheduler against the simulated API server.

use reconvoy_tests::{Kubelets, Running, tools};
use serde_json::json;

use super::{Served, WEB};

#[tokio::test(flavor = "multi_thread")]
async fn the_real_controllers_and_scheduler_roll_a_deployment() {
    let served = Served::start(&[], &[]).await;
    let (rest, kubectl) =
        (served.rest(), |arguments| tools::run(&mut served.command("kubectl", arguments)));
    // Their only flags: where the server is, and to listen on no port of this machine.
    let programs = ["kube-controller-manager", "kube-scheduler"].map(|name| {
        let command = served.command(name, "--kubeconfig kubeconfig --secure-port 0");
        Running::start(&command, &served.folder.path().join(format!("{name}.log")))
    });
    rest.add_node("node-1").await;
    rest.merge(
        "/api/v1/nodes/node-1/status",
        json!({"status": {"allocatable": {"cpu": "4", "memory": "4Gi", "pods": "99"}}}),
    )
    .await;
    let _kubelets = Kubelets::without_scheduler(&rest);

    tools::feed(&mut served.command("kubectl", "apply -f -"), WEB);
    kubectl("expose deployment web --port 80");
    kubectl("scale deployment web --replicas 3");
    kubectl("rollout status deployment/web --timeout=90s");
    kubectl("set image deployment/web app=app:2");
    kubectl("rollout status deployment/web --timeout=60s");
    let pods = rest.list("/api/v1/namespaces/default/pods").await;
    let new: Vec<_> =
        pods.iter().filter(|it| it["spec"]["containers"][0]["image"] == "app:2").collect();
    assert_eq!(new.len(), 3);
    assert!(
        new.iter().all(|it| it["spec"]["serviceAccountName"] == "default"
            && it["spec"]["nodeName"] == "node-1")
    );
    assert!(kubectl("get events").contains("Successfully assigned"));
    assert_eq!(
        kubectl("get endpointslices -l kubernetes.io/service-name=web -o name").lines().count(),
        1
    );
    kubectl("delete deployment web --cascade=foreground --timeout=60s");
    assert_eq!(kubectl("get replicasets,pods -o name"), "");

    for program in programs {
        let log = program.output();
        let refusals =
            ["does not model", "is invalid", "cannot be handled", "protobuf", "Failed to watch"];
        assert_eq!(log.lines().find(|line| refusals.iter().any(|it| line.contains(it))), None);
    }
}
