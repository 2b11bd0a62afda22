//! One change to one field of an object, chosen by what its schema says of that field.

use fastrand::Rng;
use serde_json::{Value, json};

const STRINGS: &[&str] = &[
    "",
    "a",
    "A",
    "a.b",
    "a_b",
    "-a",
    "a-",
    "a b",
    " a",
    "a/b",
    "a/b/c",
    "example.com/a",
    "../a",
    "/a",
    "*",
    "1",
    "10.1.2.3",
    "127.0.0.1",
    "10.1.0.0/16",
    "fd00::1",
    "50%",
    "None",
    "Always",
    "a=b",
    "é",
    "cpu",
];
const NUMBERS: &[i64] = &[-1, 0, 0, 1, 1, 2, 7, 101, 256, 600, 4000, 31000, 65535, 65536, 1 << 31];

/// Sets the value at a JSON pointer, or removes it.
pub struct Harm {
    pub pointer: String,
    pub value: Option<Value>,
}

/// A field that an object has, or that its schema would let it have.
struct Site<'a> {
    pointer: String,
    schema: Schema<'a>,
    value: Option<&'a Value>,
}

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    types: &'a Value,
    name: &'a str,
    source: &'a Value,
}

impl<'a> Schema<'a> {
    pub fn named(types: &'a Value, name: &'a str) -> Self {
        // The alternatives of a CRD's schema have no schema of their own.
        let name = name.find("PropsOr").map_or(name, |at| &name[..at + "Props".len()]);
        Self { types, name, source: &types[name] }
    }

    fn inner(self, source: &'a Value) -> Self {
        match source["allOf"][0]["$ref"].as_str().or(source["$ref"].as_str()) {
            Some(reference) => Self::named(self.types, reference.rsplit('/').next().unwrap()),
            None => Self { name: "", source, ..self },
        }
    }

