//! Each oracle fails on wrong code; faults reach spawned tasks; reports hide what they must.

use std::{
    future::pending,
    num::NonZero,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use reconvoy_sim::{Fault, Matrix, Oracle, Process, Report, Search, Sim, Step};
use serde_json::json;
use tokio::time::sleep;

pub(crate) async fn set(process: &Process, value: impl ToString) -> kube::Result<()> {
    let patch = Patch::Apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"value": value.to_string()}}),
    );
    Api::<ConfigMap>::default_namespaced(process.client())
        .patch("a", &PatchParams::apply(process.name()).force(), &patch)
        .await
        .map(drop)
}

async fn keep_setting(process: Process, seconds: u64, value: impl Fn(u64) -> String) {
    for round in 0.. {
        set(&process, value(round)).await.ok();
        sleep(Duration::from_secs(seconds)).await;
    }
}

pub(crate) fn calm() -> Sim {
    Sim::new().nodes(1).faults([]).seeds(1)
}

#[track_caller]
fn trips(oracle: Oracle, sim: Sim) {
    let report = sim.run();
    assert_eq!(
        report.failures().first().map(|it| &*it.violation.invariant),
        Some(oracle.name()),
        "{report}"
    );
}

#[test]
fn unrest_is_told_apart() {
    trips(Oracle::NoHotLoop, calm().process("a", |it| keep_setting(it, 0, |_| "same".into())));
    trips(
        Oracle::Silence,
        calm().process("a", |it| keep_setting(it, 60, |round| round.to_string())),
    );
    trips(
        Oracle::NoHotLoop,
        calm().process("a", |_| {
            futures::StreamExt::for_each(futures::stream::repeat(()), |()| tokio::task::yield_now())
        }),
    );
    let repeats = calm().process("a", |it| keep_setting(it, 60, |_| "same".into()));
    repeats.check();
    trips(Oracle::Silence, repeats.clone().strict_silence());
    trips(Oracle::NoFight, repeats.process("b", |it| keep_setting(it, 60, |_| "other".into())));
}

#[test]
fn a_panic_in_a_spawned_task_is_seen() {
    trips(
        Oracle::NoPanic,
        calm().process("a", async |_| {
            tokio::spawn(async { panic!("lost") });
            pending::<()>().await
        }),
    );
}

