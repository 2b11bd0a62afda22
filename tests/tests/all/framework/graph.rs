//! Edges, children, teardown, fan-outs, budgets and machines.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use reconvoy::{
    Claim, Context, Error, FanOut, Found, Graph, GraphError, Limit, Outcome, Patch, Result, Source,
    State, SubReconciler, async_trait, from_fn,
};
use reconvoy_sim::Step;
use serde_json::json;

use super::{APPS, App, app, condition, config_map, maps, resize, sim};

/// Owns one ConfigMap of its own name.
fn child(name: &'static str) -> impl SubReconciler<App> {
    from_fn(name, move |_, context: Context| async move {
        context
            .own::<ConfigMap>(json!({"metadata": {"name": name}}))
            .await
            .map(|()| Outcome::ready())
    })
}

#[test]
fn a_cycle_or_an_unknown_name_is_named() {
    let three = || Graph::builder().add(child("a")).after("c").add(child("b")).after("a");
    let cycle = three().add(child("c")).after("b").build().err().unwrap();
    assert_eq!(cycle.to_string(), "the sub-reconcilers form a cycle: a -> b -> c -> a");
    assert!(matches!(three().build(), Err(GraphError::Unknown { name, .. }) if name == "c"));
}

#[test]
fn results_flow_while_waiting_and_a_failure_holds_back_only_its_dependants() {
    #[derive(PartialEq)]
    struct Doubled(u32);
    let graph = || {
        let source = from_fn("source", |app: Arc<App>, context| async move {
            context.publish(Doubled(app.spec.size * 2));
            Ok(Outcome::waiting("Forever", ""))
        });
        let sink = from_fn("sink", |_, context| async move {
            let data = json!({"n": context.input::<Doubled>()?.0.to_string()});
            context
                .own::<ConfigMap>(json!({"metadata": {"name": "sink"}, "data": data}))
                .await
                .map(|()| Outcome::ready())
        });
        let inner =
            Graph::builder().add(source).add(child("patient")).after("source").owns::<ConfigMap>();
        (Graph::builder()
            .nest("nested", inner)
            .optional()
            .add(sink)
            .needs::<Doubled>("nested")
            .owns::<ConfigMap>())
        .add(from_fn("broken", |_, _| async { Err(Error::msg("out of order")) }))
        .optional()
        .add(child("held"))
        .after("broken")
        .owns::<ConfigMap>()
        .optional()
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
    let shards = || {
        from_fn("shards", |app: Arc<App>, context| async move {
            for number in 0..app.spec.size {
                context.own::<ConfigMap>(json!({"metadata": {"name": format!("shard-{number}")}, "data": {"a": "b"}})).await?;
            }
            Ok(Outcome::ready())
        })
    };
    sim(move || Graph::builder().add(shards()).owns::<ConfigMap>())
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
        (Graph::builder()
            .add(child("base"))
            .owns::<ConfigMap>()
            .add(child("middle"))
            .after("base")
            .owns::<ConfigMap>())
        .when(|app| app.spec.size > 1)
        .add(child("top"))
        .after("middle")
        .owns::<ConfigMap>()
        .finalizer("teardown")
    };
    // A write that a dead process sent long ago can land in any order.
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
    let count = |_, context: Context| async move {
        context.memo(|it: &mut u32| *it = 7);
        context.memo(|it: &mut bool| *it = true);
        Ok(Outcome::ready_with("Kept", context.memo(|it: &mut u32| it.to_string())))
    };
    sim(move || Graph::builder().add(from_fn("memo", count)))
        .expect("it is kept", |world| condition(world, "MemoReady")["message"] == "7")
        .seeds(1)
        .check();
}

/// Takes each ConfigMap through ten seconds of work, two at a time.
struct Rollout;

#[async_trait]
impl FanOut<App> for Rollout {
    type Item = ConfigMap;

    fn items(&self) -> Vec<Source<ConfigMap>> {
        vec![Source::all()]
    }

    async fn reconcile(
        &self,
        _: &App,
        item: &Found<ConfigMap>,
        context: &Context,
    ) -> Result<Outcome> {
        let next = match item.data.as_ref().map_or("", |data| &data["state"]) {
            "poison" => return Err(Error::msg("unreadable")),
            "done" => return Ok(Outcome::ready()),
            "working" => {
                context.claim(Claim::InFlight).await?;
                context.has_lasted("work", Duration::from_secs(10)).then_some("done")
            }
            _ => context.claim(Claim::Start(Limit::Count(2))).await.map(|()| Some("working"))?,
        };
        if let Some(next) = next {
            context.patch(item, Patch::Merge(json!({"data": {"state": next}}))).await?;
        }
        Ok(Outcome::waiting("Working", ""))
    }
}

#[test]
fn a_fan_out_keeps_its_budget_and_one_bad_item_stops_no_other() {
    let in_state = |world: &reconvoy_sim::World, state: &str| {
        world.list("configmaps", "default").filter(|it| it["data"]["state"] == state).count()
    };
    sim(|| Graph::builder().for_each(Rollout).durable_slots())
        .load((0..6).map(|it| config_map(&format!("m{it}"), "{state: new}")).collect::<String>())
        .load(config_map("bad", "{state: poison}"))
        .invariant("at most two at a time", move |world| in_state(world, "working") <= 2)
        .expect("the rest are done", move |world| in_state(world, "done") == 6)
        .expect("the bad one is named", |world| {
            condition(world, "RolloutReady")["message"] == "default/bad: unreadable"
        })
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

fn payment() -> reconvoy::GraphBuilder<App> {
    Graph::builder().add(from_fn("pay", |_, context| async move {
        let machine = context.machine::<Payment>().await?;
        match machine.state() {
            Payment::New => {
                drop(context.advance(&machine, Payment::Sending { id: context.random() }).await?)
            }
            Payment::Sending { id } => {
                context
                    .apply_in(
                        &Source::<Secret>::all(),
                        json!({"metadata": {"name": format!("p{id}"), "namespace": "default"}}),
                    )
                    .await?;
                if context.timed_out(&machine) {
                    context.advance(&machine, Payment::GaveUp).await?;
                }
            }
            Payment::GaveUp => return Ok(Outcome::blocked("GaveUp", "")),
        }
        Ok(Outcome::waiting("Paying", ""))
    }))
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
