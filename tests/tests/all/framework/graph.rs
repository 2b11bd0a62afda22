//! Edges, children, teardown, and machines.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use reconvoy::{
    Applies, Children, Error, Graph, GraphBuilder, GraphError, Machine, Outcome, Source, State,
    Stored,
};
use reconvoy_sim::Step;

use super::{APPS, App, app, child, condition, config_map, holding, maps, only, resize, sim};

#[test]
fn what_types_cannot_rule_out_is_named() {
    let error = |add: &dyn Fn(&mut GraphBuilder<App>)| {
        let mut graph = Graph::builder();
        child(&mut graph, "a");
        add(&mut graph);
        graph.disable("a").build().err().unwrap()
    };
    let foreign = child(&mut Graph::builder(), "a").output();
    assert_eq!(
        error(&|it| drop(child(it, "b").after(&foreign).output())),
        GraphError::ForeignOutput("b".into())
    );
    assert_eq!(error(&|it| drop(child(it, "a").output())), GraphError::Duplicate("a".into()));
    let record = || Stored::<u32>::declare("intents");
    let reserved = error(&|it| drop(it.add("b", record(), |_, _, _| async { Ok(()) }).output()));
    assert_eq!(reserved, GraphError::ReservedRecord("intents".into()));
    assert!(
        matches!(Graph::<App>::builder().disable("c").build(), Err(GraphError::Unknown { name, .. }) if name == "c")
    );
}

#[test]
fn outputs_flow_while_waiting_and_a_failure_holds_back_only_its_dependants() {
    let graph = || {
        let mut graph = Graph::<App>::builder();
        let nested = graph.nest("nested", |graph| {
            let doubled = graph.add("source", (), |(), app, _| async move {
                Ok((Outcome::waiting("Forever", ""), app.spec.size * 2))
            });
            let doubled = doubled.output();
            child(graph, "patient").after(&doubled);
            doubled
        });
        let inputs = (nested.optional().output(), Children::declare());
        graph.add("sink", inputs, |(doubled, maps), _, _| async move {
            maps.own("sink", holding("n", doubled)).await
        });
        let broken =
            graph.add("broken", (), |(), _, _| async { Err::<(), _>(Error::msg("out of order")) });
        let broken = broken.optional().output();
        child(&mut graph, "held").after(&broken).optional();
        graph
    };
    sim(graph)
        .at("1m", resize(5))
        .invariant("nothing runs before its turn", |world| {
            maps(world).iter().all(|name| *name == "sink")
        })
        .expect("the result arrives", |world| {
            world.list("configmaps", "default").any(|it| it["data"]["n"] == "10")
        })
        .expect("each has its own condition", |world| {
            let reasons = ["NestedReady", "SinkReady", "BrokenReady", "HeldReady", "Ready"]
                .map(|it| condition(world, it)["reason"].take());
            reasons == ["Forever", "Ready", "Failed", "Dependency", "Ready"]
                && condition(world, "Ready")["observedGeneration"] == 2
        })
        .expect("the failure is one Event", |world| {
            world.list("events", "").filter(|it| it["message"] == "out of order").count() == 1
        })
        .check();
}

#[test]
fn children_are_repaired_and_pruned_but_never_by_a_stale_view() {
    let graph = || {
        only("shards", Children::declare(), |maps, app, _| async move {
            for number in 0..app.spec.size {
                maps.own(format!("shard-{number}"), holding("a", "b")).await?;
            }
            Ok(())
        })
    };
    sim(graph)
        .load(config_map("foreign", "{}"))
        .at("1m", resize(4))
        .at("2m", Step::apply(config_map("shard-0", "{a: tampered}")))
        .at("3m", resize(3))
        .expect("the right shards", |world| {
            maps(world) == ["foreign", "shard-0", "shard-1", "shard-2"]
        })
        .expect("the edit is undone", |world| {
            world.get("configmaps", "default", "shard-0").is_some_and(|it| it["data"]["a"] == "b")
        })
        .check();
}

