//! Typed webhooks. `behave` also runs on the real server.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use reconvoy::{Error, Outcome, Source, Webhook, Webhooks};
use reconvoy_sim::{Fault, Process, Sim, Step};
use reconvoy_tests::{Rest, eventually};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{env, seeds};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// It knows one key, and no metadata.
#[derive(PartialEq, Serialize, Deserialize)]
struct Painted {
    data: Paint,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Paint {
    colour: Option<String>,
}

pub fn webhooks() -> Webhooks {
    let labelled = kube::core::Expression::Exists("painted".into());
    let maps =
        Source::<ConfigMap>::all().namespace("default").labels(labelled).decoded_as::<Painted>();
    let defaults = Webhook::defaulting("colour", &maps, |mut map, review| async move {
        review.warn("it is painted");
        map.data.colour.get_or_insert("green".into());
        Ok(map)
    });
    let checks = Webhook::validating("colour", &maps, |map, review| async move {
        match map.data.colour.as_deref() {
            Some("panic") => panic!("no such colour"),
            Some("fast") if review.is_deletion => Err(Outcome::blocked("Fast", "it stays").into()),
            _ if review.old.is_some_and(|old| old != map) => {
                Err(Outcome::blocked("Immutable", "data.colour cannot change").into())
            }
            _ => Ok(()),
        }
    });
    let pods = Webhook::validating("pods", &Source::<Pod>::all(), |_, _| async {
        Err(Error::msg("it is broken"))
    });
    Webhooks::new("default", "painter").add(defaults).add(checks.also_deletions()).add(pods)
}

fn map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"painted": "yes"}}, "data": data})
}

pub async fn behave(rest: &Rest) {
    let post = async |path: &str, object: Value| rest.send("POST", path, "json", &object).await;
    let refusal = |(code, reply): (u16, Value)| format!("{code} {}", reply["message"]);
    let made = eventually("it answers", async || {
        Some(post(MAPS, map("a", json!({"other": "kept"}))).await).filter(|it| it.0 == 201)
    })
    .await;
    assert_eq!(made.1["data"], json!({"colour": "green", "other": "kept"}));
    let repainted = rest
        .send(
            "PATCH",
            &format!("{MAPS}/a"),
            "merge-patch+json",
            &json!({"data": {"colour": "red"}}),
        )
        .await;
    assert!(refusal(repainted).contains("denied the request: data.colour cannot change"));
    assert!(refusal(post(MAPS, map("b", Value::Null)).await).contains("missing field `data`"));
    rest.create(MAPS, map("c", json!({"colour": "fast"}))).await;
    assert!(
        refusal(rest.send("DELETE", &format!("{MAPS}/c"), "json", &Value::Null).await)
            .contains("it stays")
    );
    let pod = |app: &str| json!({"metadata": {"name": app, "labels": {"app.kubernetes.io/name": app}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    assert_eq!(post("/api/v1/namespaces/default/pods", pod("other")).await.0, 500);
    assert_eq!(post("/api/v1/namespaces/default/pods", pod("painter")).await.0, 201);
}

fn served(webhooks: Webhooks) -> Sim {
    let manifests: Vec<_> = webhooks.manifests(9443).iter().map(Value::to_string).collect();
    Sim::new().load(manifests.join("\n---\n")).replicas("painter", 2, move |process: Process| {
        process.serve_webhooks(9443, webhooks.answerer(&env(&process)));
        process.shutdown()
    })
}

#[test]
fn they_default_and_refuse() {
    let user = |process: Process| async move {
        let rest = Rest(process.client());
        if rest.get(&format!("{MAPS}/done")).await.is_none() {
            behave(&rest).await;
            rest.create(MAPS, json!({"metadata": {"name": "done"}})).await;
        }
        process.shutdown().await;
    };
    let sim = served(webhooks()).process("user", user).seeds(0);
    sim.expect("it has tried all", |world| world.get("configmaps", "default", "done").is_some())
        .check();
}

/// Both sorts of fault can keep an optional webhook from its work, and neither can a required one.
#[rstest::rstest]
fn faults_strike_the_calls(
    #[values(Fault::FailingWebhook, Fault::SlowWebhook)] fault: Fault,
    #[values(false, true)] is_optional: bool,
) {
    let hook = Webhook::defaulting(
        "colour",
        &Source::<ConfigMap>::all().namespace("default"),
        |mut map, _| async move {
            map.data.get_or_insert_default().insert("colour".into(), "green".into());
            Ok(map)
        },
    );
    let hook = if is_optional { hook.optional(Duration::from_secs(1)) } else { hook };
    let sim = served(Webhooks::new("default", "painter").add(hook))
        .nodes(0)
        .faults([fault])
        .seeds(seeds());
    let sim = ["a", "b"]
        .into_iter()
        .fold(sim, |sim, it| sim.at_rest(Step::apply(map(it, Value::Null).to_string())));
    let report = sim.run();
    assert_eq!(report.passed(), !is_optional, "{report}");
    assert!(!is_optional || report.to_string().contains("data.colour is unset"), "{report}");
}
