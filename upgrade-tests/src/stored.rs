//! A real cluster's objects, as the release before left them in the middle of a handover and of a
//! proxy rollout. Two canaries are selected: one is done, and one is taking the health ports.

use reconvoy_scenarios::{SimulatedHelm, catalog, operator};
use reconvoy_sim::{ApiError, Process, Search, Step, World};
use serde_json::{Value, json};

const OBJECTS: &str = include_str!("../stored/objects.jsonl");
const VALUES: &str = include_str!("../stored/cilium-values.json");
const STORY: &str = include_str!("../stories/stored.yaml");

fn restore(world: &mut World) -> Result<(), ApiError> {
    OBJECTS.lines().try_for_each(|line| {
        let mut object: Value = line.parse().unwrap();
        object["metadata"].as_object_mut().unwrap().remove("resourceVersion");
        if object["kind"] == "Node" {
            object["spec"] = json!({});
        }
        world.write_as("restore").create(object).map(drop)
    })
}

/// Helm's own records were not kept, so the release is made again from its values. The cordon is too,
/// since the invariants go by who has set one.
async fn as_the_earlier_operator(process: Process) {
    let request = http::Request::patch("/api/v1/nodes/worker-2")
        .header("content-type", "application/merge-patch+json");
    let cordon = json!({"spec": {"unschedulable": true}}).to_string();
    process.client().request_text(request.body(cordon.into()).unwrap()).await.unwrap();
    SimulatedHelm::new(&process)
        .upgrade_unlabelled("1.18.4", &VALUES.parse().unwrap())
        .await
        .unwrap();
    std::future::pending().await
}

#[test]
fn this_release_finishes_both() {
    // Its timeout was for stand-in kubelets, whose agents route at once.
    let everywhere = json!({
        "apiVersion": "reconvoy.dev/v1alpha1", "kind": "ClusterNetwork", "metadata": {"name": "cluster"},
        "spec": {"rollout": {"nodeSelector": null, "timeout": "10m"}},
    });
    let sim = (catalog()
        .parse(STORY)
        .unwrap()
        .setup(restore)
        .process("earlier", as_the_earlier_operator))
    .at_rest(Step::stop("earlier"))
    .at_rest(Step::start("operator", operator))
    .at_rest(Step::patch(everywhere.to_string()))
    // It starts in a cluster that is at rest only for want of an operator.
    .without_oracle(reconvoy_sim::Oracle::HarmlessRestart);
    let report = Search::new().seeds(0).run(&sim);
    assert!(report.passed(), "{}", crate::account(report, 0));
}
