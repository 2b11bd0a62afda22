//! The ConfigMap from which Flux takes our values.

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Context, Error, Found, Key, Outcome, Patch, Result};
use serde_json::{Value, json};

use super::{Installation, Owner};
use crate::stored::{self, Data};

const VALUES: &str = "values.yaml";
/// Beside the values: the chart version that they are for.
const VERSION: &str = "version";

/// The version and values in it. Without a version, they are taken to be for `version`.
pub(crate) fn handed(stored: &Data, key: &Key, version: &str) -> Result<Option<(String, Value)>> {
    let values = stored.data.get(VALUES).map(|it| serde_saphyr::from_str::<Value>(it)).transpose();
    let values = values.map_err(|_| {
        Outcome::blocked(
            "Refused",
            format!("the ConfigMap {key} has a {VALUES} that is not YAML; correct or remove it"),
        )
    })?;
    Ok(values.map(|it| (stored.data.get(VERSION).map_or(version, String::as_str).into(), it)))
}

pub(super) async fn hand(
    key: &Key,
    found: Option<&Found<Data>>,
    (version, values): (&str, &Value),
    context: &Context,
) -> Result<()> {
    let object = json!({
        "metadata": {"name": key.name(), "namespace": key.namespace(), "labels": {"reconcile.fluxcd.io/watch": "Enabled"}},
        "data": {VALUES: serde_saphyr::to_string(values).map_err(Error::other)?, VERSION: version},
    });
    match found {
        Some(found) => context.patch(found, Patch::Merge(object)).await,
        None => context.create(&stored::source::<ConfigMap>(key), object).await,
    }
}

/// Why Flux would fail the release, if it would. From 2.8 it waits until every pod of an `OnDelete`
/// DaemonSet is new, which a paced rollout does not manage in time, and may then roll back.
pub(crate) fn impatience(installation: &Installation) -> Option<String> {
    let (Some(Owner::Flux(key)), spec) = (&installation.owner, &installation.helm_release["spec"])
    else {
        return None;
    };
    let waits = spec.is_object()
        && spec["upgrade"]["disableWait"] != true
        && spec["waitStrategy"]["name"] != "legacy";
    waits.then(|| {
        format!("the HelmRelease {key} waits for pods that spec.rollout restarts one by one, and would fail or roll back; set its spec.upgrade.disableWait to true")
    })
}
