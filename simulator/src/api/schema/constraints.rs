//! The value constraints of a CRD's schema: bounds, patterns, formats and alternatives.

use std::net::Ipv6Addr;

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use serde_json::Value;

use super::Schema;
use crate::{
    api::{
        formats,
        problems::{At, Problems},
    },
    json::Json,
};

pub(super) struct Constraints(Vec<Constraint>);

enum Constraint {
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

    #[cfg(feature = "cel")]
    pub(super) fn max_size(&self) -> Option<u64> {
        self.0
            .iter()
            .find_map(|it| if let Constraint::MaxSize(most) = it { Some(*most) } else { None })
    }

    #[cfg(feature = "cel")]
    pub(super) fn format(&self) -> Option<&str> {
        self.0
            .iter()
            .find_map(|it| if let Constraint::Format(name) = it { Some(&**name) } else { None })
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
        let measures = match source["type"].text() {
            "string" => keyword.ends_with("Length"),
            "array" => keyword.ends_with("Items"),
            "object" => keyword.ends_with("Properties"),
            _ => true,
        };
        Some(match keyword {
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
            "minLength" | "minItems" | "minProperties" if measures => {
                Self::MinSize(value.as_u64()?)
            }
            "maxLength" | "maxItems" | "maxProperties" if measures => {
                Self::MaxSize(value.as_i64()?.try_into().unwrap_or(0))
            }
            "allOf" => matches("allOf", listed, listed.len(), usize::MAX),
            "anyOf" => matches("anyOf", listed, 1, usize::MAX),
            "oneOf" => matches("oneOf", listed, 1, 1),
            "not" => matches("not", std::slice::from_ref(value), 0, 0),
            _ => return None,
        })
    }

    fn complaint(&self, value: &Value) -> Option<String> {
        match self {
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
        "date-time" | "datetime" => crate::time::parse_rfc3339(&text.to_uppercase()).is_some(),
        "date" => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
        "duration" => {
            let mut after_digits = text.split(|it: char| it.is_ascii_digit()).skip(1);
            let is_unit =
                |it: &str| it.trim_start().starts_with(['n', 'u', 'µ', 'm', 's', 'h', 'd', 'w']);
            text == "0" || after_digits.any(is_unit)
        }
        "ipv4" => text.contains('.') && formats::address(text).is_some(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => formats::network(text).is_some(),
        "hostname" => {
            // The server's pattern takes symbols for letters.
            let is_letter = |it: char| it.is_alphanumeric() || "$+<=>^`|~".contains(it);
            let ends_in_a_word = text
                .rsplit_once('.')
                .is_none_or(|(_, last)| last.len() > 1 && last.chars().all(char::is_alphabetic));
            ends_in_a_word
                && text
                    .split('.')
                    .all(|it| it.len() <= 63 && formats::is_bounded(it, is_letter, "-"))
        }
        "k8s-short-name" => formats::LABEL.allows(text),
        "k8s-long-name" => formats::SUBDOMAIN.allows(text),
        "uri" => text.starts_with('/') || url::Url::parse(text).is_ok(),
        "email" => text.split_once('@').is_some_and(|(name, host)| {
            formats::is_made_of(name, ".!#$%&'*+-/=?^_`{|}~") && formats::is_made_of(host, ".-_")
        }),
        "mac" => {
            let pairs: Vec<_> = text.split([':', '-']).collect();
            [6, 8, 20].contains(&pairs.len()) && pairs.iter().all(|it| is_hex(it, 2))
        }
        "uuid" | "uuid3" | "uuid4" | "uuid5" => is_hex(&text.replace('-', ""), 32),
        _ => return None,
    })
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|it| it.is_ascii_hexdigit())
}