    fn properties(self) -> impl Iterator<Item = (&'a String, Self)> {
        self.source["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(move |(name, it)| (name, self.inner(it)))
    }

    fn collect(self, value: &'a Value, pointer: &str, sites: &mut Vec<Site<'a>>) {
        let fields = self
            .properties()
            .filter(|_| value.is_object())
            .map(|(name, schema)| (name.clone(), schema, value.get(name)));
        let (entry, item) =
            (self.inner(&self.source["additionalProperties"]), self.inner(&self.source["items"]));
        let entries = value.as_object().into_iter().flatten().filter(|_| entry.source.is_object());
        let items = value.as_array().into_iter().flatten().filter(|_| item.source.is_object());
        let all = fields
            .chain(entries.map(|(key, it)| (key.replace('/', "~1"), entry, Some(it))))
            .chain(items.enumerate().map(|(index, it)| (index.to_string(), item, Some(it))));
        for (step, schema, value) in all {
            let pointer = format!("{pointer}/{step}");
            if !["/apiVersion", "/kind"].contains(&pointer.as_str())
                && !["managedFields", "resourceVersion"].contains(&step.as_str())
            {
                value.inspect(|it| schema.collect(it, &pointer, sites));
                sites.push(Site { pointer, schema, value });
            }
        }
    }

    /// A value of this type, which is likely to be valid if it is `tame`.
    fn sample(self, rng: &mut Rng, tame: bool) -> Value {
        let pick = |rng: &mut Rng, all: Value| {
            all[if tame { 0 } else { rng.usize(..all.as_array().unwrap().len()) }].clone()
        };
        let kind = self.name.rsplit('.').next().unwrap();
        match (self.source["type"].as_str().unwrap_or(kind), self.source["enum"].as_array()) {
            (_, Some(choices)) if tame || rng.bool() => rng.choice(choices).unwrap().clone(),
            ("Quantity", _) => {
                pick(rng, json!(["1", "-1", "0", "100m", "1.5", "1Gi", "1GB", "100u", 64]))
            }
            ("IntOrString", _) => {
                pick(rng, json!([1, 0, -1, 70000, "1", "0%", "50%", "101%", "http", "Http", ""]))
            }
            _ if kind.ends_with("Time") => pick(
                rng,
                json!([
                    if kind == "Time" {
                        "2026-01-02T00:00:00Z"
                    } else {
                        "2026-01-02T00:00:00.000000Z"
                    },
                    "2020-01-01T00:00:00Z",
                    "2020-01-01T00:00:00.000000Z",
                    "2026-01-02",
                ]),
            ),
            ("string", _) if self.source["format"] == "byte" => pick(rng, json!(["YQ==", "", "a"])),
            ("string", _) if tame => json!("a"),
            ("string", _) if rng.u8(..8) == 0 => {
                json!("a".repeat(*rng.choice(&[16, 53, 64, 254, 1100]).unwrap()))
            }
            ("string", _) => json!(rng.choice(STRINGS)),
            ("integer" | "number", _) => {
                json!(if tame { 1 } else { *rng.choice(NUMBERS).unwrap() })
            }
            ("boolean", _) => json!(rng.bool()),
            ("array", _) => (0..rng.usize(usize::from(tame)..2))
                .map(|_| self.inner(&self.source["items"]).sample(rng, tame))
                .collect(),
            _ if self.source["additionalProperties"].is_object() => {
                let key = if tame { "a" } else { rng.choice(STRINGS).unwrap() };
                json!({key: self.inner(&self.source["additionalProperties"]).sample(rng, true)})
            }
            _ => {
                let required = |name: &String| {
                    self.source["required"].as_array().is_some_and(|it| it.contains(&json!(name)))
                };
                let (extra, is_bare) =
                    (rng.usize(..=self.properties().count()), !tame && rng.u8(..4) == 0);
                let chosen = self.properties().enumerate().filter(|(index, (name, _))| {
                    !is_bare
                        && (required(name)
                            || (*index == extra && !tame && *name != "managedFields"))
                });
                chosen.map(|(_, (name, schema))| (name.clone(), schema.sample(rng, true))).collect()
            }
        }
    }
}

impl Harm {
    /// To the status of an object, or else to the rest of it.
    pub fn choose(rng: &mut Rng, object: &Value, schema: Schema, of_status: bool) -> Self {
        let mut sites = Vec::new();
        schema.collect(object, "", &mut sites);
        sites.retain(|it| it.pointer.starts_with("/status") == of_status);
        let (present, absent): (Vec<_>, Vec<_>) = sites.iter().partition(|it| it.value.is_some());
        let site = if present.is_empty() || (!absent.is_empty() && rng.u8(..3) == 0) {
            &absent
        } else {
            &present
        };
        let Site { pointer, schema, value } = rng.choice(site).unwrap();
        let value = match (value, rng.u8(..20)) {
            (Some(_), 0..4) => None,
            (Some(value), 4) => Some(if value.is_string() { json!(1) } else { json!("a") }),
            (Some(Value::Array(items)), 5..14) if !items.is_empty() => {
                let added = if rng.bool() {
                    rng.choice(items).unwrap().clone()
                } else {
                    schema.inner(&schema.source["items"]).sample(rng, true)
                };
                Some(items.iter().cloned().chain([added]).collect())
            }
            (Some(Value::Object(entries)), 5..14)
                if schema.source["additionalProperties"].is_object() =>
            {
                let added = schema.sample(rng, false);
                Some(
                    entries.clone().into_iter().chain(added.as_object().unwrap().clone()).collect(),
                )
            }
            (Some(Value::String(text)), 5) => Some(json!(text.to_lowercase())),
            // The value of a field of the same name elsewhere makes duplicates and crossed references.
            (Some(Value::String(_) | Value::Number(_)), 6..9) => {
                let name = pointer.rsplit('/').next();
                let namesakes: Vec<_> =
                    present.iter().filter(|it| it.pointer.rsplit('/').next() == name).collect();
                let other =
                    rng.choice(namesakes).and_then(|it| it.value).filter(|it| Some(*it) != *value);
                Some(other.cloned().unwrap_or_else(|| schema.sample(rng, false)))
            }
            _ => Some(schema.sample(rng, false)),
        };
        Self { pointer: pointer.clone(), value }
    }

    pub fn done_to(&self, object: &Value) -> Value {
        let (mut object, (parent, step)) = (object.clone(), self.pointer.rsplit_once('/').unwrap());
        match (object.pointer_mut(parent), self.value.clone()) {
            (Some(Value::Array(items)), new) => {
                let index: usize = step.parse().unwrap();
                items.splice(index.min(items.len())..(index + 1).min(items.len()), new);
            }
            (Some(Value::Object(map)), Some(new)) => drop(map.insert(step.replace("~1", "/"), new)),
            (Some(Value::Object(map)), None) => drop(map.remove(&step.replace("~1", "/"))),
            _ => {}
        }
        object
    }
}
