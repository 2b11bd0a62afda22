//! Label and field selectors, in query strings and in objects.

use serde_json::Value;

use super::formats::{LABEL_VALUE, QUALIFIED};
use crate::json::Json;

/// A conjunction of requirements on labels.
#[derive(Clone, Debug, Default)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    operator: Operator,
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Selector {
    /// Reads a `LabelSelector`: `matchLabels` and `matchExpressions`.
    pub fn from_json(selector: &Value) -> Self {
        let mut all = Self::from_labels(&selector["matchLabels"]);
        all.0.extend(Self::from_expressions(&selector["matchExpressions"]).0);
        all
    }

    /// Whether a map of labels meets every requirement.
    pub fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|it| it.accepts(labels[&it.key].as_str()))
    }

    pub(crate) fn from_labels(labels: &Value) -> Self {
        let equals = |(key, value): (&String, &Value)| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.text().to_owned()],
        };
        Self(labels.entries().map(equals).collect())
    }

    pub(crate) fn from_expressions(expressions: &Value) -> Self {
        let read = |expression: &Value| {
            let operator = match expression["operator"].text() {
                "NotIn" => Operator::NotIn,
                "Exists" => Operator::Exists,
                "DoesNotExist" => Operator::DoesNotExist,
                "Gt" => Operator::Gt,
                "Lt" => Operator::Lt,
                _ => Operator::In,
            };
            let values = expression["values"].items().iter().map(|it| it.text().into()).collect();
            Requirement { key: expression["key"].text().into(), operator, values }
        };
        Self(expressions.items().iter().map(read).collect())
    }

    /// Reads `a=b,c in (d,e),!f`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|letter| {
            in_set = (in_set || letter == '(') && letter != ')';
            letter == ',' && !in_set
        });
        let read = |term: &str| {
            Requirement::parse(term.trim()).ok_or(format!("unable to parse requirement {term:?}"))
        };
        terms.map(read).collect::<Result<_, _>>().map(Self)
    }

    /// Reads `spec.nodeName=a,status.phase!=Failed`.
    pub(crate) fn parse_fields(text: &str, known: impl Fn(&str) -> bool) -> Result<Self, String> {
        let read = |term: &str| {
            let (key, operator, value) = split_comparison(term, &["!=", "==", "="])
                .ok_or(format!("invalid selector: '{text}'; can't understand '{term}'"))?;
            if !known(key) {
                return Err(format!("field label not supported: {key}"));
            }
            Ok(Requirement { key: key.into(), operator, values: vec![value.into()] })
        };
        text.split(',')
            .filter(|term| !term.is_empty())
            .map(read)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(crate) fn matches_fields(&self, object: &crate::Object) -> bool {
        self.0.iter().all(|it| match object.dotted(&it.key) {
            Value::String(text) => it.accepts(Some(text)),
            Value::Null if matches!(&*it.key, "spec.unschedulable" | "spec.hostNetwork") => {
                it.accepts(Some("false"))
            }
            Value::Null => it.accepts(Some("")),
            other => it.accepts(Some(&other.to_string())),
        })
    }

    /// The one value that a key must have, if there is such a value.
    pub(crate) fn pinned(&self, key: &str) -> Option<&str> {
        let pins = |it: &&Requirement| {
            it.key == key && it.operator == Operator::In && it.values.len() == 1
        };
        self.0.iter().find(pins)?.values.first().map(String::as_str)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let spell = |Requirement { key, operator, values }: &Requirement| {
            let listed = values.join(",");
            match operator {
                Operator::In if values.len() == 1 => format!("{key}={listed}"),
                Operator::In => format!("{key} in ({listed})"),
                Operator::NotIn => format!("{key} notin ({listed})"),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
                Operator::Gt => format!("{key}>{listed}"),
                Operator::Lt => format!("{key}<{listed}"),
            }
        };
        f.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join(","))
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
            let operator = match head.split_whitespace().collect::<Vec<_>>()[..] {
                [_, "in"] => Operator::In,
                [_, "notin"] => Operator::NotIn,
                _ => return None,
            };
            (head.split_whitespace().next()?, operator, set.strip_suffix(')')?.split(',').collect())
        } else if let Some((key, operator, value)) =
            split_comparison(term, &["!=", "==", "=", ">", "<"])
        {
            (key, operator, vec![value])
        } else if let Some(key) = term.strip_prefix('!') {
            (key, Operator::DoesNotExist, Vec::new())
        } else {
            (term, Operator::Exists, Vec::new())
        };
        let values: Vec<String> = values.into_iter().map(|it| it.trim().to_owned()).collect();
        let numeric = matches!(operator, Operator::Gt | Operator::Lt);
        let valid = |it: &String| LABEL_VALUE.allows(it) && (!numeric || it.parse::<i64>().is_ok());
        (QUALIFIED.allows(key.trim()) && values.iter().all(valid)).then(|| Self {
            key: key.trim().into(),
            operator,
            values,
        })
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|it| it == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|it| it.is_gt()),
            Operator::Lt => order().is_some_and(|it| it.is_lt()),
        }
    }
}

fn split_comparison<'a>(term: &'a str, signs: &[&str]) -> Option<(&'a str, Operator, &'a str)> {
    signs.iter().find_map(|sign| {
        let operator = match *sign {
            "!=" => Operator::NotIn,
            ">" => Operator::Gt,
            "<" => Operator::Lt,
            _ => Operator::In,
        };
        term.split_once(sign).map(|(key, value)| (key, operator, value))
    })
}
