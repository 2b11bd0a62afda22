//! The shared cache.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{
    api::{ApiResource, GroupVersionKind},
    core::{Expression, discovery::Scope},
    runtime::watcher::Event,
};
use reconvoy::{
    Context, ErrorKind, FanOut, Found, Graph, Operator, Outcome, Patch, Result, Source,
    async_trait, from_fn,
};
use reconvoy_sim::Step;
use serde_json::json;

use super::{App, Log, condition, config_map, logged, maps, settle, sim};

struct Visits(Log);

#[async_trait]
impl FanOut<App> for Visits {
    type Item = i32;

    fn items(&self) -> Vec<Source<i32>> {
        vec![Source::<Deployment>::all().project(|it: Deployment| it.spec?.replicas)]
    }

    async fn reconcile(&self, _: &App, item: &Found<i32>, _: &Context) -> Result<Outcome> {
        self.0.lock().unwrap().push(item.key().name().into());
        Ok(Outcome::ready())
    }
}

fn deployment(number: usize, replicas: u32) -> String {
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"a": "b"}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": format!("d{number}")}, "spec": spec}).to_string()
}

#[tokio::test(start_paused = true)]
async fn eleven_readers_share_one_watch_and_one_change_runs_one_item() {
    let ((cluster, env, requests), passes) = (logged(), Log::default());
    (0..1000).for_each(|number| cluster.load(&deployment(number, 1)).unwrap());
    let mut graph = Graph::builder().for_each(Visits(passes.clone()));
    for (number, name) in ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"].into_iter().enumerate()
    {
        let passes = passes.clone();
        graph = graph.add(from_fn(name, move |_, context| {
            passes.lock().unwrap().push(name.into());
            async move {
                context
                    .get::<Deployment>(&*format!("default/d{number}"))
                    .await
                    .map(|_| Outcome::ready())
            }
        }));
    }
    // The host never reads its stream, and that stalls nobody.
    let _host = env.cache().subscribe(&Source::<Deployment>::all());
    tokio::spawn(Operator::new(env).add(graph.build().unwrap()).run(std::future::pending()));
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
        Graph::builder().add(from_fn("steps", |_: Arc<App>, context| async move {
            let source = Source::<ConfigMap>::all()
                .namespace("default")
                .labels(Expression::DoesNotExist("hidden".into()));
            let maps = context.read(&source).await?;
            if let Some(doomed) = maps.get("default/doomed")? {
                context.delete(&doomed).await?;
                assert!(maps.get("default/doomed")?.is_none());
            }
            if let Some(shy) = maps.get("default/shy")? {
                context
                    .patch(&shy, Patch::Merge(json!({"metadata": {"labels": {"hidden": "yes"}}})))
                    .await?;
                assert!(maps.get("default/shy")?.is_none());
            }
            if maps.get("default/new")?.is_none() {
                context.create(&source, json!({"metadata": {"name": "new"}})).await?;
                assert!(maps.get("default/new")?.is_some());
            }
            Ok(Outcome::ready())
        }))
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
        Graph::builder().add(from_fn("steps", |_: Arc<App>, context| async move {
            let Some(stale) = context.get::<ConfigMap>("default/kept").await? else {
                return Ok(Outcome::ready());
            };
            if stale.data.is_none() {
                context.patch(&stale, Patch::Merge(json!({"data": {"a": "b"}}))).await?;
                context.delete_unchanged(&stale).await?;
            }
            if let Some(current) = context.get::<ConfigMap>("default/doomed").await? {
                context.delete_unchanged(&current).await?;
            }
            Ok(Outcome::ready())
        }))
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
    let graph = || {
        let source = Source::<ConfigMap>::all()
            .project(|it: Coloured| Some(it.data.colour))
            .index(|it| vec![it.clone()]);
        Graph::builder().add(from_fn("count", move |_: Arc<App>, context| {
            let source = source.clone();
            async move {
                let maps = context.read(&source).await?;
                assert_eq!(
                    maps.get("default/odd").err().map(|it| it.kind()),
                    Some(ErrorKind::Undecodable)
                );
                Ok(Outcome::ready_with(
                    "Counted",
                    format!("{} red, {} odd", maps.count("red"), maps.undecodable().len()),
                ))
            }
        }))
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
        Graph::builder().add(from_fn("late", |_: Arc<App>, context| async move {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
                "cilium.io",
                "v2",
                "CiliumNodeConfig",
            ));
            context
                .read(&Source::dynamic(resource, Scope::Namespaced))
                .await
                .map(|_| Outcome::ready())
        }))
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
