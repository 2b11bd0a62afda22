//! How two replies differ, and how often they have.

use std::{collections::BTreeMap, fmt::Write};

use serde_json::{Value, json};

pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

/// From the gravest to the least. A write counts under the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Acceptance,
    Code,
    /// The simulator names no field that the real server names, nor one that lies within or around
    /// such a field. List positions, keys and case do not count.
    Field,
    Object,
    /// Only one of them warns.
    Warning,
}

impl Reply {
    pub fn is_accepted(&self) -> bool {
        self.code < 300
    }

    fn fields(&self) -> Vec<String> {
        let causes = self.body["details"]["causes"].as_array().into_iter().flatten();
        let without_positions =
            |field: &str| field.to_lowercase().split(['[', ']']).step_by(2).chain(["."]).collect();
        causes
            .filter_map(|it| it["field"].as_str().filter(|it| *it != "<nil>"))
            .map(without_positions)
            .collect()
    }

    fn summary(&self) -> String {
        format!("{} {:.400}", self.code, self.body["message"].as_str().unwrap_or_default())
    }
}

/// An object without what each server makes up for itself.
pub fn comparable(value: &Value, uid: &str) -> Value {
    const OWN: [&str; 10] = [
        "uid",
        "lastUpdateTime",
        "resourceVersion",
        "creationTimestamp",
        "time",
        "lastTransitionTime",
        "lastPhaseTransitionTime",
        "clusterIP",
        "nodePort",
        "healthCheckNodePort",
    ];
    match value {
        Value::Object(map) => (map.iter())
            .map(|(name, it)| match name.as_str() {
                "clusterIPs" => (name, json!(it.as_array().map(Vec::len))),
                // Their order follows the second in which each was written.
                "managedFields" => (
                    name,
                    it.as_array()
                        .into_iter()
                        .flatten()
                        .filter(|it| it["manager"] == "damage")
                        .map(|it| (it["subresource"].to_string(), it["fieldsV1"].clone()))
                        .collect(),
                ),
                _ if OWN.contains(&name.as_str()) => (name, json!("set")),
                _ => (name, comparable(it, uid)),
            })
            .filter(|(name, _)| *name != "resourceVersion" && *name != "selfLink")
            .collect(),
        Value::Array(items) => items.iter().map(|it| comparable(it, uid)).collect(),
        Value::String(text) if text == uid || text.starts_with("kube-api-access-") => {
            json!("made up")
        }
        other => other.clone(),
    }
}

/// The difference, what it has in common with others of its cause, and its details.
fn compare(real: &Reply, simulated: &Reply) -> Option<(Difference, String, String)> {
    let both = format!("real:      {}\n    simulated: {}", real.summary(), simulated.summary());
    let (fields, named) = (real.fields(), simulated.fields());
    let tail = |all: &[String]| {
        all.first()
            .map(|it| it.rsplit('.').skip(1).take(2).collect::<Vec<_>>().join("<"))
            .unwrap_or_default()
    };
    let cause = format!("{} {} / {} {}", real.code, tail(&fields), simulated.code, tail(&named));
    if real.is_accepted() != simulated.is_accepted() {
        return Some((Difference::Acceptance, cause, both));
    } else if real.code != simulated.code {
        return Some((Difference::Code, cause, both));
    } else if !real.is_accepted() {
        let agrees = fields.is_empty()
            || named
                .iter()
                .any(|ours| fields.iter().any(|it| it.starts_with(ours) || ours.starts_with(it)));
        return (!agrees).then_some((Difference::Field, cause, both));
    }
    let [wanted, got] = [real, simulated].map(|it| {
        let mut object =
            comparable(&it.body, it.body["metadata"]["uid"].as_str().unwrap_or("none"));
        if object["metadata"]["generateName"].is_string() {
            object["metadata"]["name"].take();
        }
        // A controller inside the real server writes this.
        if object["kind"] == "FlowSchema" {
            object["status"].take();
        }
        object
    });
    if let Some(first) = json!(json_patch::diff(&got, &wanted)).get(0) {
        let path = first["path"].as_str().unwrap();
        let details = format!(
            "the simulator has {:.200}, and needs {:.300}",
            json!(got.pointer(path)).to_string(),
            first.to_string()
        );
        return Some((Difference::Object, path.rsplit('/').next().unwrap().into(), details));
    }
    let all = [real.warnings.join(" "), simulated.warnings.join(" ")];
    let cause = all
        .concat()
        .rsplit([':', '"'])
        .find(|it| it.len() > 12)
        .unwrap_or_default()
        .chars()
        .take(30)
        .collect();
    (all[0].is_empty() != all[1].is_empty()).then(|| {
        (
            Difference::Warning,
            cause,
            format!("real: {:.300}\n    simulated: {:.300}", all[0], all[1]),
        )
    })
}

#[derive(Default)]
pub struct Tally {
    /// For each kind: writes, those that the real server refuses, and each sort of difference.
    kinds: BTreeMap<String, [u64; 7]>,
    /// How often each cause has shown, and one example.
    causes: BTreeMap<(Difference, String), (u64, String)>,
}

impl Tally {
    pub fn add(&mut self, kind: &str, write: &str, real: &Reply, simulated: &Reply) {
        let counts = self.kinds.entry(kind.into()).or_default();
        counts[0] += 1;
        counts[1] += u64::from(!real.is_accepted());
        if let Some((difference, cause, details)) = compare(real, simulated) {
            counts[2 + difference as usize] += 1;
            let cause =
                if difference == Difference::Field { cause } else { format!("{cause} {kind}") };
            self.causes
                .entry((difference, cause))
                .or_insert_with(|| (0, format!("{kind}, {write}\n    {details}")))
                .0 += 1;
        }
    }

    fn total(&self, column: usize) -> u64 {
        self.kinds.values().map(|it| it[column]).sum()
    }

    /// Per thousand writes.
    pub fn rate(&self, difference: Difference) -> f64 {
        self.total(2 + difference as usize) as f64 * 1000.0 / self.total(0) as f64
    }

    pub fn refused_share(&self) -> f64 {
        self.total(1) as f64 / self.total(0) as f64
    }

    pub fn report(&self) -> String {
        let mut text = String::new();
        for ((difference, _), (count, example)) in &self.causes {
            writeln!(text, "{difference:?} differs {count} time(s), as in {example}").unwrap();
        }
        text += "| Kind | Writes | Refused | Acceptance | Code | Field | Object | Warning |\n";
        let all = ("**All**".to_owned(), std::array::from_fn(|column| self.total(column)));
        for (kind, counts) in self.kinds.iter().chain([(&all.0, &all.1)]) {
            writeln!(text, "| {kind} | {} |", counts.map(|it| it.to_string()).join(" | ")).unwrap();
        }
        text
    }
}
