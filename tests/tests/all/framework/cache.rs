//! The shared cache.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{
    ResourceExt,
    api::{ApiResource, GroupVersionKind},
    core::{Expression, discovery::Scope},
    runtime::watcher::Event,
};
use reconvoy::{Creates, Deletes, Edits, ErrorKind, Graph, Index, Outcome, Source, Watched};
use reconvoy_sim::Step;
use serde_json::json;

use super::{Log, condition, config_map, holding, logged, maps, only, settle, sim, start};

fn deployment(number: usize, replicas: u32) -> String {
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"a": "b"}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": format!("d{number}")}, "spec": spec}).to_string()
}

#[tokio::test(start_paused = true)]
async fn eleven_readers_share_one_watch_and_one_change_runs_one_item() {
    let ((cluster, env, requests), passes) = (logged(), Log::default());
    (0..1000).for_each(|number| cluster.load(&deployment(number, 1)).unwrap());
    let (mut graph, log) = (Graph::builder(), passes.clone());
    let replicas = Source::<Deployment>::all().project(|it: Deployment| it.spec?.replicas);
    graph.for_each("visits", [replicas], (), move |(), _, item, _| {
        log.lock().unwrap().push(item.key().name().into());
        async { Ok(()) }
    });
    for (number, name) in ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"].into_iter().enumerate()
    {
        let passes = passes.clone();
        graph.add(name, Watched::declare(Source::<Deployment>::all()), move |all, _, _| {
            passes.lock().unwrap().push(name.into());
            async move { all.get(format!("default/d{number}")).await.map(drop) }
        });
    }
    // The host never reads its stream, and that stalls nobody.
    let _host = env.cache().subscribe(&Source::<Deployment>::all());
    start(env, graph);
    settle().await;
    assert_eq!(passes.lock().unwrap().drain(..).count(), 1010);
    for (number, replicas, expected) in [(500, 2, &["d500"][..]), (3, 2, &["d", "d3"]), (3, 2, &[])]
    {
        cluster.load(&deployment(number, replicas)).unwrap();
        settle().await;
        let mut ran: Vec<_> = passes.lock().unwrap().drain(..).collect();
        ran.sort();
        assert_eq!(ran, expected);
    }
    let requests = requests.lock().unwrap();
    assert_eq!(
        requests
            .iter()
            .filter(|it| it.contains("/deployments") && it.contains("watch=true"))
            .count(),
        1
    );
    assert_eq!(
        requests.iter().filter(|it| it.starts_with("PATCH")).count(),
        1,
        "the status is written once: {requests:#?}"
    );
}

#[test]
fn a_process_reads_its_own_creates_patches_and_deletes() {
    let graph = || {
        let source = Source::<ConfigMap>::all()
            .namespace("default")
            .labels(Expression::DoesNotExist("hidden".into()));
        let writes =
            (Deletes::declare(&source), Edits::declare(&source), Creates::declare(source.clone()));
        only(
            "steps",
            (Watched::declare(source), writes),
            |(maps, (deletes, edits, creates)), _, context| async move {
                let maps = maps.read().await?;
                if let Some(doomed) = maps.get("default/doomed")? {
                    context.commit(deletes.delete(&doomed)).await?;
                    assert!(maps.get("default/doomed")?.is_none());
                }
                if let Some(shy) = maps.get("default/shy")? {
                    edits
                        .edit(&shy, |it| {
                            drop(it.labels_mut().insert("hidden".into(), "yes".into()))
                        })
                        .await?;
                    assert!(maps.get("default/shy")?.is_none());
                }
                if maps.get("default/new")?.is_none() {
                    creates.create("new", &ConfigMap::default()).await?;
                    assert!(maps.get("default/new")?.is_some());
                }
                Ok(())
            },
        )
    };
    sim(graph)
        .load(config_map("doomed", "{}") + &config_map("shy", "{}"))
        .at("5m", Step::delete(config_map("new", "{}")))
        .expect("even a deletion that only a relist shows is seen", |world| {
            maps(world) == ["new", "shy"]
        })
        .check();
}

