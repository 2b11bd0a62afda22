//! The spelling rules for names, label keys and label values.

use serde_json::Value;

use crate::{api::error::Problems, json::Json};

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// RFC 1123 subdomain.
    Subdomain,
    /// RFC 1123 label.
    Label,
    /// RFC 1035 label.
    LetterLabel,
    PathSegment,
}

impl Rule {
    pub(crate) fn allows(self, name: &str) -> bool {
        match self {
            Self::Subdomain => name.len() <= 253 && name.split('.').all(is_dns_word),
            Self::Label => name.len() <= 63 && is_dns_word(name),
            Self::LetterLabel => Self::Label.allows(name) && name.starts_with(char::is_alphabetic),
            Self::PathSegment => !matches!(name, "." | "..") && !name.contains(['/', '%']),
        }
    }

    pub(crate) fn check(self, field: impl ToString, name: &Value, out: &mut Problems) {
        let rule = match self {
            _ if name.text().is_empty() => return out.required(field),
            _ if self.allows(name.text()) => return,
            Self::Subdomain => "must be a lowercase RFC 1123 subdomain of at most 253 characters",
            Self::Label => "must be a lowercase RFC 1123 label of at most 63 characters",
            Self::LetterLabel => "must be a DNS-1035 label, which starts with a letter",
            Self::PathSegment => "may not be '.' or '..', or contain '/' or '%'",
        };
        out.invalid(field, name, rule);
    }
}

fn is_dns_word(word: &str) -> bool {
    is_bounded(word, |it| it.is_ascii_lowercase() || it.is_ascii_digit(), "-")
}

/// Whether `text` is made of `ends` and `inner` characters, and starts and ends with the former.
fn is_bounded(text: &str, ends: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(ends)
        && text.ends_with(ends)
        && text.chars().all(|it| ends(it) || inner.contains(it))
}

pub(crate) fn is_label_value(value: &str) -> bool {
    value.is_empty()
        || (value.len() <= 63 && is_bounded(value, |it| it.is_ascii_alphanumeric(), "-_."))
}

/// A label key: a name with an optional DNS prefix.
pub(crate) fn is_qualified(key: &str) -> bool {
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|it| Rule::Subdomain.allows(it)) && !name.is_empty() && is_label_value(name)
}

/// Letters for a generated name. Without vowels they spell no words.
pub(crate) fn suffix(mut bits: u64, length: usize) -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut next = || {
        let letter = LETTERS[(bits % LETTERS.len() as u64) as usize];
        bits /= LETTERS.len() as u64;
        char::from(letter)
    };
    (0..length).map(|_| next()).collect()
}
