//! Replays what was recorded from a real kube-apiserver, comparing as `conformance/replay.py` does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::{entries, items, send};

/// A path of field names; list positions are left out.
type Path = Vec<String>;

fn extend(path: &Path, name: &str) -> Path {
    [path.clone(), vec![name.into()]].concat()
}

fn collect_paths(value: &Value, at: Path, all: &mut BTreeSet<Path>) {
    entries(value).for_each(|(name, inner)| collect_paths(inner, extend(&at, name), all));
    items(value).for_each(|item| collect_paths(item, at.clone(), all));
    all.extend((0..=at.len()).map(|length| at[..length].to_vec()));
}

fn written_paths(steps: &Value) -> BTreeSet<Path> {
    let mut all = BTreeSet::new();
    for body in items(steps).filter(|step| step["setup"].is_null()).map(|step| &step["body"]) {
        for operation in items(body) {
            let names = operation["path"].as_str().unwrap().split('/').skip(1);
            let names = names.filter(|name| *name != "-" && name.parse::<u32>().is_err());
            collect_paths(
                &operation["value"],
                names.map(|it| it.replace("~1", "/").replace("~0", "~")).collect(),
                &mut all,
            );
        }
        collect_paths(if body.is_array() { &Value::Null } else { body }, Vec::new(), &mut all);
    }
    all
}

fn without_empty(fields: impl Iterator<Item = (String, Value)>) -> Value {
    fields.filter(|(_, value)| ![json!(null), json!({}), json!([])].contains(value)).collect()
}

fn restrict(value: &Value, written: &BTreeSet<Path>, at: &Path) -> Value {
    match value {
        Value::Array(all) => all.iter().map(|item| restrict(item, written, at)).collect(),
        Value::Object(_) => {
            let kept = entries(value).filter(|(name, _)| written.contains(&extend(at, name)));
            without_empty(
                kept.map(|(name, inner)| {
                    (name.clone(), restrict(inner, written, &extend(at, name)))
                }),
            )
        }
        scalar => scalar.clone(),
    }
}

fn restrict_owned(node: &Value, written: &BTreeSet<Path>, at: &Path) -> Option<Value> {
    let mut kept = Map::new();
    for (step, inner) in entries(node) {
        let path = step.strip_prefix("f:").map_or(at.clone(), |name| extend(at, name));
        let name = step.strip_prefix("k:").map_or(step.trim_start_matches("f:").into(), |keys| {
            let keys: Value = serde_json::from_str(keys).unwrap();
            let pairs = entries(&keys)
                .map(|(key, value)| format!("{key}={}", value.to_string().trim_matches('"')));
            format!("[{}]", pairs.collect::<Vec<_>>().join(","))
        });
        kept.extend(
            restrict_owned(inner, written, &path)
                .filter(|_| written.contains(&path))
                .map(|it| (name, it)),
        );
    }
    let is_leaf = entries(node).next().is_none() || kept.keys().eq(["."]);
    if is_leaf { Some(json!({})) } else { (!kept.is_empty()).then(|| kept.into()) }
}

fn project(object: &Value, written: &BTreeSet<Path>, seen: &mut BTreeMap<String, Value>) -> Value {
    let (metadata, kept) = (&object["metadata"], restrict(object, written, &Vec::new()));
    let stored = metadata["resourceVersion"].is_string();
    let before = stored
        .then(|| seen.insert(format!("{} {}", object["kind"], metadata["name"]), metadata.clone()))
        .flatten();
    let managers = items(&metadata["managedFields"]).filter_map(|entry| {
        let name: Vec<_> = ["manager", "operation", "subresource"]
            .iter()
            .filter_map(|it| entry[it].as_str())
            .collect();
        Some((name.join("|"), restrict_owned(&entry["fieldsV1"], written, &Vec::new())?))
    });
    let all = json!({
        "labels": kept["metadata"]["labels"], "annotations": kept["metadata"]["annotations"],
        "finalizers": metadata["finalizers"], "generation": metadata["generation"],
        "data": kept["data"], "spec": kept["spec"], "status": kept["status"],
        "deleting": metadata["deletionTimestamp"].is_string().then_some(true),
        "rvChanged": before.as_ref().map(|it| it["resourceVersion"] != metadata["resourceVersion"]),
        "uidChanged": before.filter(|it| it["uid"] != metadata["uid"]).map(|_| true),
        "managedFields": without_empty(managers),
    });
    without_empty(all.as_object().unwrap().clone().into_iter())
}