#[test]
fn a_guarded_deletion_spares_an_object_that_has_changed() {
    let graph = || {
        let source = Source::<ConfigMap>::all();
        let inputs = (Deletes::declare(&source), Edits::declare(&source), Watched::declare(source));
        only("steps", inputs, |(deletes, edits, maps), _, context| async move {
            if let Some(stale) = maps.get("default/kept").await?.filter(|it| it.data.is_none()) {
                edits.edit(&stale, |it| it.data = holding("a", "b").data).await?;
                context.commit(deletes.delete(&stale)).await?;
            }
            context.commit(deletes.delete_all(&maps.get("default/doomed").await?)).await
        })
    };
    sim(graph)
        .load(config_map("kept", "{}") + &config_map("doomed", "{}"))
        .expect("only the unchanged one is gone", |world| maps(world) == ["kept"])
        .check();
}

#[test]
fn an_index_follows_changes_and_an_undecodable_object_stops_nothing() {
    #[derive(serde::Deserialize)]
    struct Coloured {
        data: Colour,
    }
    #[derive(serde::Deserialize)]
    struct Colour {
        colour: String,
    }
    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
    struct IsRed(bool);
    impl Index<String> for IsRed {
        fn terms(colour: &String) -> Vec<Self> {
            vec![Self(colour == "red")]
        }
    }
    let graph = || {
        let source = Source::<ConfigMap>::all().project(|it: Coloured| Some(it.data.colour));
        only("count", Watched::declare(source), |maps, _, _| async move {
            let maps = maps.read().await?;
            assert_eq!(
                maps.get("default/odd").err().map(|it| it.kind()),
                Some(ErrorKind::Undecodable)
            );
            let counts =
                format!("{} red, {} odd", maps.count(&IsRed(true)), maps.undecodable().len());
            Ok(Outcome::ready_with("Counted", counts))
        })
    };
    sim(graph)
        .load(
            config_map("a", "{colour: red}")
                + &config_map("b", "{colour: blue}")
                + &config_map("odd", "{}"),
        )
        .at("1m", Step::patch(config_map("b", "{colour: red}")))
        .expect("both are counted", |world| {
            condition(world, "CountReady")["message"] == "2 red, 1 odd"
        })
        .check();
}

#[test]
fn a_watch_starts_when_its_crd_appears() {
    let graph = || {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("cilium.io", "v2", "CiliumNodeConfig"));
        let configs = Watched::on_demand(Source::dynamic(resource, Scope::Namespaced));
        only("late", configs, |configs, _, _| async move { configs.read().await.map(drop) })
    };
    sim(graph)
        .at("3m", Step::apply(include_str!("../../../../scenarios/src/models/cilium-crd.yaml")))
        .invariant("missing is not empty", |world| {
            condition(world, "Ready")["status"] != "True" || world.now().elapsed().as_secs() >= 180
        })
        .expect("it is picked up", |world| condition(world, "Ready")["status"] == "True")
        .check();
}

#[tokio::test(start_paused = true)]
async fn a_slow_subscriber_gets_the_latest_and_the_watch_ends_with_it() {
    let (cluster, env, requests) = logged();
    cluster.load(&(config_map("a", "{n: '0'}") + &config_map("b", "{n: '0'}"))).unwrap();
    let mut events = env.cache().subscribe(&Source::<ConfigMap>::all()).boxed();
    assert_eq!(events.by_ref().take(4).count().await, 4, "Init, two objects and InitDone");
    (1..=50)
        .for_each(|count| cluster.load(&config_map("a", &format!("{{n: '{count}'}}"))).unwrap());
    kube::Api::<ConfigMap>::default_namespaced(cluster.client())
        .delete("b", &Default::default())
        .await
        .unwrap();
    settle().await;
    let latest = BTreeMap::from([("n".into(), "50".into())]);
    assert!(matches!(events.next().await, Some(Event::Apply(map)) if map.data == Some(latest)));
    assert!(
        matches!(events.next().await, Some(Event::Delete(map)) if map.metadata.name.as_deref() == Some("b"))
    );
    assert!(events.next().now_or_never().is_none());

    drop(events);
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert_eq!(requests.lock().unwrap().len(), 2, "one list and one watch, which is never renewed");
}

#[tokio::test(start_paused = true)]
async fn a_projection_that_panics_spoils_one_object_only() {
    let (cluster, env, _) = logged();
    cluster.load(&(config_map("empty", "{}") + &config_map("full", "{a: b}"))).unwrap();
    let sizes = Source::<ConfigMap>::all().project(|it: ConfigMap| Some(it.data.unwrap().len()));
    let reader = env.cache().read(&sizes).await.unwrap();
    assert_eq!((reader.list().len(), reader.undecodable().len()), (1, 1));
}
