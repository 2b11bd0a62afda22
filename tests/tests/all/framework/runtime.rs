//! Deadlines, panics, concurrency, priority, leadership, shutdown and metrics.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Applies, Operator, Outcome, Result, Source};
use reconvoy_sim::{Actor, Fault, Oracle};
use tokio::time::{Instant, sleep};

use super::{App, Log, app, child, condition, holding, logged, maps, only, settle, sim, start};

#[test]
fn a_panic_and_a_hang_are_contained() {
    let graph = || {
        let mut graph = only::<_, (), _>("panics", (), |(), _, _| async { panic!("hunter2") });
        graph.add("hangs", (), |(), _, _| pending::<Result<()>>()).deadline(Duration::from_secs(5));
        child(&mut graph, "sound");
        graph
    };
    sim(graph)
        .waive(Oracle::NoPanic, "")
        .invariant("a panic's text stays out of the status", |world| {
            !condition(world, "PanicsReady").to_string().contains("hunter2")
        })
        .expect("both are reported", |world| {
            ["PanicsReady", "HangsReady"].map(|it| condition(world, it)["reason"].take())
                == ["Panicked", "TimedOut"]
        })
        .expect("their sibling works", |world| maps(world) == ["sound"])
        .check();
}

#[test]
fn only_the_holder_of_the_lease_starts_writes() {
    let graph = || {
        only("ticks", Applies::declare(Source::<ConfigMap>::all()), |maps, _, context| async move {
            let now =
                context.now().duration_since(std::time::UNIX_EPOCH).unwrap().as_secs() % 86_400;
            if now < 300 {
                maps.apply("default/tick", &holding("at", now)).await?;
                context.recheck_after(Duration::from_secs(3));
            }
            Ok(())
        })
    };
    #[derive(Default)]
    struct Terms(Option<Actor>, u32);
    struct Referee;
    impl reconvoy_sim::Model for Referee {
        fn observe(&self, world: &mut reconvoy_sim::World, change: &reconvoy_sim::Change) {
            let terms = world.state_mut::<Terms>();
            if change.is("leases.coordination.k8s.io") && terms.0.as_ref() != Some(&change.actor) {
                *terms = Terms(Some(change.actor.clone()), 0);
            } else if change.is("configmaps") && terms.0.as_ref() != Some(&change.actor) {
                terms.1 += 1;
                // A frozen leader's one write was already on its way.
                if terms.1 > 1 {
                    world.violate(
                        "one writer",
                        change.actor.name(),
                        "it goes on writing without the lease",
                    );
                }
            }
        }
    }
    let faults =
        [Fault::Pause, Fault::Partition, Fault::Crash, Fault::LostReply, Fault::ServerError];
    sim(graph).model(Referee).faults(faults).ignore_field("data.at").check();
}

#[tokio::test(start_paused = true)]
async fn concurrency_is_bounded_and_a_change_overtakes_the_backlog() {
    let ((cluster, env, _), order, running) =
        (logged(), Log::default(), Arc::new(AtomicUsize::new(0)));
    let named = |number: u32, size| app(size).replace("name: a", &format!("name: n{number}"));
    (100..200).for_each(|number| cluster.load(&named(number, 1)).unwrap());
    let log = order.clone();
    let slow = only("slow", (), move |(), app, _| {
        let (log, running) = (log.clone(), running.clone());
        async move {
            log.lock().unwrap().push(format!(
                "{} of {}",
                app.metadata.name.as_ref().unwrap(),
                running.fetch_add(1, SeqCst) + 1
            ));
            sleep(Duration::from_secs(1)).await;
            running.fetch_sub(1, SeqCst);
            Ok(Outcome::ready())
        }
    });
    let operator = Operator::new(env.clone()).add(slow.concurrency(2).build().unwrap());
    let health = operator.health();
    assert!(health.readiness().is_err());
    tokio::spawn(operator.run(pending()));
    settle().await;
    cluster.load(&named(199, 2)).unwrap();
    settle().await;
    let order = order.lock().unwrap();
    assert!(order.len() < 30 && order.iter().any(|it| it.starts_with("n199")), "{order:?}");
    assert!(order.iter().all(|it| it.ends_with(" 1") || it.ends_with(" 2")), "{order:?}");

    assert!(health.is_leading() && health.readiness().is_ok());
    let (mut registry, mut text) =
        (prometheus_client::registry::Registry::default(), String::new());
    env.register_metrics(&mut registry);
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    assert!(
        text.contains(r#"reconvoy_passes_total{graph="App",sub_reconciler="slow",phase="Ready"}"#),
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn shutdown_drains_and_ends_although_a_pass_hangs_and_the_cache_is_shared() {
    let ((_cluster, env, _), finished) = (logged(), Log::default());
    let log = finished.clone();
    let mut graph = only("brief", (), move |(), _, _| {
        let log = log.clone();
        async move {
            sleep(Duration::from_secs(4)).await;
            log.lock().unwrap().push("brief".into());
            Ok(Outcome::ready())
        }
    });
    graph.add("hangs", (), |(), _, _| pending::<Result<()>>());
    let graph = graph.build().unwrap();
    let (host, began) = (env.cache().read(&Source::<App>::all()).await.unwrap(), Instant::now());
    Operator::new(env).add(graph).run(sleep(Duration::from_secs(1))).await;
    assert_eq!(
        (began.elapsed().as_secs(), finished.lock().unwrap().len(), host.list().len()),
        (11, 1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn progress_is_reported_ever_more_rarely_and_its_end_at_once() {
    let ((cluster, env, requests), began) = (logged(), Instant::now());
    let work = only("work", (), move |(), _, context| async move {
        let seconds = began.elapsed().as_secs();
        if seconds >= 600 {
            return Ok(Outcome::ready());
        }
        context.recheck_after(Duration::from_secs(1));
        Ok(Outcome::waiting("Working", format!("{seconds} of 600")))
    });
    start(env, work);
    sleep(Duration::from_secs(602)).await;
    assert_eq!(cluster.with(|world| condition(world, "Ready"))["status"], "True");
    let writes = requests.lock().unwrap().iter().filter(|it| it.starts_with("PATCH")).count();
    assert!((20..40).contains(&writes), "{writes}");
}