#[test]
fn a_restart_that_rolls_a_workload_is_blamed_unless_waived() {
    let stamp = async |process: Process| {
        let template = json!({"metadata": {"labels": {"a": "b"}, "annotations": {"by": process.identity()}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": template}});
        Api::<Deployment>::default_namespaced(process.client())
            .patch("web", &PatchParams::apply("a"), &Patch::Apply(object))
            .await?;
        pending::<kube::Result<()>>().await
    };
    trips(Oracle::HarmlessRestart, calm().process("a", stamp));
    calm()
        .process("a", stamp)
        .waive(Oracle::HarmlessRestart, "deployments.apps/default/web")
        .check();
}

#[test]
fn a_controller_that_is_not_deterministic_is_told_so() {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let report = calm()
        .process("a", async |it| {
            (set(&it, RUNS.fetch_add(1, Ordering::Relaxed)).await.ok(), pending::<()>().await).1
        })
        .run();
    assert!(report.to_string().contains("Not deterministic"), "{report}");
}

#[test]
fn a_pause_and_a_crash_reach_spawned_tasks() {
    #[derive(Default)]
    struct Beats(Vec<(String, u64)>);
    let main = async |process: Process| {
        let beating = process.clone();
        tokio::spawn(async move {
            loop {
                let who = beating.identity().to_owned();
                beating
                    .call(|world, done| {
                        let now = world.now().elapsed().as_millis() as u64;
                        world.state_mut::<Beats>().0.push((who, now));
                        done.send(());
                    })
                    .await;
                sleep(Duration::from_millis(200)).await;
            }
        });
        set(&process, "once").await?;
        pending::<kube::Result<()>>().await
    };
    let holds = |check: fn(&[(String, u64)]) -> bool| {
        move |world: &reconvoy_sim::World| world.state::<Beats>().is_some_and(|it| check(&it.0))
    };
    let sim = calm().quiet_for("15s").converges_within("20s").process("a", main);
    let unbroken = holds(|all| {
        all.windows(2).all(|pair| pair[0].0 != pair[1].0 || pair[1].1 - pair[0].1 < 500)
    });
    assert!(sim.clone().expect("no gap", unbroken).run().passed());
    assert!(!sim.clone().expect("no gap", unbroken).faults([Fault::Pause]).seeds(5).run().passed());
    sim.expect("no earlier life beats on", holds(|all| all.is_sorted_by_key(|it| it.0.clone())))
        .faults([Fault::Crash])
        .seeds(5)
        .check();
}

#[test]
fn shards_share_the_runs_and_every_write_gets_two_crashes() {
    let main = async |it: Process| {
        set(&it, 1).await?;
        set(&it, 2).await?;
        pending::<kube::Result<()>>().await
    };
    let (sim, total) =
        (Sim::new().process("a", main), |report: Report| report.faults().values().sum::<u64>());
    let shards = [0, 1, 2].map(|index| {
        total(Search::new().seeds(8).shard(index, NonZero::new(3).unwrap()).run(&sim))
    });
    assert_eq!(shards.iter().sum::<u64>(), total(Search::new().seeds(8).run(&sim)));
    assert_eq!(total(Search::new().crash_every_write().run(&sim)), 4);
}

#[test]
fn reports_mask_secrets_and_keep_object_text_as_text() {
    let main = async |process: Process| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "annotations": {"copy": "hunter2"}}, "stringData": {"password": "hunter2"}});
        Api::<Secret>::default_namespaced(process.client())
            .patch("s", &PatchParams::apply("a"), &Patch::Apply(secret))
            .await?;
        set(&process, "<script>x</script>").await
    };
    let reports = [calm()
        .process("a", main)
        .invariant("no <b>map</b>", |world| world.list("configmaps", "").next().is_none())
        .run()];
    let html = Report::html(&reports);
    assert!(html.contains("data.password") && html.contains("&lt;script&gt;"));
    for text in [html, Report::junit(&reports)] {
        assert!(
            ["hunter2", "aHVudGVyMg", "<script", "<b>map"].iter().all(|it| !text.contains(it)),
            "{text}"
        );
    }
}

#[test]
fn a_matrix_finds_the_order_in_which_a_field_is_pruned() {
    let crd = |fields: &str| {
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: notes.example.com}}, spec: {{group: example.com, scope: Cluster, names: {{kind: Note, plural: notes}}, versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{{fields}}}}}}}}}]}}}}"
        )
    };
    let writes_once = async |process: Process| {
        let path = "/apis/example.com/v1/notes/a";
        crate::send(
            &process.client(),
            "PATCH",
            path,
            "application/merge-patch+json",
            br#"{"new": 1}"#.into(),
        )
        .await;
        pending::<()>().await
    };
    let base = calm().load("{apiVersion: example.com/v1, kind: Note, metadata: {name: a}}").at(
        "20m",
        Step::run("look", |world| {
            let has_field = world
                .list("customresourcedefinitions.apiextensions.k8s.io", "")
                .any(|it| it["spec"].to_string().contains("integer"));
            if has_field && world.list("notes.example.com", "").any(|note| note["new"].is_null()) {
                world.violate("kept", "", "the new field was pruned");
            }
            Ok(())
        }),
    );
    let matrix = Matrix::new("operator").release("v1", &crd(""), |_| pending::<()>()).release(
        "v2",
        &crd("new: {type: integer}"),
        writes_once,
    );
    let reports: Vec<_> = matrix.sims(&base).iter().map(Sim::run).collect();
    let failed: Vec<_> =
        reports.iter().filter(|it| !it.passed()).map(|it| it.to_string()).collect();
    assert_eq!((reports.len(), failed.len()), (6, 3), "{failed:?}");
    assert!(failed.iter().all(|story| story.contains("manifests last")), "{failed:?}");
}

#[test]
fn a_crash_loop_still_ends_in_a_verdict() {
    let looping = calm().process("a", async |_| Err::<(), _>("broken"));
    trips(Oracle::Converges, looping.expect("it works", |_| false));
}
