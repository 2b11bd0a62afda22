//! What ordinary controllers do is no alarm, and what ends them is told.

use std::{
    env,
    future::pending,
    os::unix::process::ExitStatusExt,
    process::{self, Command, Output},
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{Controller, controller::Action},
};
use reconvoy_sim::{Fault, Process, Sim, Step};
use serde_json::json;
use tokio::time::sleep;

use crate::runs::{calm, set};

const HELD: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/hold]}}";

fn maps(process: &Process) -> Api<ConfigMap> {
    Api::default_namespaced(process.client())
}

/// Runs one test of this file in a program of its own. Gives `None` inside that program.
fn in_a_child(test: &str) -> Option<Output> {
    if env::var_os("RECONVOY_IS_CHILD").is_some() {
        return None;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &format!("ordinary::{test}")]).env("RECONVOY_IS_CHILD", "1");
    Some(command.current_dir(env::temp_dir()).output().unwrap())
}

async fn until_a_signal(process: Process) {
    let reconcile = async |_, process: Arc<Process>| {
        set(&process, "seen").await.map(|()| Action::await_change())
    };
    Controller::new(maps(&process), Default::default())
        .shutdown_on_signal()
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), process.into())
        .for_each(async |_| {})
        .await;
}

#[test]
fn a_controller_may_wait_for_a_signal_and_that_still_ends_the_program() {
    if let Some(child) =
        in_a_child("a_controller_may_wait_for_a_signal_and_that_still_ends_the_program")
    {
        return assert_eq!(child.status.signal(), Some(15), "{child:?}");
    }
    let sim = calm().load(HELD).process("a", until_a_signal).faults([Fault::Crash]).seeds(3);
    sim.expect("it has run", |world| world.get("configmaps", "default", "a").is_some()).check();
    signal_hook::low_level::raise(15).unwrap();
}

#[test]
fn an_exit_fails_the_test_with_the_story_so_far() {
    if let Some(child) = in_a_child("an_exit_fails_the_test_with_the_story_so_far") {
        let said = String::from_utf8_lossy(&child.stderr);
        assert!(!child.status.success(), "{child:?}");
        for part in [
            "start-up, without faults:",
            "creates ConfigMap default/a",
            "broken on quitter at",
            "calls process::exit",
        ] {
            assert!(said.contains(part), "{part:?} is not in {said}");
        }
        return;
    }
    let quit = async |it: Process| set(&it, "once").await.map(|()| process::exit(0));
    calm().named("start-up").process("quitter", quit).check();
}

fn copies(what: fn(&Process, &ConfigMap) -> String) -> Sim {
    let main = move |process: Process| async move {
        let source = maps(&process)
            .patch(
                "held",
                &PatchParams::apply("a"),
                &Patch::Merge(json!({"data": {"by": process.identity()}})),
            )
            .await?;
        set(&process, what(&process, &source)).await?;
        pending::<kube::Result<()>>().await
    };
    calm().load(HELD).process("a", main).ignore_field("data.by").faults([Fault::Crash]).seeds(8)
}

#[test]
fn copies_of_versions_and_times_are_not_compared_but_other_values_are() {
    copies(|_, source| source.resource_version().unwrap()).check();
    let minutes = |it: &Process, _: &ConfigMap| {
        (it.clock()().duration_since(UNIX_EPOCH).unwrap().as_secs() / 60).to_string()
    };
    copies(minutes).check();
    let report = copies(|it, _| it.identity().into()).run();
    assert_eq!(report.failures()[0].violation.invariant, "same-end-state", "{report}");
}

fn made_again(finalizer_takes: u64) -> Sim {
    let main = move |process: Process| async move {
        sleep(Duration::from_secs(finalizer_takes)).await;
        if maps(&process).get("held").await?.metadata.deletion_timestamp.is_some() {
            let release = Patch::Merge(json!({"metadata": {"finalizers": []}}));
            maps(&process).patch("held", &PatchParams::default(), &release).await?;
        }
        pending::<kube::Result<()>>().await
    };
    let edit = "{apiVersion: v1, kind: ConfigMap, metadata: {name: held}, data: {edited: 'yes'}}";
    (calm().load(HELD).process("a", main))
        .at("1s", Step::delete(HELD))
        .at("5s", Step::apply(HELD))
        .at("6s", Step::patch(edit))
        .expect("it is back", |world| {
            world
                .get("configmaps", "default", "held")
                .is_some_and(|it| !it.is_deleting() && it["data"]["edited"] == "yes")
        })
}

#[test]
fn steps_wait_in_order_for_an_object_to_go_before_it_is_made_again() {
    made_again(400).check();
    let report = made_again(100_000).run().to_string();
    assert!(report.contains("still waits for ConfigMap default/held to go"), "{report}");
}

/// It makes a child for an owner that is gone, over and over.
fn orphans(for_seconds: u64) -> Sim {
    let main = move |process: Process| async move {
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"});
        let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child", "ownerReferences": [owner]}});
        let keep = async {
            loop {
                maps(&process)
                    .patch("child", &PatchParams::apply("a"), &Patch::Apply(&child))
                    .await
                    .ok();
            }
        };
        tokio::time::timeout(Duration::from_secs(for_seconds), keep).await.ok();
        pending::<()>().await
    };
    calm().quiet_for("10s").converges_within("50s").process("a", main)
}

#[test]
fn answering_the_garbage_collector_is_no_hot_loop_and_the_story_shows_it() {
    orphans(30).check();
    let report = orphans(100_000).run();
    assert_eq!(report.failures()[0].violation.invariant, "silence", "{report}");
    assert!(report.to_string().contains(" deletes ConfigMap default/child"), "{report}");
}

#[test]
fn a_name_may_copy_a_version() {
    let main = async |process: Process| {
        let made = maps(&process).list(&kube::api::ListParams::default().labels("made")).await?;
        if made.items.is_empty() {
            let touch = Patch::Merge(json!({"data": {"by": process.identity()}}));
            let source = maps(&process).patch("held", &PatchParams::default(), &touch).await?;
            let name = format!("at-{}", source.resource_version().unwrap());
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"made": ""}}});
            maps(&process).patch(&name, &PatchParams::apply("a"), &Patch::Apply(map)).await?;
        }
        pending::<kube::Result<()>>().await
    };
    let sim = calm().load(HELD).process("a", main).ignore_field("data.by");
    sim.faults([Fault::CrashAfterWrite]).seeds(8).check();
}