fn observe(
    step: &Value,
    code: u16,
    text: &str,
    written: &BTreeSet<Path>,
    seen: &mut BTreeMap<String, Value>,
) -> Value {
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    if step["setup"] == true {
        return json!({"code": code});
    }
    if code == 200 && step["path"].as_str().unwrap().contains("watch=true") {
        let describe = |it: Value| {
            format!(
                "{} {}",
                it["type"].as_str().unwrap(),
                it["object"]["metadata"]["name"].as_str().unwrap_or("None")
            )
        };
        return json!({"code": code, "events": text.lines().map(parse).map(describe).collect::<Value>()});
    }
    let reply = parse(text);
    match reply["kind"].as_str().unwrap() {
        "Status" => {
            let conflicts = items(&reply["details"]["causes"])
                .filter(|it| it["reason"] == "FieldManagerConflict");
            let conflicts: BTreeSet<_> = conflicts
                .map(|it| (it["field"].as_str(), it["message"].as_str().unwrap().split('"').nth(1)))
                .collect();
            let fields = [
                ("code", json!(code)),
                ("reason", reply["reason"].clone()),
                ("conflicts", json!(conflicts)),
            ];
            without_empty(fields.into_iter().map(|(name, value)| (name.into(), value)))
        }
        "Table" => {
            let names: Vec<_> = items(&reply["columnDefinitions"]).map(|it| &it["name"]).collect();
            let cells = |row: &Value| {
                items(&row["cells"])
                    .zip(&names)
                    .filter(|it| **it.1 != "Age")
                    .map(|it| it.0.clone())
                    .collect::<Value>()
            };
            json!({"code": code, "columns": names, "rows": items(&reply["rows"]).map(cells).collect::<Value>()})
        }
        kind if kind.ends_with("List") => {
            let names: Value =
                items(&reply["items"]).map(|it| it["metadata"]["name"].clone()).collect();
            json!({"code": code, "items": names, "more": reply["metadata"]["continue"].is_string()})
        }
        _ => json!({"code": code, "object": project(&reply, written, seen)}),
    }
}

async fn replay(case: &Value) {
    const NAMESPACE: &str = "conf-case";
    let (client, written, mut seen) =
        (reconvoy_sim::client(), written_paths(&case["steps"]), BTreeMap::new());
    let namespace = json!({"metadata": {"name": NAMESPACE}}).to_string();
    send(&client, "POST", "/api/v1/namespaces", "application/json", namespace.into()).await;
    let mut values = BTreeMap::from([("ns".to_owned(), NAMESPACE.to_owned())]);
    for (number, step) in (1..).zip(items(&case["steps"])) {
        let fill = |text: &str| {
            values.iter().fold(text.to_owned(), |text, (name, value)| {
                text.replace(&format!("${{{name}}}"), value)
            })
        };
        let body =
            if step["body"].is_null() { String::new() } else { fill(&step["body"].to_string()) };
        let request = http::Request::builder()
            .method(step["method"].as_str().unwrap())
            .uri(fill(step["path"].as_str().unwrap()))
            .header("content-type", step["contentType"].as_str().unwrap_or("application/json"))
            .header("accept", step["accept"].as_str().unwrap_or("application/json"))
            .header("user-agent", "replay");
        let response = client.send(request.body(body.into_bytes().into()).unwrap()).await.unwrap();
        let (code, warnings) =
            (response.status().as_u16(), response.headers().get_all("warning").iter().count());
        let text =
            String::from_utf8(response.into_body().collect_bytes().await.unwrap().into()).unwrap();
        let mut got = observe(step, code, &text.replace(NAMESPACE, "${ns}"), &written, &mut seen);
        if case["name"].as_str().unwrap().starts_with("warning/")
            && step["setup"].is_null()
            && warnings > 0
        {
            got["warnings"] = warnings.into();
        }
        assert_eq!(got, step["expect"], "{}, step {number}", case["name"]);
        for (name, field) in entries(&step["capture"]) {
            let reply: Value = serde_json::from_str(&text).unwrap();
            values.insert(
                name.clone(),
                reply["metadata"][field.as_str().unwrap()].as_str().unwrap().into(),
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_recorded_case_replays() {
    let files = std::fs::read_dir("conformance/cases").unwrap().map(|entry| entry.unwrap().path());
    let mut replayed = 0;
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "json")) {
        for case in items(&serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()) {
            replay(case).await;
            replayed += 1;
        }
    }
    assert!(replayed >= 138, "only {replayed} cases were found");
}
