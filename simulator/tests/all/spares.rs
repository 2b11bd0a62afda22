//! No server can guard a create, so a fault can bring about one too many. That alone is no alarm.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use reconvoy_sim::{Fault, Process, Sim, Step};
use serde_json::json;
use tokio::time::sleep;

use crate::runs::calm;

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    DeletesSpares,
    LeavesSpares,
    StartsAnotherEachTime,
    ReplacesItEachTime,
}

/// It wants one pod, which runs to its end unless it is always restarted.
fn one_pod(restart_policy: &'static str, habit: Habit, fault: Fault) -> Option<String> {
    let main = move |process: Process| async move {
        let pods = Api::<Pod>::default_namespaced(process.client());
        let spec =
            json!({"restartPolicy": restart_policy, "containers": [{"name": "a", "image": "a"}]});
        let pod = json!({"metadata": {"generateName": "work-"}, "spec": spec});
        for pass in 0.. {
            let mut all = pods.list(&ListParams::default()).await?.items;
            all.retain(|it| it.metadata.deletion_timestamp.is_none());
            let kept = match habit {
                Habit::DeletesSpares => 1,
                Habit::ReplacesItEachTime if pass == 0 => 0,
                _ => usize::MAX,
            };
            for spare in all.iter().skip(kept) {
                pods.delete(&spare.name_any(), &Default::default()).await?;
            }
            if all.is_empty() || (habit == Habit::StartsAnotherEachTime && pass == 0) {
                pods.create(&Default::default(), &serde_json::from_value(pod.clone()).unwrap())
                    .await?;
            }
            sleep(Duration::from_secs(10)).await;
        }
        Ok::<_, kube::Error>(())
    };
    let sim = Sim::new().process("a", main).without_oracle(reconvoy_sim::Oracle::HarmlessRestart);
    let report = sim.faults([fault]).seeds(12).run();
    report.failures().first().map(|it| it.violation.invariant.clone())
}

#[test]
fn a_spare_may_be_deleted_and_the_pod_that_was_wanted_may_not() {
    assert_eq!(one_pod("Always", Habit::DeletesSpares, Fault::LateWrite), None);
    let harm = one_pod("Always", Habit::ReplacesItEachTime, Fault::Crash);
    assert_eq!(harm.as_deref(), Some("no-extra-deletions"));
}

#[test]
fn a_spare_may_stay_only_if_it_has_finished_and_could_not_be_helped() {
    assert_eq!(one_pod("Never", Habit::LeavesSpares, Fault::LateWrite), None);
    let leak = one_pod("Always", Habit::LeavesSpares, Fault::LateWrite);
    let repeat = one_pod("Never", Habit::StartsAnotherEachTime, Fault::Crash);
    assert_eq!([leak.as_deref(), repeat.as_deref()], [Some("same-end-state"); 2]);
}

#[test]
fn what_a_stale_view_has_brought_back_may_be_deleted_again() {
    const WISH: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: wish}}";
    let main = async |process: Process| {
        let maps = Api::<ConfigMap>::default_namespaced(process.client());
        let child = Patch::Apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child"}}),
        );
        while let Ok(seen) = maps.list(&ListParams::default().match_any()).await {
            match seen.iter().any(|it| it.name_any() == "wish") {
                true => drop(maps.patch("child", &PatchParams::apply("a"), &child).await.unwrap()),
                false => drop(maps.delete("child", &Default::default()).await),
            }
            sleep(Duration::from_secs(2)).await;
        }
    };
    let sim = calm().load(WISH).process("a", main).at("10s", Step::delete(WISH));
    sim.faults([Fault::StaleRestart]).seeds(12).check();
}
