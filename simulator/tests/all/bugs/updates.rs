//! Bugs in rolling out a change.

use reconvoy_sim::{Model, Object, PodStart, Step, World};
use serde_json::{Value, json};

use super::{db, found_and_fixed, sim};

/// An application that reads its configuration once, at its start.
struct Application;

#[derive(Default)]
struct Loaded(Value);

impl Model for Application {
    fn start_pod(&self, world: &mut World, _: &Object) -> Option<PodStart> {
        world.state_mut::<Loaded>().0 =
            world.get("configmaps", "default", "db")?["data"]["setting"].clone();
        None
    }
}

/// konpyutaika/nifikop#49: once the new configuration is written, nothing looks changed.
#[test]
fn a_crash_between_writing_the_config_and_restarting_the_pod() {
    found_and_fixed("same-end-state", |fixed| {
        sim(json!({"setting": "old"}), fixed, "interrupted-restart")
            .load("{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {setting: old}}")
            .model(Application)
            .end_state(
                "the running configuration",
                |world| json!({"setting": world.state::<Loaded>().map(|it| &it.0)}),
            )
            .at("5m", Step::patch(db(json!({"setting": "new"}))))
    });
}

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {nodeSelector: {kubernetes.io/os: linux}, containers: [{name: db, image: 'db:1'}]}
";

/// k8ssandra/cass-operator#334: updates wait for ready pods, so the correction is never applied.
#[test]
fn the_fix_for_a_bad_spec_waits_for_the_pods_that_it_would_fix() {
    found_and_fixed("converges", |fixed| {
        sim(json!({"setting": "linux"}), fixed, "blocked-correction")
            .load(DEPLOYMENT)
            .at("1m", Step::patch(db(json!({"setting": "lunix"}))))
            .at("3m", Step::patch(db(json!({"setting": "linux"}))))
            .expect("it runs", |world| world.list("pods", "").any(|pod| pod.has_condition("Ready")))
    });
}
