//! Steps that wait, faults that are aimed, plans that are kept, and waivers that are needed.

use std::{future::pending, num::NonZero, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use reconvoy_sim::{Fault, FaultPlan, Model, Oracle, Process, Report, Search, Sim, Step, World};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::runs::{calm, set};

async fn label(process: &Process, node: &str, value: &str) -> kube::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"labels": {"a": value}}}));
    Api::<Node>::all(process.client()).patch(node, &PatchParams::default(), &patch).await.map(drop)
}

fn labelled<'a>(world: &'a World, node: &str) -> Option<&'a str> {
    world.get("nodes", "", node)?.label("a")
}

#[track_caller]
fn first_failure(report: &Report) -> String {
    report.failures().first().unwrap_or_else(|| panic!("{report}")).violation.to_string()
}

/// Its two writes are unguarded, so the first may land last. `chatter` is other requests.
fn unguarded(chatter: usize, node: &'static str) -> Sim {
    let main = move |process: Process| async move {
        for round in 0..chatter {
            set(&process, round).await?;
        }
        label(&process, node, "draft").await?;
        label(&process, node, "final").await?;
        pending::<kube::Result<()>>().await
    };
    Sim::new()
        .process("a", main)
        .faults([Fault::Timeout, Fault::Latency])
        .expect("it is final", move |it| labelled(it, node) == Some("final"))
}

#[test]
fn a_plan_shows_its_defect_whatever_else_the_code_requests_and_says_if_it_cannot() {
    let found = unguarded(0, "node-2").run();
    let text = found.plan().unwrap().to_string();
    assert!(
        text.contains("a: PATCH nodes/node-2") && text.matches("fault:").count() <= 2,
        "{text}"
    );
    let plan: FaultPlan = format!("\u{feff}{}", text.replace('\n', "\r\n")).parse().unwrap();
    for chatter in [0, 1, 7] {
        assert!(first_failure(&unguarded(chatter, "node-2").replay(&plan)).contains("it is final"));
    }
    assert!(first_failure(&unguarded(0, "node-1").replay(&plan)).contains("timeout never struck"));
    let misspelt = text.replace("timeout", "timout").parse().unwrap();
    assert!(first_failure(&unguarded(0, "node-2").replay(&misspelt)).contains("did you mean"));
}

/// One node every 100 seconds, each after a pod has been deleted.
fn slow_rollout(nodes: usize) -> Sim {
    let main = move |process: Process| async move {
        let (all, pods) =
            (Api::<Node>::all(process.client()), Api::<Pod>::default_namespaced(process.client()));
        for node in all
            .list(&Default::default())
            .await?
            .into_iter()
            .filter(|it| !it.metadata.labels.as_ref().unwrap().contains_key("a"))
        {
            let name = node.metadata.name.unwrap();
            sleep(Duration::from_secs(100)).await;
            pods.delete(&name, &Default::default()).await.ok();
            label(&process, &name, "done").await?;
        }
        pending::<kube::Result<()>>().await
    };
    let pod = |it| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: node-{it}}}, spec: {{containers: [{{name: a, image: a}}]}}}}\n---\n"
        )
    };
    let is_done = |world: &World| world.list("nodes", "").all(|it| it.label("a").is_some());
    calm()
        .nodes(nodes)
        .load((1..=nodes).map(pod).collect::<String>())
        .process("a", main)
        .expect("all are done", is_done)
}

#[test]
fn a_long_rollout_is_no_alarm_nor_is_a_restart_between_two_of_its_steps() {
    slow_rollout(30).check();
    slow_rollout(3).at("150s", Step::restart("a")).check();
}

#[test]
fn steps_wait_for_a_condition_and_for_rest() {
    let count = |wanted: usize| {
        Step::run(&format!("count to {wanted}"), move |world| {
            if world.list("nodes", "").filter(|it| it.label("a").is_some()).count() != wanted {
                world.violate("order", "", "the step has come at another time");
            }
            Ok(())
        })
    };
    slow_rollout(5).when(|it| labelled(it, "node-2").is_some(), count(2)).at_rest(count(5)).check();
    assert!(
        first_failure(&slow_rollout(1).when(|_| false, count(1)).run())
            .contains("has not happened")
    );
}

#[test]
fn a_waiver_that_is_idle_or_names_nothing_is_an_error() {
    let sim = calm().process("a", |_| pending::<()>());
    for (idle, complaint) in [
        (sim.clone().waive(Oracle::NoExtraDeletions, "pods/default/web-"), "no run needs waiving"),
        (sim.clone().waive(Oracle::NoExtraDeletions, "pod/default/web-"), "names nothing"),
        (sim.clone().tolerate("ports", "kubeadm"), "no run needs tolerating"),
        (sim.clone().ignore_field("spec.a"), "no run needs ignoring"),
    ] {
        assert!(first_failure(&idle.run()).contains(complaint));
    }
    assert!(Search::new().seeds(1).run(&sim.seeds(2).ignore_field("spec.a")).passed());
}

