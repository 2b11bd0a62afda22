//! Commits and budgets, against stale caches, late writes and two leaders.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::client::Body;
use reconvoy::{
    Access, Context, Deletes, Edits, Env, Error, Graph, GraphBuilder, Item, Limit, Operator,
    Outcome, Result, Rights, Source, Watched,
};
use reconvoy_sim::{Cluster, Fault, World};
use rstest::rstest;
use tokio::time::sleep;

use super::{
    APPS, App, app, condition, config_map, holding, logged, maps, only, settle, sim, start,
};

const SECRET: &str = "{apiVersion: v1, kind: Secret, metadata: {name: objection}}";

type Held = Arc<Mutex<Vec<http::Request<Body>>>>;

/// An `Env` on which some requests are neither sent nor answered.
fn withholding(cluster: &Cluster, is_held: fn(&str) -> bool) -> (Env, Held) {
    let (client, held) = (cluster.client(), Held::default());
    let shelf = held.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (client, shelf) = (client.clone(), shelf.clone());
        async move {
            if is_held(&format!("{} {}", request.method(), request.uri())) {
                shelf.lock().unwrap().push(request);
                return std::future::pending().await;
            }
            client.send(request).await
        }
    });
    (Env::seeded(kube::Client::new(service, "default"), || std::time::UNIX_EPOCH, 2), held)
}

#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    Absence,
    List,
    Input,
    Spec,
    /// Nothing changes, so the deletion is right.
    Sound,
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_decision_on_a_stale_cache_is_not_carried_out(
    #[values(Evidence::Absence, Evidence::List, Evidence::Input, Evidence::Spec, Evidence::Sound)]
    evidence: Evidence,
) {
    let (cluster, ..) = logged();
    cluster.load(&config_map("victim", "{}")).unwrap();
    let (mut graph, secrets) = (Graph::<App>::builder(), Watched::declare(Source::<Secret>::all()));
    let upstream = graph.add("look", &secrets, move |secrets, _, _| async move {
        Ok((
            Outcome::ready(),
            evidence == Evidence::Input && secrets.get("default/objection").await?.is_some(),
        ))
    });
    let inputs = (
        upstream.output(),
        secrets,
        Watched::declare(Source::<ConfigMap>::all()),
        Deletes::declare(&Source::all()),
    );
    graph.add(
        "delete",
        inputs,
        move |(upstream, secrets, maps, deletes), app, context| async move {
            let is_objected_to = match evidence {
                Evidence::Absence => secrets.get("default/objection").await?.is_some(),
                Evidence::List => !secrets.read().await?.list().is_empty(),
                _ => *upstream || app.spec.size != 2,
            };
            let victim = maps.get("default/victim").await?.filter(|_| !is_objected_to);
            let is_due = context.has_lasted("patience", Duration::from_secs(8));
            context.commit(deletes.delete_all(victim.iter().filter(|_| is_due))).await
        },
    );
    start(withholding(&cluster, |request| request.contains("watch=true")).0, graph);
    settle().await;
    match evidence {
        Evidence::Sound => {}
        Evidence::Spec => cluster.load(&app(3)).unwrap(),
        _ => cluster.load(SECRET).unwrap(),
    }
    sleep(Duration::from_secs(20)).await;
    assert_eq!(cluster.with(|world| maps(world).is_empty()), evidence == Evidence::Sound);
    assert_eq!(cluster.with(|world| condition(world, "Ready"))["status"], "True");
}

/// While the App's size is not 0, takes each ConfigMap through ten seconds of work, so many at a time.
async fn work(
    edits: Edits<ConfigMap>,
    app: Arc<App>,
    item: Item<ConfigMap>,
    context: Context,
) -> Result<Outcome> {
    let becoming = |state| edits.edit(&item, |it| it.data = holding("state", state).data);
    match item.data.as_ref().map_or("", |data| &data["state"]) {
        "poison" => return Err(Error::msg("unreadable")),
        "new" if app.spec.size > 0 => {
            let turn = item.turn(Limit::Count(app.spec.size as usize))?;
            context.commit(turn.begin(becoming("working"))).await?;
        }
        "working" => {
            item.keep_slot();
            if context.has_lasted("work", Duration::from_secs(10)) {
                becoming("done").await?;
            }
        }
        _ => return Ok(Outcome::ready()),
    }
    Ok(Outcome::waiting("Working", ""))
}

fn rollout() -> GraphBuilder<App> {
    let mut graph = Graph::builder();
    graph.for_each("rollout", [Source::all()], Edits::declare(&Source::all()), work);
    graph
}

fn items(count: usize) -> String {
    (0..count).map(|it| config_map(&format!("m{it}"), "{state: new}")).collect()
}

fn in_state(world: &World, state: &str) -> usize {
    world.list("configmaps", "default").filter(|it| it["data"]["state"] == state).count()
}

fn leaves_no_trace(world: &World) -> bool {
    world
        .list("configmaps", "default")
        .all(|it| it["metadata"]["labels"].as_object().is_none_or(|all| all.is_empty()))
        && world.list(APPS, "").all(|it| it.annotation("reconvoy.dev/state.intents").is_none())
}

#[test]
fn a_fan_out_keeps_its_budget_and_one_bad_item_stops_no_other() {
    sim(rollout)
        .load(items(6) + &config_map("bad", "{state: poison}"))
        .invariant("at most two at a time", |world| in_state(world, "working") <= 2)
        .expect("the rest are done", |world| in_state(world, "done") == 6 && leaves_no_trace(world))
        .expect("the bad one is named", |world| {
            condition(world, "RolloutReady")["message"] == "default/bad: unreadable"
        })
        .check();
}

