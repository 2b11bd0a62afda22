//! Reading YAML that people wrote as kubectl and Helm do, within limits.

use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

use super::as_kubectl::AsKubectl;

/// The documents that are not empty. The error may quote a key, but shows no line of the text.
pub(crate) fn documents(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        // A file mode such as 0755.
        legacy_octal_numbers: true,
        merge_keys: serde_saphyr::MergeKeyPolicy::AsOrdinary,
        // It may be a whole bundle of manifests.
        budget: serde_saphyr::budget! { max_documents: 250_000, enforce_alias_anchor_ratio: false },
    };
    let parsed =
        serde_saphyr::from_multiple_with_options(text.trim_start_matches('\u{feff}'), options);
    let unwrapped = |all: Vec<AsKubectl>| all.into_iter().map(|it| it.0).collect();
    parsed.map(unwrapped).map_err(|error| {
        let message = error.render_with_formatter(&UserMessageFormatter);
        // The parser names a limit in terms of its own.
        if message.contains("too large or too complex") || message.contains("budget breached") {
            return "YAML is limited to 64 levels of nesting, 50,000 aliases and 250,000 values"
                .into();
        }
        let line = text.lines().position(|it| it.contains('\u{a0}'));
        let hint = line.map(|it| format!("; line {} has a no-break space", it + 1));
        format!("this is not valid YAML: {message}{}", hint.unwrap_or_default())
    })
}

/// The objects in what a chart rendered. Of two equal keys the last counts, as it does for Helm.
pub(crate) fn rendered(text: &str) -> Result<Vec<Value>, &'static str> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
    };
    // The parser's message could quote a secret.
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|_| "the chart's output is not valid YAML; `helm template` shows where")
}
