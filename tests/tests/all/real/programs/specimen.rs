//! The program under test, which is this binary again. It keeps two copies of the ConfigMap `original`,
//! and its arguments give it habits.

use std::{env, net, process::Command, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use k8s_openapi::{
    api::{
        coordination::v1::Lease,
        core::v1::{ConfigMap, Secret},
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use crate::real::webhook_server::WebhookServer;

const RETRY: Duration = Duration::from_millis(100);

pub fn command(habits: &[&str]) -> Vec<String> {
    let this = env::current_exe().unwrap().display().to_string();
    let test =
        ["--exact", "real::programs::specimen::main", "--ignored", "--nocapture", "specimen"];
    [&[&*this], &test[..], habits].concat().into_iter().map(String::from).collect()
}

fn has(habit: &str) -> bool {
    env::args().any(|it| it == habit)
}

#[tokio::test]
#[ignore = "it is a program that other tests start"]
async fn main() {
    if !has("specimen") {
        return;
    }
    let client = Client::try_default().await.unwrap();
    if has("looks-around") {
        look_around();
    }
    if has("forks") {
        let child = Command::new("sleep").arg("600").spawn().map(|it| it.id()).unwrap();
        let (folder, home) = (env::var("NOTES").unwrap(), env::var("HOME").unwrap());
        for id in [child, std::process::id()] {
            std::fs::write(format!("{folder}/{id}"), &home).unwrap();
        }
    }
    if has("blabs") {
        let login = Api::<Secret>::default_namespaced(client.clone()).get("login").await.unwrap();
        let password = String::from_utf8(login.data.unwrap()["password"].0.clone()).unwrap();
        println!("\x1b[32mlogging in\x1b[0m with {password}");
    }
    if has("admits") {
        admit(&client).await;
    }
    while has("leads") && !lead(&client).await.unwrap_or(false) {
        tokio::time::sleep(RETRY).await;
    }
    let maps = Api::<ConfigMap>::default_namespaced(client);
    let config = watcher::Config::default().fields("metadata.name=original");
    let mut originals = watcher(maps.clone(), config).applied_objects().boxed();
    while let Some(original) = originals.next().await {
        if original.is_err() {
            give_up();
            tokio::time::sleep(RETRY).await;
        }
        while original.is_ok() && copy(&maps).await.is_err() {
            give_up();
            tokio::time::sleep(RETRY).await;
        }
    }
}

fn give_up() {
    if has("gives-up") {
        std::process::exit(1);
    }
}

async fn copy(maps: &Api<ConfigMap>) -> kube::Result<()> {
    let data = maps.get("original").await?.data;
    if has("hasty") && maps.get_opt("first").await?.is_some_and(|it| it.data == data) {
        println!("nothing to do");
        return Ok(());
    }
    for name in ["first", "second"] {
        let copy = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        maps.patch(name, &PatchParams::apply("specimen").force(), &Patch::Apply(copy)).await?;
        if has("dawdles") {
            tokio::time::sleep(RETRY * 5).await;
        }
    }
    Ok(())
}

/// Its term lasts an hour, and it never gives that up.
#[expect(clippy::disallowed_methods, reason = "it runs in real time")]
async fn lead(client: &Client) -> kube::Result<bool> {
    let (leases, me) = (Api::<Lease>::default_namespaced(client.clone()), std::process::id());
    let mut lease = leases.get("specimen").await?;
    let spec = lease.spec.get_or_insert_default();
    if let Some(holder) = spec.holder_identity.as_ref().filter(|it| !it.is_empty()) {
        return Ok(*holder == me.to_string());
    }
    (spec.holder_identity, spec.lease_duration_seconds) = (Some(me.to_string()), Some(3600));
    spec.renew_time = Some(MicroTime(Timestamp::now()));
    leases.replace("specimen", &Default::default(), &lease).await.map(|_| true)
}

/// Refuses any ConfigMap but a green one.
async fn admit(client: &Client) {
    let server = WebhookServer::start(Arc::new(|_, request: Value| {
        let allowed = request["object"]["data"]["colour"] == "green";
        async move { json!({"allowed": allowed, "status": {"message": "only green"}}) }.boxed()
    }));
    let WebhookServer { port, ca_bundle } = server.await;
    let service = json!({"namespace": "default", "name": "hook", "port": port});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
    let rest = reconvoy_tests::Rest(client.clone());
    let backend = json!({"metadata": {"name": "hook"}, "spec": {"ports": [{"port": port}]}});
    let hooks = json!({"metadata": {"name": "green"}, "webhooks": [{
        "name": "green.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": service, "caBundle": ca_bundle}, "rules": [rule],
    }]});
    let (services, configurations) = (
        "/api/v1/namespaces/default/services",
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    );
    for (path, object) in [(services, backend), (configurations, hooks)] {
        let name = object["metadata"]["name"].as_str().unwrap();
        if rest.get(&format!("{path}/{name}")).await.is_some() {
            rest.delete(&format!("{path}/{name}"), "Background").await;
        }
        rest.create(path, object).await;
    }
}

/// `OUTSIDE` is a port on which the test listens.
fn look_around() {
    let outside = format!("127.0.0.1:{}", env::var("OUTSIDE").unwrap());
    assert!(net::TcpStream::connect(&outside).is_err(), "it reaches the machine's network");
    std::mem::forget(net::TcpListener::bind(&outside).unwrap());
    let read = |path: String| std::fs::read_to_string(path).unwrap();
    let home = env::var("HOME").unwrap();
    assert_eq!(read(format!("{home}/.kube/config")), read(env::var("KUBECONFIG").unwrap()));
    assert!(!read(env::var("KUBECONFIG").unwrap()).contains("the user's"));
    assert_eq!(read(format!("{home}/.profile")), "the user's");
    assert_eq!(read("/var/run/secrets/kubernetes.io/serviceaccount/namespace".into()), "default");
    assert!(env::var("KUBERNETES_SERVICE_HOST").is_err() && env::var("https_proxy").is_err());
    assert!(env::args().next_back().unwrap().parse::<u16>().is_ok());
}
