//! The value constraints of a CRD's schema: bounds, patterns, formats and alternatives.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use serde_json::Value;

use super::Schema;
use crate::{
    api::error::{At, Problems},
    json::Json,
};

pub(super) struct Constraints(Vec<Constraint>);

enum Constraint {
    Enum(Vec<Value>),
    Pattern(Regex),
    Format(String),
    Minimum {
        limit: f64,
        exclusive: bool,
    },
    Maximum {
        limit: f64,
        exclusive: bool,
    },
    MultipleOf(f64),
    MinSize(u64),
    MaxSize(u64),
    /// Between `least` and `most` of the schemas must accept the value.
    Matches {
        keyword: &'static str,
        schemas: Vec<Schema>,
        least: usize,
        most: usize,
    },
}

impl Constraints {
    pub(super) fn parse(source: &Value) -> Option<Self> {
        let all: Vec<_> =
            source.entries().filter_map(|(key, it)| Constraint::parse(key, it, source)).collect();
        (!all.is_empty()).then_some(Self(all))
    }

    pub(super) fn check(&self, value: &Value, at: &At, out: &mut Problems) {
        for complaint in self.0.iter().filter_map(|constraint| constraint.complaint(value)) {
            out.invalid(at, value, &complaint);
        }
    }
}

impl Constraint {
    fn parse(keyword: &str, value: &Value, source: &Value) -> Option<Self> {
        let matches = |keyword, sources: &[Value], least, most| Self::Matches {
            keyword,
            schemas: sources.iter().map(Schema::of_alternative).collect(),
            least,
            most,
        };
        let listed = value.items();
        Some(match keyword {
            "enum" => Self::Enum(listed.to_vec()),
            "pattern" => Self::Pattern(Regex::new(value.as_str()?).ok()?),
            "format" => Self::Format(value.as_str()?.to_owned()),
            "minimum" => Self::Minimum {
                limit: value.as_f64()?,
                exclusive: source["exclusiveMinimum"] == true,
            },
            "maximum" => Self::Maximum {
                limit: value.as_f64()?,
                exclusive: source["exclusiveMaximum"] == true,
            },
            "multipleOf" => Self::MultipleOf(value.as_f64()?),
            "minLength" | "minItems" | "minProperties" => Self::MinSize(value.as_u64()?),
            "maxLength" | "maxItems" | "maxProperties" => Self::MaxSize(value.as_u64()?),
            "allOf" => matches("allOf", listed, listed.len(), usize::MAX),
            "anyOf" => matches("anyOf", listed, 1, usize::MAX),
            "oneOf" => matches("oneOf", listed, 1, 1),
            "not" => matches("not", std::slice::from_ref(value), 0, 0),
            _ => return None,
        })
    }

    fn complaint(&self, value: &Value) -> Option<String> {
        match self {
            Self::Enum(allowed) => (!allowed.contains(value))
                .then(|| format!("supported values: {}", Value::from(allowed.clone()))),
            Self::Pattern(pattern) => {
                (!pattern.is_match(value.as_str()?)).then(|| format!("should match '{pattern}'"))
            }
            Self::Format(format) => {
                (!has_format(value, format)?).then(|| format!("must be of type {format}"))
            }
            Self::Minimum { limit, exclusive } => {
                let number = value.as_f64()?;
                let or_equal = if *exclusive { "" } else { " or equal to" };
                (number < *limit || (*exclusive && number == *limit))
                    .then(|| format!("should be greater than{or_equal} {limit}"))
            }
            Self::Maximum { limit, exclusive } => {
                let number = value.as_f64()?;
                let or_equal = if *exclusive { "" } else { " or equal to" };
                (number > *limit || (*exclusive && number == *limit))
                    .then(|| format!("should be less than{or_equal} {limit}"))
            }
            Self::MultipleOf(factor) => {
                let ratio = value.as_f64()? / factor;
                ((ratio - ratio.round()).abs() > 1e-9)
                    .then(|| format!("should be a multiple of {factor}"))
            }
            Self::MinSize(least) => {
                (size(value)? < *least).then(|| format!("should have a length of at least {least}"))
            }
            Self::MaxSize(most) => {
                (size(value)? > *most).then(|| format!("should have a length of at most {most}"))
            }
            Self::Matches { keyword, schemas, least, most } => {
                let accepting = schemas.iter().filter(|schema| {
                    let mut problems = Problems::default();
                    schema.validate(value, None, &At::Root, &mut problems);
                    problems.is_empty()
                });
                (!(*least..=*most).contains(&accepting.count()))
                    .then(|| format!("must satisfy the schema's {keyword}"))
            }
        }
    }
}

fn size(value: &Value) -> Option<u64> {
    Some(match value {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.len(),
        Value::Object(map) => map.len(),
        _ => return None,
    } as u64)
}

/// `None` for a format that is not checked; the real server ignores those that it does not know.
fn has_format(value: &Value, format: &str) -> Option<bool> {
    if format == "int32" {
        return Some(i32::try_from(value.as_i64()?).is_ok());
    }
    let text = value.as_str()?;
    Some(match format {
        "byte" => BASE64_STANDARD.decode(text).is_ok(),
        "date-time" | "datetime" => text.parse::<jiff::Timestamp>().is_ok(),
        "date" => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => text.split_once('/').is_some_and(|(address, bits)| {
            let width = |address: IpAddr| if address.is_ipv4() { 32 } else { 128 };
            (address.parse().ok().zip(bits.parse::<u8>().ok()))
                .is_some_and(|(it, n)| n <= width(it))
        }),
        "uuid" => {
            let digits = text.replace('-', "");
            digits.len() == 32 && digits.bytes().all(|it| it.is_ascii_hexdigit())
        }
        _ => return None,
    })
}
