//! Telling a misspelt value from one that the chart knows. Helm ignores it without a word.

use std::{
    fs::File,
    io::{Read, read_to_string},
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use serde_json::Value;

/// Cilium's own is under 200 KiB.
const MAX_BYTES: u64 = 2 * 1024 * 1024;
/// A map whose name ends like this has the user's own keys.
const OPEN_MAPS: [&str; 8] =
    ["labels", "annotations", "selector", "resources", "context", "affinity", "strategy", "config"];

/// The chart's file, if `chart` is one, or a folder of `cilium-VERSION.tgz` files.
pub(super) fn local_file(chart: &str, version: &str) -> Option<PathBuf> {
    let in_folder = Path::new(chart).join(format!("cilium-{version}.tgz"));
    [in_folder, chart.into()].into_iter().find(|it| it.is_file())
}

/// The text of a local chart's `values.yaml`.
pub(crate) fn local_defaults(chart: &str, version: &str) -> Option<String> {
    let Some(path) = local_file(chart, version) else {
        let file = File::open(Path::new(chart).join("values.yaml")).ok()?;
        return read_to_string(file.take(MAX_BYTES)).ok();
    };
    let mut archive =
        tar::Archive::new(GzDecoder::new(File::open(path).ok()?).take(MAX_BYTES * 16));
    let is_it = |path: &Path| path.components().count() == 2 && path.ends_with("values.yaml");
    let mut entries = archive.entries().ok()?.map_while(Result::ok);
    read_to_string(entries.find(|it| it.path().is_ok_and(|it| is_it(&it)))?.take(MAX_BYTES)).ok()
}

/// A warning that names the keys which `values.yaml` has neither as a default nor in a comment.
pub(crate) fn unknown_keys(values: &Value, defaults: &str) -> Option<String> {
    let comments = defaults.lines().filter_map(|line| line.trim_start().strip_prefix('#'));
    let mentioned: Vec<_> =
        comments.filter_map(|it| Some(it.trim_start().split_once(':')?.0)).collect();
    let unknown = unknown(values, &serde_saphyr::from_str(defaults).ok()?, &mentioned).join(", ");
    let warning = format!("spec.cilium.values: the chart does not know {unknown}, and ignores it");
    (!unknown.is_empty()).then_some(warning)
}

fn unknown(values: &Value, known: &Value, mentioned: &[&str]) -> Vec<String> {
    // An empty default is a map of the user's own keys too.
    let Some(known) = known.as_object().filter(|it| !it.is_empty()) else { return Vec::new() };
    let within = |(name, value): (&String, &Value)| match known.get(name) {
        None => Vec::from_iter((!mentioned.contains(&&**name)).then(|| name.clone())),
        Some(_) if OPEN_MAPS.iter().any(|it| name.to_lowercase().ends_with(it)) => Vec::new(),
        Some(known) => {
            unknown(value, known, mentioned).iter().map(|it| format!("{name}.{it}")).collect()
        }
    };
    values.as_object().into_iter().flatten().flat_map(within).collect()
}
