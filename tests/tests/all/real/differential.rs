//! The same random writes go to the simulated and the real API server, and every reply must match.
//!
//! `RECONVOY_OPERATIONS` sets how many (600), and `RECONVOY_SEED` where to start (1).
//! `RECONVOY_KIND` skips the seeds of every other kind, as in `widgets`.

use reconvoy_tests::{ControlPlane, Rest, eventually};
use serde_json::{Value, json};

use super::operations::{KINDS, Operation, widget_crd};

/// Each object gets this many operations, from a seed of its own.
const PER_OBJECT: u64 = 20;

/// One server, and its last view of the object.
struct Side {
    rest: Rest,
    live: Option<Value>,
}

impl Side {
    /// The reply and the object afterwards, without what must differ between two servers.
    async fn run(&mut self, operation: &Operation, object: &str) -> Value {
        let version = |it: Option<&Value>| it.map(|it| it["metadata"]["resourceVersion"].clone());
        let (mut body, before) = (operation.body.clone(), version(self.live.as_ref()));
        if operation.versioned {
            body["metadata"]["resourceVersion"] = before.clone().unwrap();
        }
        let (code, reply) =
            self.rest.send(operation.method, &operation.path, operation.media, &body).await;
        let old = std::mem::replace(&mut self.live, self.rest.get(object).await);
        // Whether a write moves only a manager's time depends on the second in which it lands.
        let entries =
            |it: &Option<Value>| it.as_ref().map(|it| it["metadata"]["managedFields"].clone());
        let only_times = entries(&old) != entries(&self.live)
            && old.map(comparable) == self.live.clone().map(comparable);
        let written = version(self.live.as_ref()) != before && !only_times;
        json!({"code": code, "reply": comparable(reply), "stored": self.live.clone().map(comparable), "written": written})
    }
}

fn comparable(mut object: Value) -> Value {
    if object["kind"] == "Status" {
        let causes = object["details"]["causes"].as_array().into_iter().flatten();
        let conflicts = causes.filter(|it| it["reason"] == "FieldManagerConflict");
        let mut conflicts: Vec<_> = conflicts
            .map(|it| {
                format!(
                    "{} {}",
                    it["field"],
                    it["message"].as_str().unwrap().split(" at ").next().unwrap()
                )
            })
            .collect();
        conflicts.sort();
        return json!({"reason": object["reason"], "conflicts": conflicts});
    }
    let Some(metadata) = object["metadata"].as_object_mut() else { return object };
    for field in ["uid", "resourceVersion", "creationTimestamp", "deletionTimestamp"] {
        metadata.entry(field).and_modify(|value| *value = json!("set"));
    }
    // Their order follows the second in which each was written.
    let entries =
        metadata.remove("managedFields").and_then(|it| it.as_array().cloned()).unwrap_or_default();
    let name = |it: &Value| {
        format!("{} {} {} {}", it["manager"], it["operation"], it["apiVersion"], it["subresource"])
            .replace('"', "")
    };
    metadata.insert(
        "managedFields".into(),
        entries.iter().map(|entry| (name(entry), entry["fieldsV1"].clone())).collect(),
    );
    object
}

#[tokio::test]
async fn the_simulated_server_answers_as_the_real_one_does() {
    let setting =
        |name: &str, default: u64| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (operations, first) = (setting("RECONVOY_OPERATIONS", 600), setting("RECONVOY_SEED", 1));
    let plane = ControlPlane::start().await;
    let mut sides =
        [plane.rest().await, Rest(reconvoy_sim::client())].map(|rest| Side { rest, live: None });
    for Side { rest, .. } in &sides {
        rest.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", widget_crd()).await;
        eventually("the CRD is served", async || rest.get("/apis/example.com/v1/widgets").await)
            .await;
    }
    // The real server delays each create for a while after a CRD is established.
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;

    let (mut failures, mut sent, mut accepted) = (Vec::new(), 0, 0);
    for seed in first..first + operations.div_ceil(PER_OBJECT) {
        let (mut rng, kind, name) = (
            fastrand::Rng::with_seed(seed),
            &KINDS[seed as usize % KINDS.len()],
            format!("o{seed}"),
        );
        if std::env::var("RECONVOY_KIND").is_ok_and(|only| !kind.collection.ends_with(&only)) {
            continue;
        }
        sent += PER_OBJECT;
        let (object, [real, simulated]) = (format!("{}/{name}", kind.collection), &mut sides);
        (real.live, simulated.live) = (None, None);
        for step in 1..=PER_OBJECT {
            let operation = kind.operation(&mut rng, &name, real.live.as_ref());
            let (wanted, got) =
                (real.run(&operation, &object).await, simulated.run(&operation, &object).await);
            accepted += u64::from(wanted["code"].as_u64() < Some(300));
            if let Some(first) = json!(json_patch::diff(&got, &wanted)).get(0) {
                let Operation { method, path, media, body, .. } = operation;
                let had = got.pointer(first["path"].as_str().unwrap()).unwrap_or(&Value::Null);
                failures.push(format!("seed {seed}, step {step}: {method} {path} {media}\n  the simulator has {had}, and needs {first}\n  sent {body}"));
                break;
            }
        }
    }
    assert!(failures.is_empty(), "{} objects differ:\n{}", failures.len(), failures.join("\n"));
    assert!(
        accepted * 3 > sent,
        "only {accepted} operations were accepted, so little was compared"
    );
    println!("{sent} operations, {accepted} accepted, no difference");
}
