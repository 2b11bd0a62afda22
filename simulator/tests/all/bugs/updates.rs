//! Bugs in rolling out a change.

use reconvoy_sim::{Model, Object, PodStart, Step, World};
use serde_json::{Value, json};

use super::{
    controller::{Pass, is_deleting},
    db, found_and_fixed, sim,
};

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
    let reconcile = async |pass: &Pass| {
        let (Some(db), Some(config)) =
            (pass.live("Db", "db").await?, pass.live("ConfigMap", "db").await?)
        else {
            return Ok(());
        };
        let (setting, pod) = (&db["spec"]["setting"], pass.live("Pod", "db").await?);
        let changed = config["data"]["setting"] != *setting;
        if changed {
            pass.patch(&config, json!({"data": {"setting": setting}})).await?;
        }
        let outdated = |pod: &Value| {
            if pass.fixed { pod["metadata"]["labels"]["setting"] != *setting } else { changed }
        };
        match pod {
            Some(pod) if outdated(&pod) && !is_deleting(&pod) => pass.delete(&pod, false).await,
            Some(_) => Ok(()),
            None => {
                let metadata = json!({"name": "db", "labels": pass.fixed.then(|| json!({"setting": setting}))});
                pass.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "db", "image": "db:1"}]}})).await
            }
        }
    };
    found_and_fixed("same-end-state", |fixed| {
        sim(json!({"setting": "old"}), fixed, reconcile)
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
    let reconcile = async |pass: &Pass| {
        let (Some(db), Some(deployment)) =
            (pass.live("Db", "db").await?, pass.live("Deployment", "db").await?)
        else {
            return Ok(());
        };
        let selector = json!({"kubernetes.io/os": db["spec"]["setting"]});
        if deployment["spec"]["template"]["spec"]["nodeSelector"] != selector
            && (pass.fixed || deployment["status"]["readyReplicas"] == 1)
        {
            pass.patch(
                &deployment,
                json!({"spec": {"template": {"spec": {"nodeSelector": selector}}}}),
            )
            .await?;
        }
        Ok(())
    };
    found_and_fixed("converges", |fixed| {
        sim(json!({"setting": "linux"}), fixed, reconcile)
            .load(DEPLOYMENT)
            .at("1m", Step::patch(db(json!({"setting": "lunix"}))))
            .at("3m", Step::patch(db(json!({"setting": "linux"}))))
            .expect("it runs", |world| world.list("pods", "").any(|pod| pod.has_condition("Ready")))
    });
}
