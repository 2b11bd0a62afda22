//! Valid objects of every kind, each damaged in one field, go to the simulated and the real API server.
//!
//! `RECONVOY_WRITES` sets how many (6,000), `RECONVOY_SEED` the first seed (1), and `RECONVOY_KIND`
//! leaves out the seeds of every other kind, as in `Service`.

mod harm;
mod tally;

use std::{collections::BTreeSet, time::Duration};

use reconvoy_tests::{ControlPlane, Rest};
use serde_json::{Value, json};

use self::{
    harm::{Harm, Schema},
    tally::{Difference, Reply, Tally},
};

const SURROUNDINGS: &str = include_str!("surroundings.yaml");
const SPECIMENS: [&str; 3] =
    [include_str!("workloads.yaml"), include_str!("core.yaml"), include_str!("others.yaml")];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verb {
    Create,
    Update,
    UpdateStatus,
}

struct Specimen {
    object: Value,
    collection: String,
    type_name: String,
}

impl Specimen {
    fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap()
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, self.object["metadata"]["name"].as_str().unwrap())
    }

    /// A dry run allocates no port or address, and so skips some of their checks.
    fn needs_real_writes(&self) -> bool {
        self.kind() == "Service"
    }
}

struct Side(Rest);

impl Side {
    async fn send(&self, method: &str, path: &str, body: &Value) -> Reply {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", "application/json")
            .header("user-agent", "damage");
        let response = self.0.0.send(request.body(body.to_string().into_bytes().into()).unwrap());
        let response = tokio::time::timeout(Duration::from_secs(20), response).await;
        let Ok(response) =
            response.unwrap_or_else(|_| panic!("no reply to {method} {path} {body}"))
        else {
            // Some objects make the real server's handler panic.
            return Reply {
                code: 500,
                body: json!({"message": "it hung up"}),
                warnings: Vec::new(),
            };
        };
        let warnings = response
            .headers()
            .get_all("warning")
            .iter()
            .map(|it| String::from_utf8_lossy(it.as_bytes()).into());
        let (code, warnings) = (response.status().as_u16(), warnings.collect());
        Reply {
            code,
            warnings,
            body: serde_json::from_slice(&response.into_body().collect_bytes().await.unwrap())
                .unwrap(),
        }
    }

    /// Stores the undamaged object with its status.
    async fn store(&self, specimen: &Specimen) -> Value {
        let mut reply = self.send("POST", &specimen.collection, &specimen.object).await;
        if reply.is_accepted() && specimen.object["status"].is_object() {
            reply.body["status"] = specimen.object["status"].clone();
            reply = self.send("PUT", &format!("{}/status", specimen.path()), &reply.body).await;
        }
        assert!(reply.is_accepted(), "{} is not valid: {}", specimen.path(), reply.body["message"]);
        reply.body
    }

    async fn try_harm(&self, specimen: &Specimen, verb: Verb, harm: &Harm) -> Reply {
        let (is_real, mut path) = (specimen.needs_real_writes(), specimen.path());
        // For a Service without a valid name, the real server tries every address of the range in turn.
        let query = if is_real && !matches!(&*harm.pointer, "/metadata" | "/metadata/name") {
            ""
        } else {
            "?dryRun=All"
        };
        let reply = if verb == Verb::Create {
            let reply = self
                .send(
                    "POST",
                    &format!("{}{query}", specimen.collection),
                    &harm.done_to(&specimen.object),
                )
                .await;
            path = format!(
                "{}/{}",
                specimen.collection,
                reply.body["metadata"]["name"].as_str().unwrap_or("none")
            );
            reply
        } else {
            let live =
                if is_real { self.store(specimen).await } else { self.0.get(&path).await.unwrap() };
            let part = if verb == Verb::UpdateStatus { "/status" } else { "" };
            self.send("PUT", &format!("{path}{part}{query}"), &harm.done_to(&live)).await
        };
        if is_real {
            self.0
                .send(
                    "PATCH",
                    &path,
                    "merge-patch+json",
                    &json!({"metadata": {"finalizers": null}}),
                )
                .await;
            self.0.send("DELETE", &path, "json", &Value::Null).await;
        }
        reply
    }
}

/// The real server's schemas, and each kind that it stores: its `apiVersion` and its entry in discovery.
async fn discover(real: &Rest) -> (Value, Vec<(String, Value)>) {
    let (mut types, mut kinds) = (serde_json::Map::new(), Vec::new());
    for (root, _) in real.get("/openapi/v3").await.unwrap()["paths"].as_object().unwrap() {
        let Some(version) =
            root.strip_prefix("api/").or(root.strip_prefix("apis/").filter(|it| it.contains('/')))
        else {
            continue;
        };
        types.append(
            real.get(&format!("/openapi/v3/{root}")).await.unwrap()["components"]["schemas"]
                .as_object_mut()
                .unwrap(),
        );
        let entries =
            real.get(&format!("/{root}")).await.unwrap()["resources"].as_array().cloned().unwrap();
        kinds.extend(
            entries
                .into_iter()
                .filter(|it| it["verbs"].as_array().unwrap().contains(&json!("watch")))
                .map(|it| (version.to_owned(), it)),
        );
    }
    (types.into(), kinds)
}

