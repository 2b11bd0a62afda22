//! Telling a misspelt value from one that the chart knows. Helm ignores it without a word.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use serde_json::Value;

/// Cilium's own is under 200 KiB.
const MAX_BYTES: u64 = 2 * 1024 * 1024;

/// The chart's file, if `chart` is one, or a folder of `cilium-VERSION.tgz` files.
pub(super) fn local_file(chart: &str, version: &str) -> Option<PathBuf> {
    [Path::new(chart).join(format!("cilium-{version}.tgz")), chart.into()]
        .into_iter()
        .find(|it| it.is_file())
}

/// The text of a local chart's `values.yaml`.
pub(crate) fn local_defaults(chart: &str, version: &str) -> Option<String> {
    let file: Box<dyn Read> = match local_file(chart, version) {
        None => Box::new(File::open(Path::new(chart).join("values.yaml")).ok()?),
        Some(path) => {
            let mut archive = tar::Archive::new(
                flate2::read::GzDecoder::new(File::open(path).ok()?).take(MAX_BYTES * 16),
            );
            let mut entries = archive.entries().ok()?.map_while(Result::ok);
            let entry = entries.find(|it| {
                it.path().is_ok_and(|path| {
                    path.components().count() == 2 && path.ends_with("values.yaml")
                })
            })?;
            return std::io::read_to_string(entry.take(MAX_BYTES)).ok();
        }
    };
    std::io::read_to_string(file.take(MAX_BYTES)).ok()
}

/// A warning that names the keys which `values.yaml` has neither as a default nor in a comment.
pub(crate) fn unknown_keys(values: &Value, defaults: &str) -> Option<String> {
    fn walk(
        values: &Value,
        known: &Value,
        path: &str,
        is_mentioned: &dyn Fn(&str) -> bool,
        out: &mut Vec<String>,
    ) {
        // An empty default is a map of the user's own keys, as are labels and the like.
        let is_open = [
            "labels",
            "annotations",
            "selector",
            "resources",
            "context",
            "affinity",
            "strategy",
            "config",
        ]
        .iter()
        .any(|it| path.to_lowercase().trim_end_matches('.').ends_with(it));
        let (Some(fields), Some(known)) =
            (values.as_object(), known.as_object().filter(|it| !it.is_empty() && !is_open))
        else {
            return;
        };
        for (name, value) in fields {
            match known.get(name) {
                Some(known) => walk(value, known, &format!("{path}{name}."), is_mentioned, out),
                None => out.extend((!is_mentioned(name)).then(|| format!("{path}{name}"))),
            }
        }
    }
    let commented = || {
        defaults.lines().filter_map(|line| line.trim_start().strip_prefix('#')).map(str::trim_start)
    };
    let is_mentioned = |name: &str| {
        commented().any(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(':')))
    };
    let mut unknown = Vec::new();
    walk(values, &serde_saphyr::from_str(defaults).ok()?, "", &is_mentioned, &mut unknown);
    (!unknown.is_empty()).then(|| {
        format!(
            "spec.cilium.values: the chart does not know {}, and ignores it",
            unknown.join(", ")
        )
    })
}