#[test]
fn teardown_runs_in_reverse_when_a_condition_ends_and_under_the_finalizer() {
    let graph = || {
        let mut graph = Graph::builder().finalizer("teardown");
        let base = child(&mut graph, "base").output();
        let middle =
            child(&mut graph, "middle").after(&base).when(|app| app.spec.size > 1).output();
        child(&mut graph, "top").after(&middle);
        graph
    };
    // A creation that a dead process sent long ago can land in any order.
    let sim = sim(graph)
        .without_faults([reconvoy_sim::Fault::LateWrite, reconvoy_sim::Fault::Pause])
        .at("10m", resize(1));
    let sim = sim.invariant("nothing outlives what it needs", |world| {
        ["base", "middle", "top"].starts_with(&maps(world))
    });
    sim.clone().expect("only the base is left", |world| maps(world) == ["base"]).check();
    sim.at("11m", resize(2))
        .at("20m", Step::delete(app(0)))
        .invariant("the App goes last", |world| {
            world.list(APPS, "").next().is_some() || maps(world).is_empty()
        })
        .expect("it is gone", |world| world.list(APPS, "").next().is_none())
        .check();
}

#[test]
fn a_memo_of_one_type_leaves_that_of_another() {
    let count = |(), _, context: reconvoy::Context| async move {
        context.memo(|it: &mut u32| *it = 7);
        context.memo(|it: &mut bool| *it = true);
        Ok(Outcome::ready_with("Kept", context.memo(|it: &mut u32| it.to_string())))
    };
    sim(move || only("memo", (), count))
        .expect("it is kept", |world| condition(world, "MemoReady")["message"] == "7")
        .seeds(1)
        .check();
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
enum Payment {
    New,
    Sending { id: u64 },
    GaveUp,
}

impl State for Payment {
    const NAME: &str = "payment";
    const TRANSITIONS: &[(&str, &str)] = &[("New", "Sending"), ("Sending", "GaveUp")];

    fn initial() -> Self {
        Self::New
    }

    fn timeout(&self) -> Option<Duration> {
        matches!(self, Self::Sending { .. }).then_some(Duration::from_secs(100))
    }
}

fn payment() -> GraphBuilder<App> {
    let inputs = (Stored::<Machine<Payment>>::machine(), Applies::declare(Source::<Secret>::all()));
    only("pay", inputs, |(payment, secrets), _, context| async move {
        let machine = payment.read().await?;
        match machine.state() {
            Payment::New => {
                drop(payment.advance(&machine, Payment::Sending { id: context.random() }).await?)
            }
            Payment::Sending { id } => {
                secrets.apply(format!("default/p{id}"), &Secret::default()).await?;
                if context.timed_out(&machine) {
                    payment.advance(&machine, Payment::GaveUp).await?;
                }
            }
            Payment::GaveUp => return Ok(Outcome::blocked("GaveUp", "")),
        }
        Ok(Outcome::waiting("Paying", ""))
    })
}

fn stored(world: &reconvoy_sim::World) -> &str {
    world
        .get(APPS, "default", "a")
        .and_then(|app| app.annotation("reconvoy.dev/state.payment"))
        .unwrap_or_default()
}

#[test]
fn a_machine_acts_once_on_what_it_stored_and_never_times_out_early() {
    sim(payment)
        .invariant("one payment", |world| world.list("secrets", "").count() <= 1)
        .invariant("no early timeout", |world| {
            !stored(world).contains("GaveUp") || world.now().elapsed().as_secs() >= 100
        })
        .expect("it gives up", |world| condition(world, "PayReady")["reason"] == "GaveUp")
        .check();
}

#[test]
fn a_newer_releases_state_is_held_and_reported() {
    const NEWER: &str = r#"{"version":2,"state":"Refunding"}"#;
    sim(payment)
        .load(app(2).replace(
            "name: a",
            &format!("name: a, annotations: {{reconvoy.dev/state.payment: '{NEWER}'}}"),
        ))
        .invariant("it is kept", |world| stored(world) == NEWER)
        .expect("it is reported", |world| condition(world, "PayReady")["reason"] == "UnknownState")
        .check();
}