fn read(text: &str, types: &Value, kinds: &[(String, Value)]) -> Vec<Specimen> {
    let specimen = |object: Value| {
        let (version, entry) = kinds
            .iter()
            .find(|it| object["apiVersion"] == it.0 && object["kind"] == it.1["kind"])
            .unwrap();
        let (group, name) = version.split_once('/').unwrap_or(("", version));
        let identity = json!({"group": group, "version": name, "kind": object["kind"]});
        let mut all = types.as_object().unwrap().iter();
        let type_name = all
            .find(|(_, it)| it["x-kubernetes-group-version-kind"][0] == identity)
            .unwrap()
            .0
            .clone();
        let scope = match entry["namespaced"] == true {
            true => format!(
                "/namespaces/{}",
                object["metadata"]["namespace"].as_str().unwrap_or("default")
            ),
            false => String::new(),
        };
        let collection = format!(
            "/api{}/{version}{scope}/{}",
            if group.is_empty() { "" } else { "s" },
            entry["name"].as_str().unwrap()
        );
        Specimen { object, collection, type_name }
    };
    serde_saphyr::from_multiple(text).unwrap().into_iter().map(specimen).collect()
}

async fn store_everywhere<'a>(sides: &[Side; 2], all: impl Iterator<Item = &'a Specimen>) {
    for specimen in all {
        futures::join!(sides[0].store(specimen), sides[1].store(specimen));
    }
    // The real server's admission plug-ins read from caches.
    tokio::time::sleep(Duration::from_secs(2)).await;
}

#[tokio::test]
async fn damaged_writes_are_refused_as_by_the_real_server() {
    let setting =
        |name: &str, default: u64| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (first, count) = (setting("RECONVOY_SEED", 1), setting("RECONVOY_WRITES", 6000));
    let plane = ControlPlane::with_every_plug_in().await;
    let sides = [Side(plane.rest().await), Side(Rest(reconvoy_sim::client()))];
    let [real, simulated] = &sides;
    let (types, kinds) = discover(&real.0).await;
    store_everywhere(&sides, read(SURROUNDINGS, &types, &kinds).iter()).await;
    // Its schemas take a while to have the new CRD.
    let has_widgets = async || real.0.get("/openapi/v3/apis/example.com/v1").await;
    reconvoy_tests::eventually("the CRD is published", has_widgets).await;
    let (types, kinds) = discover(&real.0).await;
    let specimens: Vec<_> = SPECIMENS.iter().flat_map(|text| read(text, &types, &kinds)).collect();
    let covered: BTreeSet<_> =
        specimens.iter().map(|it| (it.object["apiVersion"].as_str().unwrap(), it.kind())).collect();
    let missed: Vec<_> = kinds
        .iter()
        .filter(|it| !covered.contains(&(&it.0, it.1["kind"].as_str().unwrap())))
        .collect();
    assert!(missed.is_empty(), "there is no specimen of {missed:?}");

    // A larger object has more to get wrong.
    let by_size: Vec<_> =
        specimens.iter().flat_map(|it| vec![it; it.object.to_string().len().isqrt()]).collect();
    let mut tally = Tally::default();
    for are_stored in [false, true] {
        if are_stored {
            store_everywhere(&sides, specimens.iter().filter(|it| !it.needs_real_writes())).await;
        }
        for seed in first..first + count {
            let mut rng = fastrand::Rng::with_seed(seed);
            let specimen = *rng.choice(&by_size).unwrap();
            let verb = match rng.u8(..10) {
                0 | 1 if specimen.object["status"].is_object() => Verb::UpdateStatus,
                ..4 => Verb::Update,
                _ => Verb::Create,
            };
            if (verb != Verb::Create) != are_stored
                || std::env::var("RECONVOY_KIND").is_ok_and(|only| only != specimen.kind())
            {
                continue;
            }
            let harm = Harm::choose(
                &mut rng,
                &specimen.object,
                Schema::named(&types, &specimen.type_name),
                verb == Verb::UpdateStatus,
            );
            let (wanted, got) = futures::join!(
                real.try_harm(specimen, verb, &harm),
                simulated.try_harm(specimen, verb, &harm)
            );
            let value = harm.value.as_ref().map_or("nothing".into(), Value::to_string);
            let write = format!(
                "seed {seed}: {verb:?} {} with {} = {value:.200}",
                specimen.object["metadata"]["name"], harm.pointer
            );
            tally.add(specimen.kind(), &write, &wanted, &got);
        }
    }
    println!("{}", tally.report());
    assert!(
        (0.3..0.7).contains(&tally.refused_share()),
        "the damage is too mild or too wild to show much"
    );
    for (difference, per_thousand) in [
        (Difference::Acceptance, 1.0),
        (Difference::Code, 3.0),
        (Difference::Field, 10.0),
        (Difference::Object, 7.0),
    ] {
        assert!(
            tally.rate(difference) < per_thousand,
            "{difference:?} differs in {} of 1,000",
            tally.rate(difference)
        );
    }
}
