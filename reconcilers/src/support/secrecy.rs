//! Keeping secrets out of what is shown or stored.

use serde_json::Value;

use super::paths::{at, leaves, text};

pub(crate) const MASK: &str = "***";

/// Hides the credentials of every URL in a text, even of one that does not parse, and those in flags.
pub(crate) fn redact(text: &str) -> String {
    let word = |word: &str| {
        if let Some((flag, value)) = word.split_once('=').filter(|it| is_secret_flag(it.0, it.1)) {
            return format!("{flag}={MASK}{}", &value[value.trim_end().len()..]);
        }
        let (before, rest) = word.find("://").map_or(("", word), |at| word.split_at(at + 3));
        match rest.rsplit_once('@') {
            // An image's digest is no login.
            Some((login, host))
                if !host.starts_with("sha256:") && (!before.is_empty() || login.contains(':')) =>
            {
                format!("{before}{MASK}@{host}")
            }
            _ => word.to_owned(),
        }
    };
    text.split_inclusive(char::is_whitespace).map(word).collect()
}

/// Hides the values whose names suggest a secret, and the credentials in URLs.
pub(crate) fn masked(value: Value) -> Value {
    match value {
        Value::String(text) => redact(&text).into(),
        Value::Array(items) => {
            let flags =
                [""].into_iter().chain(items.iter().map(|it| it.as_str().unwrap_or_default()));
            let mask = |(flag, item): (&str, &Value)| match !flag.contains('=')
                && is_secret_flag(flag, &text(item))
            {
                true => MASK.into(),
                false => masked(item.clone()),
            };
            flags.zip(&items).map(mask).collect()
        }
        Value::Object(fields) => {
            // As in a list of environment variables.
            let named_secret = fields.get("name").and_then(Value::as_str).is_some_and(is_secret);
            // As in a toleration, a selector, or the items of a volume.
            let is_term =
                ["operator", "effect", "name", "path"].iter().any(|it| fields.contains_key(*it));
            let mask = |(name, value): (String, Value)| {
                // Base64 has no dots, and the name of a file or a label has.
                let is_name = value.as_str().is_some_and(|it| it.contains('.') && it.len() < 64);
                let secret = (is_secret(&name) && !(name == "key" && (is_term || is_name)))
                    || (named_secret && name == "value");
                let has_content =
                    value.is_number() || value.as_str().is_some_and(|it| !it.is_empty());
                (name, if secret && has_content { MASK.into() } else { masked(value) })
            };
            fields.into_iter().map(mask).collect()
        }
        other => other,
    }
}

/// The values that [`masked`] would change, by their paths.
pub(crate) fn secret_leaves(values: &Value) -> impl Iterator<Item = (String, &Value)> {
    let shown = masked(values.clone());
    leaves(values).into_iter().filter(move |(path, it)| at(&shown, path) != *it)
}

/// Hides whatever [`masked`] would hide of `values`, where a message quotes it.
pub(crate) fn without_secrets(message: &str, values: &Value) -> String {
    let hidden = json_patch::diff(&masked(values.clone()), values).0.into_iter();
    let secrets = hidden.filter_map(|operation| match operation {
        json_patch::PatchOperation::Replace(it) => {
            Some(it.value.as_str().map_or_else(|| it.value.to_string(), String::from))
        }
        _ => None,
    });
    secrets.fold(redact(message), |message, secret| message.replace(&secret, MASK))
}

/// A flag for a key often names a file or a label, and then has a slash.
fn is_secret_flag(flag: &str, value: &str) -> bool {
    let is_value = !value.trim().is_empty() && !value.starts_with(['-', '$']);
    flag.starts_with("--")
        && is_secret(flag)
        && is_value
        && !(flag.ends_with("key") && value.contains('/'))
}

fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let endings = ["key", "password", "passwd", "token", "secret", "credentials", "secretid"];
    !["topologykey", "existingsecret", "agentnotreadytaintkey"].contains(&name.as_str())
        && endings.iter().any(|word| name.ends_with(word))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("via http://svc:s3cret%21@proxy:3128 now", "via http://***@proxy:3128 now")]
    #[case("svc:a@b#c@proxy", "***@proxy")]
    #[case("run --db-password=hunter2 --v=2", "run --db-password=*** --v=2")]
    #[case("--tls-key=/etc/key --token=$(TOKEN)", "--tls-key=/etc/key --token=$(TOKEN)")]
    #[case("quay.io/cilium:v1@sha256:ab", "quay.io/cilium:v1@sha256:ab")]
    fn credentials_are_hidden(#[case] text: &str, #[case] shown: &str) {
        assert_eq!(super::redact(text), shown);
    }

    #[test]
    fn numbers_and_the_values_of_flags_are_secret_too() {
        let values = serde_json::json!({"password": 1234, "a": ["--token", 5678], "b": ["--token=x"], "c": ["--v", "2"]});
        assert_eq!(
            Vec::from_iter(super::secret_leaves(&values).map(|it| it.0)),
            ["a", "b", "password"]
        );
    }
}