/// Twelve kinds of write, each made once.
fn varied() -> Sim {
    Sim::new().process("a", async |process: Process| {
        for writer in 0..12 {
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("m{writer}")}});
            let maps = Api::<ConfigMap>::default_namespaced(process.client());
            maps.patch(&format!("m{writer}"), &PatchParams::apply(&format!("w{writer}")), &Patch::Apply(map)).await?;
        }
        pending::<kube::Result<()>>().await
    })
}

fn pairs(report: &Report) -> Vec<(String, String)> {
    let json: Value = report.to_json().parse().unwrap();
    let writes = json["reached"]["faultsAtWrites"].as_object().unwrap().iter();
    let all = writes
        .flat_map(|(write, faults)| faults.as_object().unwrap().iter().map(move |it| (write, it)));
    all.filter(|(_, (_, count))| **count != 0)
        .map(|(write, (fault, _))| (write.clone(), fault.clone()))
        .collect()
}

#[test]
fn steering_reaches_more_and_is_the_same_on_any_number_of_threads() {
    let [one, three] =
        [1, 3].map(|jobs| Search::new().seeds(64).jobs(NonZero::new(jobs).unwrap()).run(&varied()));
    assert_eq!(one.trace_hash(), three.trace_hash());
    let batches = (0..8).map(|it| Search::new().first_seed(1 + it * 8).seeds(8).run(&varied()));
    let unsteered: std::collections::BTreeSet<_> = batches.flat_map(|it| pairs(&it)).collect();
    assert!(
        pairs(&one).len() * 10 > unsteered.len() * 12,
        "{} and {}",
        pairs(&one).len(),
        unsteered.len()
    );
}

#[test]
fn a_steered_seed_replays_alone() {
    let sim = unguarded(0, "node-2");
    let steered = sim.run().failures().iter().find(|it| it.seed > 100).unwrap().clone();
    assert_eq!(
        Search::new().first_seed(steered.seed).seeds(1).run(&sim).failures()[0].violation,
        steered.violation
    );
}

#[test]
fn an_episode_finds_what_a_fresh_process_gets_wrong_and_replays_from_its_plan() {
    let starts_over = async |process: Process| {
        for step in 1..=9 {
            label(&process, "node-1", &step.to_string()).await?;
            sleep(Duration::from_secs(5)).await;
        }
        pending::<kube::Result<()>>().await
    };
    let sim = calm().process("a", starts_over).invariant_of_changes(
        "it never goes back",
        |world, change| {
            world.now().elapsed().as_secs() > 100
                || change
                    .before
                    .as_ref()
                    .is_none_or(|it| it.label("a") <= change.object().label("a"))
        },
    );
    let report = Search::new().seeds(1).episodes(10).run(&sim);
    assert!(
        report.failures().iter().all(|it| it.is_episode)
            && first_failure(&report).contains("goes back")
    );
    assert!(
        first_failure(&sim.replay(&report.plan().unwrap().to_string().parse().unwrap()))
            .contains("goes back")
    );

    struct Unnamed;
    impl Model for Unnamed {
        fn observe(&self, world: &mut World, _: &reconvoy_sim::Change) {
            *world.state_mut::<u8>() = 1;
        }
    }
    assert!(
        Search::new()
            .seeds(1)
            .episodes(10)
            .run(&sim.model(Unnamed))
            .to_json()
            .contains(r#""episodes":0"#)
    );
}

#[test]
fn unequal_clocks_differ_in_what_they_show_and_in_how_fast_they_run() {
    let main = async |process: Process| {
        set(&process, "once").await?;
        sleep(Duration::from_secs(10)).await;
        let now = || process.call(|world, reply| reply.send(world.now()));
        let before = now().await.unwrap();
        sleep(Duration::from_secs(100)).await;
        let slept = now().await.unwrap().since(before).as_secs();
        assert!((90..=111).contains(&slept));
        process.mark(if slept == 100 { "exact" } else { "drifts" });
        pending::<kube::Result<()>>().await
    };
    let sim = calm().process("a", main).covers(["drifts"]).seeds(8);
    assert_eq!(sim.run().unreached().count(), 1);
    let report = sim.faults([Fault::UnequalClocks]).run();
    assert!(report.passed() && report.unreached().count() == 0, "{report}");
}

#[test]
fn a_restore_undoes_writes_and_is_off_unless_asked_for() {
    let once = async |process: Process| {
        set(&process, "first").await?;
        sleep(Duration::from_millis(500)).await;
        while label(&process, "node-1", "done").await.is_err() {
            sleep(Duration::from_secs(1)).await;
        }
        pending::<kube::Result<()>>().await
    };
    let sim = Sim::new()
        .process("a", once)
        .expect("it is done", |it| labelled(it, "node-1").is_some())
        .seeds(20);
    assert!(!sim.run().faults().contains_key("etcd-restore"));
    assert!(
        first_failure(&sim.faults([]).also_faults([Fault::EtcdRestore]).run())
            .contains("it is done")
    );
}
