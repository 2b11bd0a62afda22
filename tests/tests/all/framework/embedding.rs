//! Graphs inside a host, and the host's choice of where things are kept.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    runtime::{Controller, controller::Action},
};
use reconvoy::{
    Children, Entry, Error, Graph, GraphBuilder, Operator, Outcome, Place, Result, Source,
    StateStore, Stored, Watched, async_trait,
};
use reconvoy_sim::{Process, Sim, Step};

use super::{APPS, App, Log, app, condition, config_map, env, logged, maps, settle, sim};

/// Copies the ConfigMap `input` to a child, and remembers that it did.
fn add_copier(graph: &mut GraphBuilder<App>) -> Entry<'_, App, ()> {
    let inputs = (
        Watched::declare(Source::<ConfigMap>::all()),
        Children::declare(),
        Stored::declare("copied"),
    );
    graph.add("copy", inputs, |(all, children, copied), _, _| async move {
        let data = all.get("default/input").await?.and_then(|input| input.data.clone());
        children.own("copy", ConfigMap { data, ..ConfigMap::default() }).await?;
        copied.remember(Some(&true)).await
    })
}

fn copier() -> GraphBuilder<App> {
    let mut graph = Graph::builder();
    add_copier(&mut graph);
    graph
}

/// A plain controller whose own reconcile always fails, and is not retried for a day.
async fn host(process: Process) {
    let graph = copier().build().unwrap();
    let embedded = Arc::new(graph.embed(env(&process).domain("host.example.com")));
    let reconcile = |app: Arc<App>, embedded: Arc<reconvoy::Embedded<App>>| async move {
        embedded.reconcile(&app).await;
        Err::<Action, _>(std::fmt::Error)
    };
    let controller = Controller::new(Api::<App>::all(process.client()), Default::default());
    controller
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(86_400)), embedded)
        .count()
        .await;
}

#[test]
fn an_embedded_graph_works_on_while_its_host_fails_and_spares_its_conditions() {
    let theirs = "status: {conditions: [{type: Ready, status: 'False', reason: Host, message: '', lastTransitionTime: '2030-01-01T00:00:00Z'}]}, spec:";
    let sim = (Sim::new()
        .nodes(0)
        .crd::<App>()
        .load(app(2).replace("spec:", theirs))
        .load(config_map("input", "{n: '1'}")))
    .process("host", host)
    .at("5m", Step::patch(config_map("input", "{n: '2'}")))
    .invariant("no finalizer was asked for", |world| {
        world.list(APPS, "").all(|it| it["metadata"]["finalizers"].is_null())
    })
    .seeds(super::seeds());
    sim.clone()
        .invariant("the host's condition survives", |world| {
            condition(world, "Ready")["reason"] == "Host"
        })
        .expect("the change is copied", |world| {
            world.get("configmaps", "default", "copy").is_some_and(|it| it["data"]["n"] == "2")
        })
        .expect("ours is beside it", |world| condition(world, "CopyReady")["status"] == "True")
        .check();
    sim.at("10m", Step::delete(app(0)))
        .expect("a deleted primary's child stays gone", |world| maps(world) == ["input"])
        .check();
}

#[test]
fn conditions_and_state_can_go_to_other_objects() {
    let graph = || {
        copier()
            .primaries(Source::all().only("default/a"))
            .conditions_in(Place::object(Source::<App>::all(), |_| "default/board".into()))
            .state_in(Place::object(Source::<ConfigMap>::all(), |_| "default/state".into()))
    };
    sim(graph)
        .load(app(0).replace("name: a", "name: board"))
        .at("1m", Step::apply(config_map("state", "{}")))
        .invariant("the primary is never written", |world| {
            world
                .get(APPS, "default", "a")
                .is_some_and(|it| it["status"].is_null() && it["metadata"]["annotations"].is_null())
        })
        .expect("the board is Ready", |world| {
            world.get(APPS, "default", "board").is_some_and(|it| it.has_condition("Ready"))
        })
        .expect("the state is kept", |world| {
            world
                .list("configmaps", "")
                .any(|it| it.annotation("reconvoy.dev/state.copied").is_some())
        })
        .check();
}

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<BTreeMap<String, String>>>);

#[async_trait]
impl StateStore<App> for Memory {
    async fn load(&self, _: &App, name: &str) -> Result<Option<String>> {
        Ok(self.0.lock().unwrap().get(name).cloned())
    }

    async fn swap(&self, _: &App, name: &str, old: Option<&str>, new: Option<&str>) -> Result<()> {
        let mut all = self.0.lock().unwrap();
        if all.get(name).map(String::as_str) != old {
            return Err(Error::msg("it has changed"));
        }
        all.remove(name);
        all.extend(new.map(|new| (name.into(), new.into())));
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_can_take_reports_and_state_itself_and_is_triggered() {
    let ((cluster, env, requests), memory, reports) = (logged(), Memory::default(), Log::default());
    let (sink, mut graph) =
        (reports.clone(), Graph::builder().without_conditions().state_store(memory.clone()));
    let gate =
        graph.add("gate", Watched::declare(Source::<ConfigMap>::all()), |maps, _, _| async move {
            Ok(maps
                .get("default/input")
                .await?
                .map_or(Outcome::waiting("NoInput", ""), |_| Outcome::ready()))
        });
    let gate = gate.output();
    add_copier(&mut graph).after(&gate);
    let embedded = graph
        .on_report(move |_, report| sink.lock().unwrap().push(report.is_ready().to_string()))
        .build()
        .unwrap()
        .embed(env);
    let app = Api::<App>::default_namespaced(cluster.client()).get("a").await.unwrap();
    assert_eq!(embedded.reconcile(&app).await.outcome("gate").unwrap().reason(), "NoInput");
    cluster.load(&config_map("input", "{}")).unwrap();
    assert_eq!(embedded.triggers().boxed().next().await.unwrap().name, "a");
    assert!(embedded.reconcile(&app).await.is_ready());
    assert_eq!(
        (reports.lock().unwrap().join(" "), memory.0.lock().unwrap().len()),
        ("false true".into(), 1)
    );
    assert!(
        !requests
            .lock()
            .unwrap()
            .iter()
            .any(|it| it.contains("/apps?") || it.contains("/apps/a/status")),
        "the host has the only watch"
    );
}

#[tokio::test(start_paused = true)]
async fn two_graphs_in_one_operator_share_their_watches() {
    let (cluster, env, requests) = logged();
    let of_apps = copier().build().unwrap();
    let mut of_maps = Graph::<ConfigMap>::builder().without_conditions();
    of_maps.add("reader", Watched::declare(Source::<App>::all()), |apps, _, _| async move {
        apps.get("default/a").await.map(drop)
    });
    tokio::spawn(
        Operator::new(env).add(of_apps).add(of_maps.build().unwrap()).run(std::future::pending()),
    );
    settle().await;
    assert!(cluster.with(|world| maps(world) == ["copy"]));
    assert_eq!(requests.lock().unwrap().iter().filter(|it| it.contains("watch=true")).count(), 2);
}
