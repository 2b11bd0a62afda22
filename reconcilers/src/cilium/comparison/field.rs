//! One field of a rendered object: where it is, and whether a live object has its value.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use crate::api::LiveConfig;

/// The lists whose items the server merges, and the field that tells each item.
const KEYED_LISTS: [(&str, &str); 6] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("env", "name"),
    ("volumes", "name"),
    ("imagePullSecrets", "name"),
    ("volumeMounts", "mountPath"),
];
/// The maps that the server replaces whole.
const WHOLE_MAPS: [&str; 2] = ["nodeSelector", "selector"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Field(String),
    /// The item of a list whose field has this value.
    Item(&'static str, String),
}

/// Empty for the object itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Path(pub(super) Vec<Step>);

impl Path {
    /// Each field's name, and each item's key.
    pub(crate) fn words(&self) -> Vec<&str> {
        self.0.iter().map(|(Step::Field(word) | Step::Item(_, word))| word.as_str()).collect()
    }

    fn then(&self, step: Step) -> Self {
        Self([&self.0[..], &[step]].concat())
    }

    /// Of two items with one key, the last counts.
    pub(super) fn find<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        let found = self.0.iter().try_fold(object, |value, step| match step {
            Step::Field(name) => value.get(name),
            Step::Item(key, word) => value.as_array()?.iter().rfind(|it| it[key] == *word),
        });
        found.filter(|it| !it.is_null())
    }

    /// Whether an entry of `managedFields` has this field, or something whole that holds it.
    pub(super) fn is_in(&self, fields: &Value) -> bool {
        let mut owned = fields;
        for step in &self.0 {
            let inner = owned.get(match step {
                Step::Field(name) => format!("f:{name}"),
                Step::Item(key, word) => format!("k:{}", json!({*key: word})),
            });
            match inner {
                None => return *owned == json!({}),
                Some(inner) => owned = inner,
            }
        }
        true
    }

    /// Whether two values of this field mean the same, once the server has defaulted and respelt the second.
    pub(super) fn agrees(&self, rendered: Option<&Value>, live: Option<&Value>) -> bool {
        match (&self.words()[..], rendered, live) {
            (_, None, None) => true,
            // The chart writes this one only with the replacement, and empty is its default.
            (["data", key], ..) if *key == LiveConfig::ROUTING[1] => {
                rendered.filter(|it| *it != "") == live.filter(|it| *it != "")
            }
            (["data", _], ..) => rendered == live,
            ([.., last], Some(_), Some(_)) if WHOLE_MAPS.contains(last) => rendered == live,
            (words, Some(rendered), Some(live)) => {
                let is_quantity = matches!(
                    words,
                    [.., "limits" | "requests" | "hard", _] | [.., "sizeLimit" | "divisor"]
                );
                let amount = quantity(rendered).filter(|_| is_quantity);
                covers(rendered, live) || (amount.is_some() && amount == quantity(live))
            }
            (_, Some(only), None) | (_, None, Some(only)) => is_zero(only),
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, step)| match step {
            Step::Field(name) => write!(f, "{}{name}", if index == 0 { "" } else { "." }),
            Step::Item(_, word) => write!(f, "[{word}]"),
        })
    }
}

/// Every field that an object sets, down to what the server does not merge.
pub(super) fn flatten(object: &Value) -> BTreeMap<Path, Value> {
    fn walk(value: &Value, path: Path, out: &mut BTreeMap<Path, Value>) {
        let words = path.words();
        let name = words.last().copied().unwrap_or_default();
        let key = KEYED_LISTS.iter().find(|(list, _)| *list == name).map(|(_, key)| *key);
        let is_text = name == "value" || words.first() == Some(&"data");
        match (value, key) {
            (Value::Null, _) if is_text && words.len() == 2 => drop(out.insert(path, "".into())),
            // These leave the field to the server's default.
            (Value::Null, _) => {}
            (Value::String(text), _) if text.is_empty() && !is_text => {}
            (Value::Object(fields), _) if !WHOLE_MAPS.contains(&name) => fields
                .iter()
                .for_each(|(name, it)| walk(it, path.then(Step::Field(name.clone())), out)),
            (Value::Array(items), Some(key)) => {
                let keyed = items.iter().map(|it| (it[key].as_str().unwrap_or_default(), it));
                for (word, it) in BTreeMap::from_iter(keyed) {
                    walk(it, path.then(Step::Item(key, word.into())), out);
                }
            }
            (leaf, _) => drop(out.insert(path, leaf.clone())),
        }
    }
    let mut all = BTreeMap::new();
    walk(object, Path::default(), &mut all);
    all
}

/// What the server leaves out when it stores an object.
fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_zero),
    }
}

/// Whether the live value is the rendered one, with at most some defaults added.
fn covers(rendered: &Value, live: &Value) -> bool {
    match (rendered, live) {
        (Value::Null, _) => true,
        (_, Value::Null) => is_zero(rendered),
        (Value::Object(fields), _) => fields.iter().all(|(name, it)| covers(it, &live[name])),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| covers(a, b))
        }
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => rendered == live,
    }
}

/// In thousandths, which is as fine as the server keeps one.
fn quantity(value: &Value) -> Option<i128> {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let digits = text.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    let suffix = &text[digits.len()..];
    let (letter, base) = suffix.strip_suffix('i').map_or((suffix, 1000f64), |it| (it, 1024.0));
    let letters = ["m", "", "K", "M", "G", "T", "P", "E"];
    let power = letters.iter().position(|it| *it == letter.replace('k', "K"))?;
    Some((digits.parse::<f64>().ok()? * base.powi(power as i32 - 1) * 1000.0).round() as i128)
}