#[test]
fn a_large_budget_holds_for_two_leaders_without_a_lease() {
    reconvoy_sim::Sim::new()
        .nodes(0)
        .crd::<App>()
        .load(app(70))
        .load(items(100))
        .replicas("operator", 2, |it| {
            Operator::new(super::env(&it))
                .add(rollout().without_conditions().build().unwrap())
                .run(it.shutdown())
        })
        .faults([Fault::LateWrite, Fault::Timeout, Fault::DelayedWatch])
        .seeds(super::seeds() / 8)
        .invariant("at most 70 at a time", |world| in_state(world, "working") <= 70)
        .expect("all are done", |world| in_state(world, "done") == 100)
        .check();
}

#[tokio::test(start_paused = true)]
async fn items_that_begin_together_share_their_writes_of_the_primary() {
    let (cluster, _, _) = logged();
    cluster.load(&format!("{}{}", items(300), app(75))).unwrap();
    let (client, writes) = (cluster.client(), Arc::new(Mutex::new(Vec::new())));
    let log = writes.clone();
    let slow = tower::service_fn(move |request: http::Request<Body>| {
        let (client, log, is_of_primary) =
            (client.clone(), log.clone(), request.uri().path().ends_with("/apps/a"));
        async move {
            sleep(Duration::from_millis(20)).await;
            let response = client.send(request).await?;
            log.lock().unwrap().extend(is_of_primary.then(|| response.status().as_u16()));
            Ok::<_, kube::Error>(response)
        }
    });
    start(Env::new(kube::Client::new(slow, "default")), rollout());
    sleep(Duration::from_secs(45)).await;
    assert_eq!(cluster.with(|world| in_state(world, "done")), 300);
    let writes = writes.lock().unwrap();
    assert!(writes.len() < 100 && writes.iter().all(|code| *code == 200), "{writes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_nobody_wants_any_more_cannot_land_after_a_takeover() {
    let (cluster, env, _) = logged();
    cluster.load(&items(1)).unwrap();
    let (deposed, held) = withholding(&cluster, |request| request.starts_with("PATCH /api/v1"));
    let first = start(deposed, rollout());
    settle().await;
    first.abort();
    cluster.load(&app(0)).unwrap();
    start(env, rollout());
    settle().await;
    let late = held.lock().unwrap().pop().unwrap();
    assert_eq!(cluster.client().send(late).await.unwrap().status(), 409);
    assert!(cluster.with(|world| in_state(world, "new") == 1 && leaves_no_trace(world)));
}

#[tokio::test(start_paused = true)]
async fn a_client_writes_only_within_a_commit() {
    let (cluster, env, _) = logged();
    let create = |client, name: &str| {
        let mut map = ConfigMap::default();
        map.metadata.name = Some(name.into());
        async move {
            kube::Api::default_namespaced(client).create(&Default::default(), &map).await?;
            Ok(())
        }
    };
    start(
        env,
        only("raw", Access::declare(Rights::default()), move |access, _, context| async move {
            assert!(create(access.client(), "plain").await.is_err());
            context.commit(access.effect(|client| create(client, "committed"))).await
        }),
    );
    settle().await;
    assert!(cluster.with(|world| maps(world) == ["committed"]));
}

/// Unless the size is 0: work that leaves a ConfigMap, and fails `lingers` seconds later.
fn clumsy(lingers: u64) -> GraphBuilder<App> {
    let inputs = (Watched::declare(Source::<ConfigMap>::all()), Access::declare(Rights::default()));
    only("clumsy", inputs, move |(maps, access), app, context| async move {
        let mut map = ConfigMap::default();
        map.metadata.name = Some(format!("try-{}", maps.read().await?.list().len()));
        let work = access.effect(async |client| {
            sleep(Duration::from_secs(2)).await;
            kube::Api::default_namespaced(client).create(&Default::default(), &map).await?;
            if lingers > 0 {
                sleep(Duration::from_secs(lingers)).await;
            }
            Err(Error::msg("it broke"))
        });
        if app.spec.size == 0 { Ok(()) } else { context.commit(work).await }
    })
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn the_traces_of_failed_work_do_not_cut_its_backoff_short(#[values(0, 1)] lingers: u64) {
    let (cluster, env, _) = logged();
    start(env, clumsy(lingers));
    sleep(Duration::from_secs(600)).await;
    let tries = || cluster.with(|world| maps(world).len());
    let so_far = tries();
    assert!((15..30).contains(&so_far), "{so_far}");

    // A new spec does, whether it comes during the work or after it.
    while tries() == so_far {
        sleep(Duration::from_millis(100)).await;
    }
    cluster.load(&app(0)).unwrap();
    settle().await;
    assert_eq!(cluster.with(|world| condition(world, "ClumsyReady"))["status"], "True");
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_hears_nothing_is_not_ready() {
    static IS_DOWN: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    let (cluster, ..) = logged();
    let order = std::sync::atomic::Ordering::SeqCst;
    let (env, _) = withholding(&cluster, |it| {
        IS_DOWN.load(std::sync::atomic::Ordering::SeqCst) || it.contains("watch=true")
    });
    let operator = Operator::new(env)
        .add(rollout().build().unwrap())
        .lease(reconvoy::Lease::new("default", "test"));
    let health = operator.health();
    tokio::spawn(operator.run(std::future::pending()));
    settle().await;
    assert_eq!(health.readiness(), Ok(()));
    IS_DOWN.store(true, order);
    sleep(Duration::from_secs(90)).await;
    assert!(health.readiness().unwrap_err().contains("have not been watched"));

    // No watch shows this one. The Lease has seen the outage, and all is listed again.
    cluster.load(&items(1)).unwrap();
    IS_DOWN.store(false, order);
    sleep(Duration::from_secs(25)).await;
    assert_eq!((health.readiness(), cluster.with(|world| in_state(world, "new"))), (Ok(()), 0));
}
